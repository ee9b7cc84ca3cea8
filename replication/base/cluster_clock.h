/* The time of day that a cluster goes by, so that one node's wrong clock misleads nobody. Each node
 * works it out from its own clock and those in its peers' heartbeats. runtime/clocks.c feeds
 * it; whoever dates or expires anything reads it. No I/O.
 *
 *     clocks known    the time is
 *     three or more   the median; but the node's own clock if that is near enough
 *     two that agree  the node's own clock
 *     two that differ the peer's idea of it, if the peer knows three; else between the two
 *
 * A peer's clock is remembered against the monotonic clock, so it counts after the peer has gone.
 */
#pragma once

#include "replication/base/base.h"
#include "replication/base/clock.h"

/* Clocks that are no further apart than this agree. */
enum { CLOCK_SKEW_MS_MAX = 2000 };

/* What a node says of its clock. */
struct clock_report {
    int64_t time_ms; /* As it reads, since 1970. */
    int64_t error_ms; /* How far that is ahead of the cluster's time. */
    bool checked; /* The error was found among three clocks or more. */
};

/* The bound on the times in a report, in the year 2262. Their differences fit in nanoseconds. */
#define CLOCK_MS_MAX (INT64_MAX / NS_PER_MS - 1)

struct cluster_clock {
    struct clock *own;
    nodeset peers; /* Whose clocks count. */
    nodeset heard;
    struct peer_clock {
        int64_t offset_ms; /* Its reading, less our monotonic clock. */
        int64_t error_ms;
        bool checked;
        uint64_t doubted_ms; /* Since when its reports have been behind that offset; or 0. */
    } clocks[NODES_MAX + 1];

    /* Derived from those. */
    uint32_t count; /* Of the peers' clocks. */
    bool decisive; /* They overrule this node's clock if it is far outside these offsets: */
    int64_t low_ms, high_ms;
};

/* Things are dated by `earliest_ns`. Their age runs from the `latest_ns` of that moment to the
 * present `earliest_ns`, so nothing expires early. The two differ only while two clocks disagree
 * and no third is known. */
struct cluster_time {
    int64_t earliest_ns, latest_ns;
};

void cluster_clock_set_peers(struct cluster_clock *clock, nodeset peers);
void cluster_clock_hear(struct cluster_clock *clock, node_id peer, struct clock_report report);

struct cluster_time cluster_clock_read(const struct cluster_clock *clock);
struct clock_report cluster_clock_report(const struct cluster_clock *clock);

/* False if the cluster has three clocks or more, and this node knows only its own. */
bool cluster_clock_informed(const struct cluster_clock *clock);

/* How far a peer's clock is ahead of `earliest_ns`, or 0 if it is not known. */
int64_t cluster_clock_error_ms(const struct cluster_clock *clock, node_id peer);

static inline int64_t cluster_clock_ms(const struct cluster_clock *clock)
{
    return cluster_clock_read(clock).earliest_ns / NS_PER_MS;
}

/* Whether a stored time cannot have come yet, so that a wrong clock must have made it. */
static inline bool cluster_clock_is_future(const struct cluster_clock *clock, int64_t time_ms)
{
    return time_ms > cluster_clock_ms(clock) + 2 * (int64_t)CLOCK_SKEW_MS_MAX;
}
