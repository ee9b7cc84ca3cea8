#include "tests/sim/timeline.h"

#include <utlist.h>

void timeline_hasten(struct timeline *timeline, struct timeline_entry *timer, uint64_t delay_us)
{
    uint64_t due_us = timeline->now_us + delay_us;
    if (timer->prev && timer->due_us <= due_us)
        return;
    timeline_cancel(timeline, timer);
    timer->due_us = due_us;

    struct timeline_entry *later = timeline->timers;
    while (later && later->due_us <= due_us)
        later = later->next;
    DL_PREPEND_ELEM(timeline->timers, later, timer);
}

void timeline_cancel(struct timeline *timeline, struct timeline_entry *timer)
{
    if (timer->prev) {
        DL_DELETE(timeline->timers, timer);
        timer->prev = NULL;
    }
}

bool timeline_advance(struct timeline *timeline, uint64_t limit_us)
{
    struct timeline_entry *timer = timeline->timers;
    if (!timer || timer->due_us > limit_us) {
        timeline->now_us = MAX(timeline->now_us, limit_us);
        return false;
    }
    timeline->now_us = timer->due_us;
    timeline_cancel(timeline, timer);
    timer->fire(timer);
    return true;
}
