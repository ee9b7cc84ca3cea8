/* An OpenSSL BIO on memory, by which connection.c keeps the socket to itself. Unlike OpenSSL's own
 * memory BIOs, this one reads bytes where they lie and writes straight into the caller's queue,
 * which saves a copy in each direction. */
#pragma once

#include <openssl/types.h>

#include "replication/base/memory.h"

struct tls_stream {
    struct slice unread; /* OpenSSL takes from its front. */
    struct buffer written; /* OpenSSL appends to it. */
};

/* The stream must outlive the session. */
void tls_stream_attach(struct tls_stream *stream, SSL *session);
