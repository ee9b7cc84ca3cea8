/* Verifies the checksums of this node's replica, and starts a repair of what is damaged. It checks
 * the journal, and then each file in the order of their ids. periodic_scrub.c does so unasked, and
 * node/dispatch.c passes on the requests of `isrfs verify`. */
#pragma once

#include "replication/replica/replica_walk.h"

struct scrub {
    struct replica_walk walk; /* Its owner fills this in. */
    struct verification state; /* And here, where it begins. */
    uint64_t entry_count; /* Of those that it has checked. */

    uint64_t end; /* Of the journal or the present file. It does not chase their writers. */
    struct buffer files; /* The ids still to be checked, the next one last. */
    struct log_walk place;
    uint64_t stride; /* To skip a damaged entry of unknown length: 1, 3, 7... Else 0. */
};

/* Starts the walk of a readable replica. Its next() must call scrub_next(), and its end()
 * scrub_free(). */
void scrub_start(struct scrub *scrub);
int scrub_next(struct scrub *scrub);
void scrub_free(struct scrub *scrub);

/* Each MESSAGE_VERIFY checks the next part. */
void scrub_on_request(struct replica *replica, node_id from, const struct request_message *request);
