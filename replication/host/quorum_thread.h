/* The quorum on a thread of its own, so that its syncs never hold up the loop. Events are copied
 * on their way in and out. host.c runs it. */
#pragma once

#include "replication/quorum/quorum.h"

struct event_base;
struct quorum_thread;

/* `output` gets the quorum's events, always on the caller's thread. Returns 0 or a negative errno.
 */
int quorum_thread_new(struct event_base *events, struct quorum_mailbox output,
                      struct quorum_thread **out);

/* While the thread is far behind, this drops messages and proposals, as the network may. */
struct quorum_mailbox quorum_thread_inbox(struct quorum_thread *thread);

/* Opens the quorum, passing on what that posts before it returns, and starts the thread. It fills
 * in `options.output` itself. */
int quorum_thread_start(struct quorum_thread *thread, struct quorum_options options,
                        struct problem *problem);

/* Drops undelivered events, ends the thread and frees everything. If the thread is still in a disk
 * write at the deadline, it returns false and leaves the memory to it. */
bool quorum_thread_close(struct quorum_thread *thread, uint64_t deadline_ms);
