/* The changes of leader and assignment that a leader makes unasked. It gives the lead back to the
 * first assigned replica, passes it to the replica that is to finish a move, or finishes the move.
 * leader.c calls it.
 *
 * None of this is urgent, so it must lose no line under any `acks`. Writes pause briefly, and if
 * the transferee does not get the whole log meanwhile, they go on and the leader tries later. */
#pragma once

#include "replication/metadata/command.h"

struct leader;

struct leader_transfer {
    /* The next leader, which is in the ISR; this one, if it is to finish a move. 0 for none. */
    node_id transferee;
    uint64_t since_ms; /* When it became the transferee. */
    uint64_t leo; /* The leader's, at that time. */
    uint64_t paused_ms; /* When writes were paused for it to copy the last of them, or 0. */
    uint64_t retry_ms;
};

/* Chooses the transferee afresh, after a change of metadata. */
void leader_transfer_update(struct leader *leader);

/* Pauses and resumes writes. Returns when to step again, or NEVER. */
uint64_t leader_transfer_step(struct leader *leader, uint64_t now_ms);

/* Returns whether the change can be proposed now, and if so fills in `command`. */
bool leader_transfer_proposal(const struct leader *leader, struct command *command);
