/* For `isrfs recover`: sends the other members a Raft pre-vote in the name of a node that is not
 * running, to learn whether the quorum can be rebuilt from that node. It dials them on a loop of
 * its own, and listens on no port. */
#pragma once

#include "replication/metadata/metadata.h"
#include "replication/net/tls.h"
#include "replication/node/version_store.h"

struct prevote_poll {
    /* The caller fills these in. */
    const struct cluster *cluster;
    const struct metadata *metadata;
    const struct tls *tls;
    node_id self;
    const struct version_table *versions; /* That node's. */
    struct slice question; /* From quorum_recovery_ask(). */

    nodeset reached; /* They run, with the storage that is known for them. */
    nodeset consenting;
    nodeset objecting;
    bool outdated; /* One remembers a later version of this node's storage. */
    node_id disowner; /* One that says that this node was removed, or 0. */
};

/* Ends when every member has answered or refused the connection, or after some seconds. */
int prevote_poll_run(struct prevote_poll *poll, struct problem *problem);
