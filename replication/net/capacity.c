#include "replication/net/capacity.h"

enum {
    TURN_MS = 4,

    /* Even a slow path takes a burst at once, so less than this says little. */
    SAMPLE_BYTES_MIN = 128 * KIB,
    SAMPLE_MS_MAX = 5 * TURN_MS,
};

/* It doubles or halves at most, so that one burst or one stall of the receiver does little. It
 * grows only if it has held a sender back: a trickle never waits, however slow the link. */
bool capacity_on_sent(struct capacity *capacity, size_t size, uint64_t waited_ms, bool reached)
{
    capacity->sent_bytes += size;
    capacity->waited_ms += waited_ms;
    capacity->reached |= reached;
    size_t old = capacity->bytes;
    if (capacity->sent_bytes < MAX(old, SAMPLE_BYTES_MIN) && capacity->waited_ms < SAMPLE_MS_MAX)
        return false;

    size_t bytes = capacity->reached ? 2 * old : old;
    if (capacity->waited_ms)
        bytes = MIN(bytes, MAX(capacity->sent_bytes * TURN_MS / capacity->waited_ms, old / 2));
    bytes = MIN(MAX(bytes, LINK_CAPACITY_MIN), LINK_CAPACITY_MAX);
    *capacity = (struct capacity){.bytes = bytes};
    return bytes != old;
}
