/* Repairs damage in a replica with copies from the others. Whatever reads the log reports damage
 * here: the protocol, the RPC handlers, a scrub, and the client through its
 * `replica_operations`. */
#pragma once

#include "replication/log/log.h"

struct replica;

/* Makes the replica suspect and starts fetching a good copy, unless the damage is known. */
void repair_begin(struct replica *replica, const struct damage *damage);

/* Lets the next repair_begin() of known damage start a round at once, however recent the last. */
void repair_reset_backoff(struct replica *replica);

/* Whether some damage is in a round of repair that a reader should wait for. */
bool repair_worth_waiting(const struct replica *replica);

/* Whether the replica must stay out of the protocol, because a peer may yet have a good copy. */
bool repair_pending(const struct replica *replica);

void repair_cancel_all(struct replica *replica);
uint64_t repair_step(struct replica *replica);
