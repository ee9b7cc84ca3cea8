/* Runs the quorum on the loop, and lends it to a thread of its own for each sync. So a sync never
 * holds up the loop nor waits behind other work, and an event that needs none wakes no thread.
 * Events wait in a queue meanwhile. host.c runs it. */
#pragma once

#include "replication/quorum/quorum.h"

struct event_base;
struct quorum_thread;

/* `output` gets the quorum's events, always on the caller's thread. Returns 0 or a negative errno.
 */
int quorum_thread_new(struct event_base *events, struct quorum_mailbox output,
                      struct quorum_thread **out);

/* It copies each event. While the disk is far behind, it drops messages and proposals, as the
 * network may. */
struct quorum_mailbox quorum_thread_inbox(struct quorum_thread *thread);

/* Opens the quorum, passing on what that posts before it returns, and starts it. It fills
 * in `options.output` itself. */
int quorum_thread_start(struct quorum_thread *thread, struct quorum_options options,
                        struct problem *problem);

/* Drops undelivered events, ends the thread and frees everything. If the thread is still in a disk
 * write at the deadline, it returns false and leaves the memory to it. */
bool quorum_thread_close(struct quorum_thread *thread, uint64_t deadline_ms);
