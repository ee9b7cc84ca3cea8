/* The TLS policy: version 1.3, certificates both ways, and only this cluster's. */
#pragma once

#include "replication/net/identity.h"

/* This node's certificate, key and authority. */
struct tls;

/* The other end of one session. */
struct tls_peer {
    nodeset allowed; /* Who it may be. One that has dialed may also be any client. */
    nodeset shut_out; /* Who is told that its certificate is revoked. */
    struct node_numbers numbers; /* So are the earlier holders of each id. */
    struct identity identity; /* Who it is, once the handshake has finished. */

    /* Private. A handshake on another thread cannot look into a `struct tls` that is reloaded. */
    char cluster_id[CLUSTER_ID_BYTES + 1];
};

/* Reads them from a node directory, and checks that they belong together, to `self`.
 * That is 0 for a client. */
int tls_open(const char *directory, const char *cluster_id, node_number self, struct tls **out,
             struct problem *problem);
void tls_close(struct tls *tls);

/* Reads them again, for sessions yet to be made. They must also be in date, and of the same
 * authority. On a problem nothing changes. */
int tls_reload(struct tls *tls, const char *directory, struct problem *problem);

const struct identity *tls_identity(const struct tls *tls);

/* The certificate's, or the authority's if that comes first. */
int64_t tls_expiry_s(const struct tls *tls);

/* A session without a BIO. `peer` and `tls` must outlive it. */
SSL *tls_session(const struct tls *tls, bool dialing, struct tls_peer *peer);

/* The code with which tls_explain() says that the other end takes this node to be shut out. */
#define TLS_DISOWNED (-EIDRM)

/* Says why a session failed, and empties OpenSSL's queue of errors. `who` names the other end.
 * Each kind of failure has a code of its own. */
void tls_explain(const SSL *session, const char *who, struct problem *problem);
