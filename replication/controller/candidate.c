#include "replication/controller/candidate.h"

/* The epoch of the record before `end`. */
static int32_t epoch_before(const struct survivor *survivor, uint64_t end)
{
    return end ? epoch_cache_epoch_at(&survivor->epochs, (int64_t)end - 1) : NO_EPOCH;
}

static bool higher(const struct survivor *left, const struct survivor *right)
{
    int32_t left_epoch = epoch_before(left, left->leo);
    int32_t right_epoch = epoch_before(right, right->leo);
    return left_epoch != right_epoch ? left_epoch > right_epoch : left->leo > right->leo;
}

/* Two logs that hold a record of the same epoch at the same offset agree up to there. */
static bool extends(const struct survivor *longer, const struct survivor *base)
{
    return longer->leo >= base->leo &&
           epoch_before(longer, base->leo) == epoch_before(base, base->leo);
}

const struct survivor *survivor_highest(const struct survivor *survivors, size_t count,
                                        nodeset candidates)
{
    const struct survivor *best = NULL;
    for (size_t i = 0; i < count; i++) {
        if (nodeset_has(candidates, survivors[i].node) && (!best || higher(&survivors[i], best)))
            best = &survivors[i];
    }
    return best;
}

const struct survivor *survivor_recover(const struct leadership *leadership,
                                        const struct survivor *survivors, size_t count)
{
    nodeset answered = 0;
    for (size_t i = 0; i < count; i++)
        answered |= nodeset_of(survivors[i].node);
    const struct survivor *base = survivor_highest(survivors, count, leadership->last_known);
    if (leadership->isr || leadership->elr || !base || (leadership->last_known & ~answered))
        return NULL;

    nodeset extending = 0;
    for (size_t i = 0; i < count; i++) {
        if (extends(&survivors[i], base))
            extending |= nodeset_of(survivors[i].node);
    }
    return survivor_highest(survivors, count, extending);
}
