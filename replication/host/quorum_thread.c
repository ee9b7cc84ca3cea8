#include "replication/host/quorum_thread.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/thread.h"
#include "replication/host/wakeup.h"
#include "replication/net/events.h"

enum { QUEUE_BYTES_MAX = 32 * MIB };

/* An event with copies of what it points to. */
struct item {
    struct quorum_event event;
    struct problem *problem;
    struct item *prev, *next;
    uint8_t bytes[];
};

struct queue {
    struct item *items;
    size_t droppable_bytes;
};

struct quorum_thread {
    struct quorum_mailbox output;
    struct quorum *quorum;
    char *directory; /* A copy, as a stuck thread outlives the node. */
    pthread_t thread;
    bool started;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct queue inbox;
    struct queue outbox;
    struct wakeup wakeup; /* Signalled for the outbox, unless `closing`. */
    bool closing;
    bool ended;
};

static struct item *item_new(const struct quorum_event *event)
{
    struct item *item = memory_resize(NULL, sizeof *item + event->bytes.size);
    *item = (struct item){.event = *event};
    if (event->bytes.size > 0)
        memcpy(item->bytes, event->bytes.data, event->bytes.size);
    if (event->problem)
        item->problem = memory_copy(event->problem, sizeof *event->problem);
    item->event.bytes.data = event->bytes.data ? item->bytes : NULL;
    item->event.problem = item->problem;
    return item;
}

/* Frees an item, and returns the next. */
static struct item *item_free(struct item *item)
{
    struct item *next = item->next;
    free(item->problem);
    free(item);
    return next;
}

/* Takes the item over, and returns whether the reader needs waking. The other kinds of event are
 * few, or are caused by these two. */
static bool queue_put(struct queue *queue, struct item *item)
{
    if (item->event.kind == QUORUM_MESSAGE || item->event.kind == QUORUM_PROPOSE) {
        if (queue->droppable_bytes >= QUEUE_BYTES_MAX) {
            item_free(item);
            return false;
        }
        queue->droppable_bytes += sizeof *item + item->event.bytes.size;
    }
    bool first = !queue->items;
    DL_APPEND(queue->items, item);
    return first;
}

static struct item *queue_take(struct queue *queue)
{
    struct item *items = queue->items;
    *queue = (struct queue){0};
    return items;
}

static void queue_clear(struct queue *queue)
{
    for (struct item *item = queue_take(queue); item;)
        item = item_free(item);
}

static void post_in(void *context, const struct quorum_event *event)
{
    struct quorum_thread *thread = context;
    struct item *item = item_new(event);
    pthread_mutex_lock(&thread->lock);
    bool wake = queue_put(&thread->inbox, item);
    pthread_mutex_unlock(&thread->lock);
    if (wake)
        pthread_cond_signal(&thread->changed);
}

static void post_out(void *context, const struct quorum_event *event)
{
    struct quorum_thread *thread = context;
    if (!thread->started) {
        thread->output.post(thread->output.context, event);
        return;
    }
    struct item *item = item_new(event);
    pthread_mutex_lock(&thread->lock);
    if (queue_put(&thread->outbox, item) && !thread->closing)
        wakeup_signal(&thread->wakeup);
    pthread_mutex_unlock(&thread->lock);
}

static void deliver_out(void *context)
{
    struct quorum_thread *thread = context;
    pthread_mutex_lock(&thread->lock);
    struct item *item = queue_take(&thread->outbox);
    pthread_mutex_unlock(&thread->lock);
    for (; item; item = item_free(item))
        thread->output.post(thread->output.context, &item->event);
}

static void *run(void *context)
{
    struct quorum_thread *thread = context;
    pthread_mutex_lock(&thread->lock);
    while (!thread->closing) {
        struct item *item = queue_take(&thread->inbox);
        pthread_mutex_unlock(&thread->lock);
        for (; item; item = item_free(item))
            quorum_receive(thread->quorum, &item->event, events_now_ms());
        uint64_t deadline_ms = quorum_step(thread->quorum, events_now_ms());

        pthread_mutex_lock(&thread->lock);
        if (!thread->closing && !thread->inbox.items)
            thread_wait_until(&thread->changed, &thread->lock, deadline_ms);
    }
    thread->ended = true;
    pthread_cond_broadcast(&thread->changed);
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

int quorum_thread_new(struct event_base *events, struct quorum_mailbox output,
                      struct quorum_thread **out)
{
    struct quorum_thread *thread = memory_zeroed(sizeof *thread);
    int rc = wakeup_open(&thread->wakeup, events, deliver_out, thread);
    if (rc < 0) {
        free(thread);
        return rc;
    }
    thread->output = output;
    pthread_mutex_init(&thread->lock, NULL);
    thread_condition_init(&thread->changed);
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
    options.output = (struct quorum_mailbox){thread, post_out};
    int rc = quorum_open(&options, events_now_ms(), &thread->quorum, problem);
    if (rc < 0) {
        thread->quorum = NULL;
        return rc;
    }
    thread->started = true;
    rc = thread_start(&thread->thread, "isrfs-quorum", run, thread);
    if (rc == 0)
        return 0;
    thread->started = false;
    problem_set(problem, rc, "cannot start a thread: %s", strerror(-rc));
    return problem_remedy(problem, "raise the limit on processes");
}

bool quorum_thread_close(struct quorum_thread *thread, uint64_t deadline_ms)
{
    pthread_mutex_lock(&thread->lock);
    thread->closing = true;
    pthread_cond_broadcast(&thread->changed);
    while (thread->started && !thread->ended && events_now_ms() < deadline_ms)
        thread_wait_until(&thread->changed, &thread->lock, deadline_ms);
    bool stuck = thread->started && !thread->ended;
    pthread_mutex_unlock(&thread->lock);

    wakeup_close(&thread->wakeup);
    if (stuck) {
        pthread_detach(thread->thread);
        return false;
    }
    if (thread->started)
        pthread_join(thread->thread, NULL);
    if (thread->quorum)
        quorum_close(thread->quorum);
    queue_clear(&thread->inbox);
    queue_clear(&thread->outbox);
    free(thread->directory);
    free(thread);
    return true;
}
