#include "replication/runtime/link_window.h"

enum {
    QUEUE_MS = 8, /* The delay that it aims to add, on a short path. */
    WINDOW_BYTES_MAX = 64 * MIB,
    MARKS_PER_WINDOW = 4,
    IDLE_MS = 1000,
};

size_t link_window_quantum(struct link_window *window, size_t capacity, uint64_t now_ms)
{
    window->bytes_min = (size_t)2 * MIN(capacity, LINK_CAPACITY_MIN);
    if (!window->bytes)
        window->base_ms = NEVER;

    /* The path may have changed. To learn it afresh costs a few round trips, if those are short. */
    bool stale = now_ms >= window->sent_ms + IDLE_MS && window->base_ms < QUEUE_MS;
    if (!window->bytes || stale)
        window->bytes = window->bytes_min;
    return MIN(capacity, window->bytes / 2);
}

bool link_window_on_sent(struct link_window *window, size_t size, uint64_t now_ms,
                         struct mark_message *mark)
{
    window->sent += size;
    window->sent_ms = now_ms;
    if (window->sent - window->marked < window->bytes / MARKS_PER_WINDOW)
        return false;
    window->marked = window->sent;
    *mark = (struct mark_message){window->sent, window->sent - window->echoed, now_ms};
    return true;
}

/* `bytes` were on their way when a mark was sent, and its echo took `echo_ms`. */
static void adjust(struct link_window *window, size_t bytes, uint64_t echo_ms)
{
    window->base_ms = MIN(window->base_ms, echo_ms);
    uint64_t allowed_ms = QUEUE_MS + window->base_ms / 8;
    uint64_t queued_ms = echo_ms - window->base_ms;
    size_t fitting = queued_ms <= allowed_ms / 4
                         ? 2 * bytes
                         : MIN(bytes * (window->base_ms + allowed_ms) / echo_ms, bytes + bytes / 4);

    if (queued_ms <= allowed_ms)
        window->bytes = MIN(MAX(window->bytes, fitting), WINDOW_BYTES_MAX);
    else if (window->bytes > window->bytes_min)
        window->bytes =
            MAX(MIN(window->bytes, MAX(fitting, window->bytes * 3 / 4)), window->bytes_min);
    else /* A delay that outlasts the smallest window is not ours. Yielding would starve us. */
        window->base_ms = echo_ms;
}

bool link_window_on_echo(struct link_window *window, struct mark_message mark, uint64_t now_ms)
{
    if (mark.sent <= window->echoed || mark.sent > window->marked || mark.time_ms > now_ms)
        return false;
    window->echoed = mark.sent;
    adjust(window, MIN(mark.in_flight, WINDOW_BYTES_MAX), now_ms - mark.time_ms);
    return true;
}
