#include "replication/host/quorum_thread.h"

#include <string.h>
#include <utlist.h>

#include "replication/host/pool.h"
#include "replication/net/events.h"

enum { QUEUE_BYTES_MAX = 32 * MIB };

/* An event with a copy of its bytes. */
struct item {
    struct quorum_event event;
    struct item *prev, *next;
    uint8_t bytes[];
};

struct quorum_thread {
    struct quorum_mailbox output;
    struct quorum *quorum;
    char *directory; /* A copy, as a stuck thread outlives the node. */

    struct pool *pool;
    struct job sync;
    bool syncing; /* The thread has the quorum. */

    struct event *turn; /* NULL once it is closing. */
    struct item *inbox;
    size_t droppable_bytes;
};

static void post_in(void *context, const struct quorum_event *event)
{
    struct quorum_thread *thread = context;
    size_t size = sizeof(struct item) + event->bytes.size;

    /* The other kinds of event are few, or are caused by these two. */
    if (event->kind == QUORUM_MESSAGE || event->kind == QUORUM_PROPOSE) {
        if (thread->droppable_bytes >= QUEUE_BYTES_MAX)
            return;
        thread->droppable_bytes += size;
    }
    struct item *item = memory_resize(NULL, size);
    *item = (struct item){.event = *event};
    if (event->bytes.size > 0)
        item->event.bytes.data = memcpy(item->bytes, event->bytes.data, event->bytes.size);
    DL_APPEND(thread->inbox, item);
    if (!thread->syncing)
        event_active(thread->turn, EV_TIMEOUT, 0);
}

/* What the node posts in answer waits for the next turn. */
static void take_turn(struct quorum_thread *thread)
{
    uint64_t now_ms = events_now_ms();
    struct item *items = thread->inbox, *item, *next;
    thread->inbox = NULL;
    thread->droppable_bytes = 0;
    DL_FOREACH_SAFE(items, item, next) {
        quorum_receive(thread->quorum, &item->event, now_ms);
        free(item);
    }

    uint64_t deadline_ms = quorum_step(thread->quorum, now_ms);
    thread->syncing = quorum_must_sync(thread->quorum);
    if (thread->syncing)
        pool_workers(thread->pool)->submit(pool_workers(thread->pool), &thread->sync);
    else if (deadline_ms != NEVER && !thread->inbox)
        events_add_after(thread->turn, deadline_ms - MIN(now_ms, deadline_ms));
}

static void on_turn(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct quorum_thread *thread = context;
    if (!thread->syncing)
        take_turn(thread);
}

static void run_sync(struct job *job)
{
    quorum_sync(CONTAINER_OF(job, struct quorum_thread, sync)->quorum);
}

static void on_synced(struct job *job)
{
    struct quorum_thread *thread = CONTAINER_OF(job, struct quorum_thread, sync);
    thread->syncing = false;
    if (thread->turn)
        take_turn(thread);
}

int quorum_thread_new(struct event_base *events, struct quorum_mailbox output,
                      struct quorum_thread **out)
{
    struct pool *pool;
    int rc = pool_open(events, &pool);
    if (rc < 0)
        return rc;
    struct quorum_thread *thread = memory_zeroed(sizeof *thread);
    *thread = (struct quorum_thread){
        .output = output,
        .pool = pool,
        .sync = {.run = run_sync, .done = on_synced},
        .turn = events_new(events, -1, 0, on_turn, thread),
    };
    *out = thread;
    return 0;
}

struct quorum_mailbox quorum_thread_inbox(struct quorum_thread *thread)
{
    return (struct quorum_mailbox){thread, post_in};
}

int quorum_thread_start(struct quorum_thread *thread, struct quorum_options options,
                        struct problem *problem)
{
    options.directory = thread->directory = memory_string(options.directory);
    options.output = thread->output;
    int rc = quorum_open(&options, events_now_ms(), &thread->quorum, problem);
    if (rc == 0)
        event_active(thread->turn, EV_TIMEOUT, 0);
    return rc;
}

bool quorum_thread_close(struct quorum_thread *thread, uint64_t deadline_ms)
{
    event_free(thread->turn);
    thread->turn = NULL;
    if (!pool_close(thread->pool, deadline_ms))
        return false;

    struct item *item, *next;
    DL_FOREACH_SAFE(thread->inbox, item, next)
        free(item);
    quorum_close(thread->quorum);
    free(thread->directory);
    free(thread);
    return true;
}
