/* Estimates how many bytes a connection carries in a few milliseconds, from how long its socket
 * keeps the sender waiting. connection.c calls it. No I/O and no clock. */
#pragma once

#include "replication/wire/network.h"

struct capacity {
    size_t bytes; /* From LINK_CAPACITY_MIN to LINK_CAPACITY_MAX. */

    /* Since that was last worked out. */
    size_t sent_bytes;
    uint64_t waited_ms;
    bool reached;
};

#define CAPACITY_UNKNOWN ((struct capacity){.bytes = LINK_CAPACITY_MIN})

/* The socket has taken `size` bytes, after being full for `waited_ms`. `reached` says that the
 * backlog had got to the capacity. Returns whether the estimate has changed. */
bool capacity_on_sent(struct capacity *capacity, size_t size, uint64_t waited_ms, bool reached);
