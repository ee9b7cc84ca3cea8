/* Does the arithmetic of accepted connections' TLS handshakes on a worker, for connection.c. Each
 * costs as much as hundreds of appends, and a whole fleet dials when a node returns.
 *
 * It uses one worker at a time, so a crowd takes no more than one processor. */
#pragma once

#include <openssl/types.h>

#include "replication/base/workers.h"

struct handshaker;

/* One call of SSL_do_handshake(). Until `done`, its owner leaves the session alone. */
struct handshake_step {
    SSL *session;

    /* Runs on the loop, where OpenSSL's queue of errors is as if the call had been made there. */
    void (*done)(struct handshake_step *step, int result);

    /* Private. */
    int result;
    unsigned long error;
    struct handshake_step *prev, *next;
};

struct handshaker *handshaker_new(struct workers *workers);

/* The steps that it has are still done, as the workers finish. */
void handshaker_free(struct handshaker *handshaker);

void handshaker_submit(struct handshaker *handshaker, struct handshake_step *step);

/* If so, further connections are better left in the kernel's queue. */
bool handshaker_is_behind(const struct handshaker *handshaker);
