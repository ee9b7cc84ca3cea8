#include "replication/base/timer.h"

#include "replication/base/memory.h"

/* No entry comes before its parent, which is in the slot with half its number. */
struct timer_entry {
    uint64_t due_ms;
    uint64_t order;
    struct timer *timer;
};

static bool comes_before(const struct timer_entry *left, const struct timer_entry *right)
{
    return left->due_ms != right->due_ms ? left->due_ms < right->due_ms
                                         : left->order < right->order;
}

static void put(struct timers *timers, size_t slot, struct timer_entry entry)
{
    timers->heap[slot] = entry;
    entry.timer->slot = slot;
}

/* Moves the hole at `slot` up or down to where `entry` belongs, and fills it. */
static void settle(struct timers *timers, size_t slot, struct timer_entry entry)
{
    const struct timer_entry *heap = timers->heap;
    for (; slot > 1 && comes_before(&entry, &heap[slot / 2]); slot /= 2)
        put(timers, slot, heap[slot / 2]);
    for (size_t child; (child = 2 * slot) <= timers->count; slot = child) {
        if (child < timers->count && comes_before(&heap[child + 1], &heap[child]))
            child++;
        if (!comes_before(&heap[child], &entry))
            break;
        put(timers, slot, heap[child]);
    }
    put(timers, slot, entry);
}

static size_t add_slot(struct timers *timers)
{
    if (++timers->count >= timers->capacity) {
        timers->capacity = MAX(2 * timers->capacity, 16);
        timers->heap = memory_resize(timers->heap, timers->capacity * sizeof *timers->heap);
    }
    return timers->count;
}

void timer_set(struct timers *timers, struct timer *timer, uint64_t due_ms,
               void (*fire)(struct timer *timer))
{
    if (due_ms == NEVER) {
        timer_cancel(timers, timer);
        return;
    }
    timer->fire = fire;
    size_t slot = timer->slot ? timer->slot : add_slot(timers);
    settle(timers, slot, (struct timer_entry){due_ms, ++timers->last_order, timer});
}

void timer_cancel(struct timers *timers, struct timer *timer)
{
    if (!timer->slot)
        return;
    assert(timer->slot <= timers->count && timers->heap[timer->slot].timer == timer);
    struct timer_entry last = timers->heap[timers->count--];
    if (last.timer != timer)
        settle(timers, timer->slot, last);
    timer->slot = 0;
}

uint64_t timer_due_ms(const struct timers *timers, const struct timer *timer)
{
    return timer->slot ? timers->heap[timer->slot].due_ms : NEVER;
}

void timers_run(struct timers *timers, uint64_t now_ms)
{
    uint64_t last_order = timers->last_order;
    while (timers_next_ms(timers) <= now_ms && timers->heap[1].order <= last_order) {
        struct timer *timer = timers->heap[1].timer;
        timer_cancel(timers, timer);
        timer->fire(timer);
    }
}

uint64_t timers_next_ms(const struct timers *timers)
{
    return timers->count ? timers->heap[1].due_ms : NEVER;
}

void timers_free(struct timers *timers)
{
    free(timers->heap);
    *timers = (struct timers){0};
}
