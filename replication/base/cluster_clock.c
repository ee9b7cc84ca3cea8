#include "replication/base/cluster_clock.h"

#include <stdlib.h>

/* A heartbeat that was held up makes its sender's clock seem behind, and none can make it seem
 * ahead. So a reading that is behind the known one is believed only after this long with no better
 * one. */
enum { DOUBT_MS = 1000 };

static int64_t monotonic_ms(const struct cluster_clock *clock)
{
    return (int64_t)clock->own->monotonic_ms(clock->own);
}

static int64_t bounded_ms(int64_t time_ms)
{
    return MIN(MAX(time_ms, 0), CLOCK_MS_MAX);
}

static int compare_offsets(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static void derive(struct cluster_clock *clock)
{
    int64_t offsets[NODES_MAX];
    const struct peer_clock *last = NULL;
    uint32_t count = 0;
    NODESET_FOREACH(id, clock->peers & clock->heard) {
        last = &clock->clocks[id];
        offsets[count++] = last->offset_ms;
    }
    clock->count = count;
    clock->decisive = count > 1 || (last && last->checked);
    if (count == 1) {
        clock->low_ms = clock->high_ms = last->offset_ms - (last->checked ? last->error_ms : 0);
    } else if (count > 1) {
        /* With our own clock added, a median lies between these two, wherever that clock is. */
        qsort(offsets, count, sizeof *offsets, compare_offsets);
        clock->low_ms = offsets[count / 2 - 1];
        clock->high_ms = offsets[count - count / 2];
    }
}

void cluster_clock_set_peers(struct cluster_clock *clock, nodeset peers)
{
    if (peers == clock->peers)
        return;
    clock->peers = peers;
    derive(clock);
}

void cluster_clock_hear(struct cluster_clock *clock, node_id peer, struct clock_report report)
{
    assert(peer >= 1 && peer <= NODES_MAX);
    struct peer_clock *known = &clock->clocks[peer];
    int64_t now_ms = monotonic_ms(clock);
    int64_t offset_ms = report.time_ms - now_ms;
    if (nodeset_has(clock->heard, peer) && offset_ms < known->offset_ms - CLOCK_SKEW_MS_MAX / 4) {
        known->doubted_ms = known->doubted_ms ? known->doubted_ms : (uint64_t)now_ms;
        if ((uint64_t)now_ms < known->doubted_ms + DOUBT_MS)
            return;
    }
    *known = (struct peer_clock){offset_ms, report.error_ms, report.checked, 0};
    clock->heard |= nodeset_of(peer);
    derive(clock);
}

struct cluster_time cluster_clock_read(const struct cluster_clock *clock)
{
    int64_t own_ns = clock->own->wall_ns(clock->own);
    if (clock->count == 0)
        return (struct cluster_time){own_ns, own_ns};

    int64_t now_ms = monotonic_ms(clock);
    int64_t own_ms = own_ns / NS_PER_MS;
    int64_t peers_ms = MIN(MAX(own_ms, now_ms + clock->low_ms), now_ms + clock->high_ms);
    if (llabs(own_ms - peers_ms) <= CLOCK_SKEW_MS_MAX)
        return (struct cluster_time){own_ns, own_ns};

    int64_t peers_ns = bounded_ms(peers_ms) * NS_PER_MS;
    if (clock->decisive)
        return (struct cluster_time){peers_ns, peers_ns};
    return (struct cluster_time){MIN(own_ns, peers_ns), MAX(own_ns, peers_ns)};
}

struct clock_report cluster_clock_report(const struct cluster_clock *clock)
{
    int64_t time_ms = bounded_ms(clock->own->wall_ns(clock->own) / NS_PER_MS);
    return (struct clock_report){
        .time_ms = time_ms,
        .error_ms = time_ms - bounded_ms(cluster_clock_ms(clock)),
        .checked = clock->count > 1,
    };
}

bool cluster_clock_informed(const struct cluster_clock *clock)
{
    return clock->count > 0 || nodeset_count(clock->peers) < 2;
}

int64_t cluster_clock_error_ms(const struct cluster_clock *clock, node_id peer)
{
    if (!nodeset_has(clock->peers & clock->heard, peer))
        return 0;
    return monotonic_ms(clock) + clock->clocks[peer].offset_ms - cluster_clock_ms(clock);
}
