/* Limits how much of a link's reads and catching up is on its way, for link_scheduler.c.
 *
 * TCP fills the queues of the switches on its path, and then loses packets. A line would wait for
 * both. So the sender puts marks among these bytes, the receiver echoes them, and the window is
 * kept where an echo takes only a little longer than over an empty path. No I/O and no clock. */
#pragma once

#include "replication/wire/message.h"

/* A zeroed one is that of a new link. */
struct link_window {
    size_t bytes; /* 0 until it is first used. */
    size_t bytes_min;
    uint64_t sent, marked, echoed; /* Running totals of bytes, each at most the one before. */
    uint64_t sent_ms;
    uint64_t base_ms; /* What an echo takes when none of our bytes queue. */
};

/* Only an echo opens it again. One that has shrunk below the bytes after the last mark awaits none,
 * so it takes one more turn, which brings a mark. */
static inline bool link_window_full(const struct link_window *window)
{
    return window->echoed < window->marked && window->sent - window->echoed >= window->bytes;
}

/* How much may be sent in one turn, on a link of this capacity. */
size_t link_window_quantum(struct link_window *window, size_t capacity, uint64_t now_ms);

/* Returns whether `mark` should follow these bytes. */
bool link_window_on_sent(struct link_window *window, size_t size, uint64_t now_ms,
                         struct mark_message *mark);

/* Returns false for a mark that cannot have been sent. */
bool link_window_on_echo(struct link_window *window, struct mark_message mark, uint64_t now_ms);
