/* Ends the session of a client's mount that no node has heard from, and so frees its locks.
 * node/gateway.c calls it once a second, and passes on what the nodes have heard.
 *
 * Only the controller keeps leases, and only in its memory. A new one gives every session a whole
 * lease. A mount that outlives its session begins another. */
#pragma once

#include "replication/base/codec.h"
#include "replication/metadata/lock_table.h"

struct controller;

/* A client polls each node this often, and each node reports this often. */
enum { LEASE_RENEWAL_MS = 1000 };

/* Zeroed, it has none. */
struct leases {
    struct lease *all; /* Hashed by session. */
    uint64_t reviewed_ms;
};

/* One entry of a MESSAGE_LEASES. */
void leases_code_session(struct codec *codec, struct lock_holder *session);

/* Returns false if the list is malformed. */
bool leases_renew(struct controller *controller, struct slice sessions);

void leases_review(struct controller *controller);

/* Once the node has ended its calls. */
void leases_free(struct leases *leases);
