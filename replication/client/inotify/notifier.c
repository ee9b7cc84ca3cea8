#include "replication/client/inotify/notifier.h"

#include <string.h>
#include <utlist.h>

#include "replication/client/client_partition.h"
#include "replication/client/inotify/name_diff.h"
#include "replication/client/inotify/saved_events.h"

enum {
    /* Beyond this the queues keep only the net change to each file. The kernel holds half as many
     * events for a watcher. */
    QUEUED_MAX = 32768,

    /* For client_await_notified(). It is short, because the caller may hold the kernel lock that
     * raising the event needs. */
    BACKLOG_WAIT_MS = 20,
};

/* Found by name and not by id, so that a partition's removal is raised before the creation of
 * another with the same name. */
struct notification_queue {
    char *partition_name;
    struct notification *current; /* It is being raised, and counts in the backlogs. Or NULL. */
    struct notification *list;
    struct backlog backlog;
    UT_hash_handle hh;
};

/* Queues */

static struct notification_queue *find_queue(const struct notifier *notifier, const char *name)
{
    struct notification_queue *queue;
    HASH_FIND_STR(notifier->queues, name, queue);
    return queue;
}

/* The table keeps its order of insertion, so queues take turns. */
static void add_last(struct notifier *notifier, struct notification_queue *queue)
{
    HASH_ADD_KEYPTR(hh, notifier->queues, queue->partition_name, strlen(queue->partition_name),
                    queue);
}

static void drop_if_empty(struct notifier *notifier, struct notification_queue *queue)
{
    if (queue->list || queue->current)
        return;
    assert(queue->backlog.count == 0);
    HASH_DELETE(hh, notifier->queues, queue);
    free(queue->partition_name);
    free(queue);
}

static void adjust(struct backlog *backlog, int sign)
{
    assert(sign > 0 || backlog->count > 0);
    backlog->count += (uint32_t)sign;
    backlog->late &= backlog->count > 0;
}

static void count(struct notifier *notifier, struct notification_queue *queue,
                  const struct notification *notification, int sign)
{
    assert(sign > 0 || notifier->count > 0);
    notifier->count += (uint32_t)sign;
    if (notification->kind != NOTIFICATION_MODIFY)
        adjust(&queue->backlog, sign);
    if (!notification->file.id)
        adjust(&notifier->root, sign);
}

static void push(struct client *client, struct notification_queue *queue,
                 struct notified_inode partition, struct notification *list)
{
    for (struct notification *each = list; each; each = each->next) {
        each->partition = partition;
        count(&client->notifier, queue, each, 1);
        saved_events_add(client, queue->partition_name, each);
    }
    DL_CONCAT(queue->list, list);
}

static void discard(struct client *client, struct notification_queue *queue,
                    struct notification **list)
{
    struct notification *first = *list;
    DL_DELETE(*list, first);
    count(&client->notifier, queue, first, -1);
    saved_events_remove(client, first);
    notification_free(first);
}

bool notifier_busy(const struct notifier *notifier, const char *partition_name)
{
    return find_queue(notifier, partition_name);
}

/* Compaction */

/* Takes the leading events of `old` that are about one partition id, and queues their net
 * effect. */
static void compact_partition(struct client *client, struct notification_queue *queue,
                              struct notification **old)
{
    struct notified_inode partition = (*old)->partition;
    struct name_diff diff = {0};
    bool created = false;
    bool removed = false;
    for (; *old && (*old)->partition.id == partition.id; discard(client, queue, old)) {
        const struct notification *each = *old;
        if (each->replaced.id)
            name_diff_add(&diff, each->replaced, each->new_name, NULL);
        if (!each->file.id)
            *(each->kind == NOTIFICATION_CREATE ? &created : &removed) = true;
        else if (each->kind == NOTIFICATION_MODIFY)
            append_watch_put_back(client, each->file.id);
        else if (each->kind == NOTIFICATION_CREATE)
            name_diff_add(&diff, each->file, NULL, each->name);
        else
            name_diff_add(&diff, each->file, each->name, each->new_name);
    }

    struct notification *list = NULL;
    if (created && !removed)
        notification_append(&list, NOTIFICATION_CREATE, (struct notified_inode){0}, NULL, NULL);
    struct notification *files = name_diff_finish(&diff);
    DL_CONCAT(list, files);
    if (removed && !created)
        notification_append(&list, NOTIFICATION_DELETE, (struct notified_inode){0}, NULL, NULL);
    push(client, queue, partition, list);
}

/* What compaction leaves is bounded by the number of files. That must double before the next one,
 * so the cost for each event is constant. */
static void compact_if_long(struct client *client)
{
    struct notifier *notifier = &client->notifier;
    notifier->compacted_count = MIN(notifier->compacted_count, notifier->count);
    if (notifier->count <= MAX(QUEUED_MAX, 2 * notifier->compacted_count))
        return;

    struct notification_queue *queue;
    struct notification_queue *next;
    HASH_ITER(hh, notifier->queues, queue, next) {
        struct notification *old = queue->list;
        queue->list = NULL;
        while (old)
            compact_partition(client, queue, &old);
        drop_if_empty(notifier, queue);
    }
    notifier->compacted_count = notifier->count;
}

/* Adding */

static bool changes_name(const struct notification *notification, const char *name)
{
    if (!name || !notification->file.id || notification->kind == NOTIFICATION_MODIFY)
        return false;
    return strcmp(notification->name, name) == 0 ||
           (notification->new_name && strcmp(notification->new_name, name) == 0);
}

static bool overtakes(const struct notification *later, const struct notification *earlier)
{
    return !later->file.id || changes_name(earlier, later->name) ||
           changes_name(earlier, later->new_name);
}

/* The kernel raises its own event at once, perhaps before a queued one about the same name. Say
 * that another node's removal of a file is queued, and this mount creates it again: a watcher would
 * see CREATE and then DELETE. So the CREATE is raised once more, after the DELETE. */
static bool needs_repeating(const struct notification_queue *queue,
                            const struct notification *raised)
{
    if (!queue || queue->backlog.count == 0)
        return false;
    if (queue->current && overtakes(raised, queue->current))
        return true;
    for (const struct notification *each = queue->list; each; each = each->next) {
        if (overtakes(raised, each))
            return true;
    }
    return false;
}

void notifier_add(struct client *client, const char *partition_name,
                  struct notified_inode partition, struct notification *list, bool raised)
{
    struct notifier *notifier = &client->notifier;
    if (!list)
        return;
    struct notification_queue *queue = find_queue(notifier, partition_name);
    assert(!raised || !list->next);
    if (raised && !needs_repeating(queue, list)) {
        notification_free(list);
        return;
    }

    if (!queue) {
        queue = memory_zeroed(sizeof *queue);
        queue->partition_name = memory_string(partition_name);
        add_last(notifier, queue);
    }
    push(client, queue, partition, list);
    client->runtime->again = true;
}

/* Taking */

/* A writer that waits holds the kernel's lock on its file. An event would wait for that lock, and
 * one about a name would hold the directory's meanwhile, and so stop every lookup there. */
static bool is_locked(const struct client *client, const struct notification *notification)
{
    const struct client_partition *partition =
        client_partition_find(client, (uint32_t)notification->partition.id);
    return partition && (append_watch_writer_waits(partition, notification->file.id) ||
                         append_watch_writer_waits(partition, notification->replaced.id));
}

/* Whether the queue's first can be raised now. A MODIFY that has to wait goes back to
 * append_watch.c, unless the next event is about the same file. */
static bool prepare_first(struct client *client, struct notification_queue *queue)
{
    while (queue->list && is_locked(client, queue->list)) {
        const struct notification *first = queue->list;
        if (first->kind != NOTIFICATION_MODIFY ||
            (first->next && first->next->file.id == first->file.id))
            return false;
        append_watch_put_back(client, first->file.id);
        discard(client, queue, &queue->list);
    }
    return queue->list;
}

static void take_first(struct client *client, struct notification_queue *queue)
{
    struct notifier *notifier = &client->notifier;
    struct notification *first = queue->list;
    assert(first && !queue->current);
    DL_DELETE(queue->list, first);
    DL_APPEND(queue->current, first);
    notifier->current_queue = queue;
    HASH_DELETE(hh, notifier->queues, queue);
    add_last(notifier, queue);

    /* With no change of names queued, any rename since this event was made through this mount. So
     * the kernel already knows the file by its present name. */
    const struct meta_file *file = metadata_file(client->runtime->metadata, first->file.id);
    if (file && queue->backlog.count == 0) {
        free(first->name);
        first->name = memory_string(file->name);
    }
}

static void end_current(struct client *client, struct notification_queue *queue)
{
    struct notifier *notifier = &client->notifier;
    discard(client, queue, &queue->current);
    ledger_commit(client->options.ledger); /* Or a restart, however late, would raise it again. */
    if (queue == notifier->current_queue)
        notifier->current_queue = NULL;
    drop_if_empty(notifier, queue);
}

static void end_call(struct notifier *notifier, int rc)
{
    struct call *call = notifier->call;
    notifier->call = NULL;
    call_finish(call, rc);
}

uint64_t notifier_step(struct client *client)
{
    struct notifier *notifier = &client->notifier;
    compact_if_long(client);
    if (notifier->call && client->runtime->closing)
        end_call(notifier, -ENOTCONN);

    for (struct notification_queue *queue = notifier->queues, *next; queue && notifier->call;
         queue = next) {
        next = queue->hh.next;
        if (!queue->current && prepare_first(client, queue)) {
            take_first(client, queue);
            end_call(notifier, 0);
            break;
        }
        drop_if_empty(notifier, queue);
    }
    return NEVER;
}

void client_await_notification(struct client *client, struct call *call)
{
    struct notifier *notifier = &client->notifier;
    assert(!notifier->call);
    if (notifier->current_queue)
        end_current(client, notifier->current_queue);
    if (!notifier->started)
        saved_events_note_start(client);
    notifier->started = true;
    notifier->call = call;
    client->runtime->again = true;
}

const struct notification *client_notification(const struct client *client,
                                               const char **partition_name)
{
    const struct notification_queue *queue = client->notifier.current_queue;
    *partition_name = queue ? queue->partition_name : NULL;
    return queue ? queue->current : NULL;
}

void client_set_notification_aside(struct client *client)
{
    assert(client->notifier.current_queue);
    client->notifier.current_queue = NULL;
}

void client_end_notification(struct client *client, const char *partition_name)
{
    struct notification_queue *queue = find_queue(&client->notifier, partition_name);
    assert(queue && queue->current);
    end_current(client, queue);
    client->runtime->again = true;
}

void notifier_free(struct notifier *notifier)
{
    struct client *client = CONTAINER_OF(notifier, struct client, notifier);
    while (notifier->queues) {
        struct notification_queue *queue = notifier->queues;
        if (queue->current)
            discard(client, queue, &queue->current);
        while (queue->list)
            discard(client, queue, &queue->list);
        drop_if_empty(notifier, queue);
    }
}

/* Waiting for a backlog */

struct backlog_wait {
    struct wait wait;
    struct client *client;
    uint32_t partition;
    struct call *call;
};

/* Returns NULL if there is none. */
static struct backlog *backlog_of(struct client *client, uint32_t partition)
{
    if (!partition)
        return &client->notifier.root;
    const struct meta_partition *meta = metadata_partition(client->runtime->metadata, partition);
    struct notification_queue *queue = meta ? find_queue(&client->notifier, meta->name) : NULL;
    return queue ? &queue->backlog : NULL;
}

bool client_names_unnotified(struct client *client, uint32_t partition)
{
    const struct backlog *backlog = backlog_of(client, partition);
    return backlog && backlog->count > 0 && !backlog->late;
}

static bool backlog_over(const struct wait *wait)
{
    const struct backlog_wait *waiter = CONTAINER_OF(wait, struct backlog_wait, wait);
    return !client_names_unnotified(waiter->client, waiter->partition);
}

static void on_backlog_end(struct wait *wait, int rc)
{
    struct backlog_wait *waiter = CONTAINER_OF(wait, struct backlog_wait, wait);
    struct call *call = waiter->call;
    if (rc == -ETIMEDOUT)
        backlog_of(waiter->client, waiter->partition)->late = true;
    free(waiter);
    call_finish(call, rc == -ETIMEDOUT ? 0 : rc);
}

void client_await_notified(struct client *client, uint32_t partition, struct call *call)
{
    struct backlog_wait *waiter = memory_resize(NULL, sizeof *waiter);
    *waiter = (struct backlog_wait){
        .wait = {.deadline_ms = runtime_now(client->runtime) + BACKLOG_WAIT_MS,
                 .over = backlog_over,
                 .done = on_backlog_end},
        .client = client,
        .partition = partition,
        .call = call,
    };
    wait_start(client->runtime, &waiter->wait);
}
