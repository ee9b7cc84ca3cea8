/* Who sent a batch. The client numbers its batches under one id, and the log keeps each producer's
 * last sequence, so that a leader can tell a batch that is sent again from a new one.
 *
 * node/wiring.c gives the mount a new id at each start, since its sequences then begin at 1
 * again. */
#pragma once

#include "replication/base/base.h"

struct producer_id {
    node_id node; /* 0 for none: a merged batch may not know its producer. */
    uint32_t incarnation;
};

static inline bool producer_id_equal(struct producer_id left, struct producer_id right)
{
    return left.node == right.node && left.incarnation == right.incarnation;
}
