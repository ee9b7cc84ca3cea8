/* Brings the metadata into line with what this node's owners hold and want of one lock, with one
 * command at a time. locks.c calls it from the node's step.
 *
 * A command belongs to no caller, and is never given up. So a caller that leaves cannot leak a
 * lock: if that is granted after all, the next command releases it. */
#pragma once

#include "replication/client/locks/lock_state.h"

/* Decides the calls that it can, and sends a command if one is needed. Frees the state once it has
 * no owner and the node neither holds nor awaits the lock. */
void lock_review(struct lock_state *state);
