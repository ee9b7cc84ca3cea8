#include "replication/partition/progress.h"

enum { SATURATION_RECHECK_MS = 250 };

static void assert_invariants(const struct progress *progress)
{
    assert(progress->flushed_mark <= progress->hw && progress->hw <= progress->leo);
    assert(progress->epoch_start <= progress->leo);
    assert(nodeset_has(progress->isr, progress->self));
    assert(!progress->proposed || nodeset_has(progress->proposed, progress->self));
}

struct replica_progress *progress_replica(struct progress *progress, node_id node)
{
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        if (progress->replicas[i].node == node)
            return &progress->replicas[i];
    }
    return NULL;
}

static bool is_caught_up(const struct progress *progress, const struct replica_progress *replica)
{
    return replica->node == progress->self || (replica->known && replica->leo == progress->leo);
}

void progress_on_append(struct progress *progress, uint64_t leo, uint64_t now_ms)
{
    assert(leo > progress->leo);
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        struct replica_progress *replica = &progress->replicas[i];
        if (is_caught_up(progress, replica)) {
            replica->caught_up_ms = replica->target_ms = now_ms;
            replica->target_leo = leo;
        }
    }
    progress->leo = leo;
}

void progress_on_position(struct progress *progress, struct replica_progress *replica, uint64_t leo,
                          uint64_t flushed, uint64_t now_ms)
{
    assert(flushed <= leo && leo <= progress->leo);
    if (is_caught_up(progress, replica) || leo == progress->leo)
        replica->caught_up_ms = now_ms;
    if (leo >= replica->target_leo) {
        replica->caught_up_ms = MAX(replica->caught_up_ms, replica->target_ms);
        replica->target_leo = progress->leo;
        replica->target_ms = now_ms;
    }
    replica->known = true;
    replica->leo = leo;
    replica->flushed = flushed;
}

bool progress_isr_has_fetched(struct progress *progress)
{
    NODESET_FOREACH(id, progress->isr) {
        if (!progress_replica(progress, id)->known)
            return false;
    }
    return true;
}

bool progress_drained(const struct progress *progress, nodeset replicas)
{
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *replica = &progress->replicas[i];
        if (nodeset_has(replicas, replica->node) && replica->leo < progress->leo)
            return false;
    }
    return true;
}

uint64_t progress_lag_ms(const struct progress *progress, const struct replica_progress *replica,
                         uint64_t now_ms)
{
    if (is_caught_up(progress, replica))
        return 0;
    return replica->caught_up_ms ? now_ms - replica->caught_up_ms : NEVER;
}

/* Whether a follower is alive, fetching and within the lag limit. */
static bool keeping_up(const struct progress *progress, const struct replica_progress *replica,
                       uint64_t now_ms)
{
    return replica->in_session && nodeset_has(progress->eligible, replica->node) &&
           progress_lag_ms(progress, replica, now_ms) <= progress->lag_max_ms;
}

/* While a change is pending the controller may elect from the old ISR or the new, so HW waits for
 * both. It also waits for outsiders that keep up, or under load they could never reach it. */
bool progress_awaits(const struct progress *progress, const struct replica_progress *replica,
                     uint64_t now_ms)
{
    return nodeset_has(progress->isr | progress->proposed, replica->node) ||
           keeping_up(progress, replica, now_ms);
}

void progress_advance(struct progress *progress, uint64_t now_ms)
{
    assert_invariants(progress);

    /* HW stops while the ISR is below its minimum. So replicas that leave then (the ELR) hold every
     * committed record, and may be elected. */
    if (nodeset_count(progress->isr) < progress->min_isr)
        return;

    uint64_t replicated = progress->leo;
    uint64_t flushed = progress->leo;
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *replica = &progress->replicas[i];
        assert(replica->flushed <= replica->leo && replica->leo <= progress->leo);
        if (progress_awaits(progress, replica, now_ms)) {
            replicated = MIN(replicated, replica->leo);
            flushed = MIN(flushed, replica->flushed);
        }
    }
    progress->hw = MAX(progress->hw, progress->commit_flushed ? flushed : replicated);
    progress->flushed_mark = MAX(progress->flushed_mark, flushed);
    assert_invariants(progress);
}

/* Whether a follower outside the ISR has caught up far enough to join. A new leader's HW may be
 * behind its predecessor's, but the start of its epoch is not, so both must be reached. */
static bool holds_all_committed(const struct progress *progress,
                                const struct replica_progress *replica, uint64_t now_ms)
{
    return !nodeset_has(progress->isr, replica->node) && keeping_up(progress, replica, now_ms) &&
           replica->leo >= MAX(progress->hw, progress->epoch_start);
}

static uint64_t all_synced(const struct progress *progress)
{
    return MAX(progress->flushed_mark, progress->epoch_start);
}

uint64_t progress_flush_to_join(const struct progress *progress,
                                const struct replica_progress *replica, uint64_t now_ms)
{
    return holds_all_committed(progress, replica, now_ms) ? all_synced(progress) : 0;
}

static bool behind_saturated_link(const struct progress *progress,
                                  const struct replica_progress *replica, uint64_t now_ms)
{
    return replica->in_session && replica->saturated_ms &&
           now_ms <= replica->saturated_ms + progress->lag_max_ms;
}

bool progress_awaits_link(const struct progress *progress, uint64_t now_ms)
{
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *replica = &progress->replicas[i];
        if (progress_awaits(progress, replica, now_ms) && replica->leo < progress->leo &&
            behind_saturated_link(progress, replica, now_ms))
            return true;
    }
    return false;
}

/* A follower whose batches queue with those of other partitions is slow through no fault of its
 * own. It leaves the ISR only if that saves writes from timing out, which takes enough members
 * whose links keep up. */
static bool lags_too_much(const struct progress *progress, const struct replica_progress *replica,
                          uint64_t now_ms)
{
    uint64_t lag_ms = progress_lag_ms(progress, replica, now_ms);
    if (lag_ms <= progress->lag_max_ms)
        return false;
    if (lag_ms == NEVER || !behind_saturated_link(progress, replica, now_ms))
        return true;

    uint32_t unhindered = 0;
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *other = &progress->replicas[i];
        unhindered += nodeset_has(progress->isr, other->node) &&
                      !behind_saturated_link(progress, other, now_ms) &&
                      progress_lag_ms(progress, other, now_ms) <= progress->lag_max_ms;
    }
    return lag_ms > progress->tolerated_lag_ms && unhindered >= progress->min_isr;
}

nodeset progress_wanted_isr(const struct progress *progress, uint64_t now_ms)
{
    nodeset laggards = 0;
    nodeset joiners = 0;
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *replica = &progress->replicas[i];
        if (lags_too_much(progress, replica, now_ms))
            laggards |= nodeset_of(replica->node) & progress->isr;
        if (holds_all_committed(progress, replica, now_ms) &&
            replica->flushed >= all_synced(progress))
            joiners |= nodeset_of(replica->node);
    }
    assert(!nodeset_has(laggards, progress->self) && !(joiners & progress->isr));
    return laggards ? progress->isr & ~laggards : progress->isr | joiners;
}

uint64_t progress_deadline(const struct progress *progress, uint64_t now_ms)
{
    uint64_t deadline = NEVER;
    for (uint32_t i = 0; i < progress->replica_count; i++) {
        const struct replica_progress *replica = &progress->replicas[i];
        if (is_caught_up(progress, replica) || !progress_awaits(progress, replica, now_ms))
            continue;
        if (progress_lag_ms(progress, replica, now_ms) <= progress->lag_max_ms)
            deadline = MIN(deadline, replica->caught_up_ms + progress->lag_max_ms + 1);
        else if (!lags_too_much(progress, replica, now_ms))
            deadline = MIN(deadline, now_ms + SATURATION_RECHECK_MS);
    }
    return deadline;
}
