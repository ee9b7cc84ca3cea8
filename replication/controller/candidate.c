#include "replication/controller/candidate.h"

/* The epoch of the record before `end`. */
static int32_t epoch_before(const struct candidate *candidate, uint64_t end)
{
    return end ? epoch_cache_epoch_at(&candidate->epochs, (int64_t)end - 1) : NO_EPOCH;
}

static bool higher(const struct candidate *left, const struct candidate *right)
{
    int32_t left_epoch = epoch_before(left, left->leo);
    int32_t right_epoch = epoch_before(right, right->leo);
    return left_epoch != right_epoch ? left_epoch > right_epoch : left->leo > right->leo;
}

/* Two logs that hold a record of the same epoch at the same offset agree up to there. */
static bool extends(const struct candidate *longer, const struct candidate *base)
{
    return longer->leo >= base->leo &&
           epoch_before(longer, base->leo) == epoch_before(base, base->leo);
}

const struct candidate *candidate_highest(const struct candidate *candidates, size_t count,
                                          nodeset eligible)
{
    const struct candidate *best = NULL;
    for (size_t i = 0; i < count; i++) {
        if (nodeset_has(eligible, candidates[i].node) && (!best || higher(&candidates[i], best)))
            best = &candidates[i];
    }
    return best;
}

const struct candidate *candidate_recover(const struct leadership *leadership,
                                          const struct candidate *candidates, size_t count)
{
    nodeset answered = 0;
    for (size_t i = 0; i < count; i++)
        answered |= nodeset_of(candidates[i].node);
    const struct candidate *base = candidate_highest(candidates, count, leadership->last_known);
    if (leadership->isr || leadership->elr || !base || (leadership->last_known & ~answered))
        return NULL;

    nodeset extending = 0;
    for (size_t i = 0; i < count; i++) {
        if (extends(&candidates[i], base))
            extending |= nodeset_of(candidates[i].node);
    }
    assert(nodeset_has(extending, base->node));
    return candidate_highest(candidates, count, extending);
}
