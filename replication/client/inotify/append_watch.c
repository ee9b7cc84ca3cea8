#include <utlist.h>

#include "replication/client/appender.h"
#include "replication/node/internal.h"

enum {
    /* The queue is served this often at most, so a file's appends are told together. */
    LOOK_INTERVAL_MS = 50,

    /* These keep one look short. */
    LOOK_PARTITIONS_MAX = 32,
    LOOK_FILES_MAX = 50,
    WALK_BATCHES_MAX = 8192,
};

void grown_files_add(struct grown_file **files, uint64_t id)
{
    struct grown_file *file;
    HASH_FIND(hh, *files, &id, sizeof id, file);
    if (file)
        return;
    file = memory_zeroed(sizeof *file);
    file->id = id;
    HASH_ADD(hh, *files, id, sizeof file->id, file);
}

void grown_files_drop(struct grown_file **files, struct grown_file *file)
{
    HASH_DELETE(hh, *files, file);
    free(file);
}

void append_watch_enqueue(struct local *local)
{
    if (!local->append_watch.queued)
        DL_APPEND2(local->node->append_watches.queue, local, append_watch.prev, append_watch.next);
    local->append_watch.queued = true;
}

static void dequeue(struct append_watches *append_watches, struct local *local)
{
    if (local->append_watch.queued)
        DL_DELETE2(append_watches->queue, local, append_watch.prev, append_watch.next);
    local->append_watch.queued = false;
}

void node_track_partition(struct node *node, uint32_t partition)
{
    struct local *local = local_find(node, partition);
    if (!local || local->append_watch.tracked)
        return;
    const struct log *log = local->partition.log;
    local->append_watch.tracked = true;
    local->append_watch.walk.place.offset = log ? log_state(log)->hw : APPEND_WATCH_FROM_NOW;
    if (!log)
        local_wake(local);
}

void append_watch_notice(struct local *local)
{
    struct append_watch *append_watch = &local->append_watch;
    const struct partition *partition = &local->partition;
    if (append_watch->questions && partition->leader)
        append_watch_answer_all(local);
    if (!append_watch->tracked || append_watch->queued)
        return;

    /* After an unclean election offsets are used again. */
    uint64_t *offset = &append_watch->walk.place.offset;
    uint64_t hw = partition->log ? log_state(partition->log)->hw : 0;
    if (partition_in_sync(partition))
        *offset = MIN(*offset, hw);

    if (*offset < hw || append_watch->files)
        append_watch_enqueue(local);
    else if (!partition->log)
        append_watch_ask(local);
}

void append_watch_forget(struct local *local)
{
    dequeue(&local->node->append_watches, local);
    append_watch_drop_questions(local);
    while (local->append_watch.files)
        grown_files_drop(&local->append_watch.files, local->append_watch.files);
}

/* Whether a write() on that node raised an event for this very file, once the batch could be read.
 * After a rotation it may have gone through the file's predecessor. */
static bool known_to(node_id hearer, const struct partition *partition, const struct batch *batch)
{
    if (batch->producer != hearer || partition_setting(partition, SETTING_ACKS) != ACKS_ALL)
        return false;
    const struct meta_file *file = metadata_file(partition->host->metadata, batch->file);
    return !file || file->chain == file->id;
}

bool append_watch_walk(struct partition *partition, struct append_watch_walk *walk, node_id hearer,
                       struct grown_file **files)
{
    struct log *log = partition->log;
    uint32_t files_max = HASH_COUNT(*files) + WATCH_REPLY_FILES_MAX;
    for (uint32_t count = 0; count < WALK_BATCHES_MAX && HASH_COUNT(*files) < files_max; count++) {
        struct batch batch;
        struct damage damage;
        bool wait = walk->prefetched && !log_prefetching(log);
        int rc = log_walk_next(log, &walk->place, wait, &batch, &damage);
        walk->prefetched = rc == -EAGAIN;
        if (rc < 0 && rc != -EAGAIN && rc != -ENODATA)
            walk->place.offset = log_state(log)->hw; /* Damage is for readers to meet. */
        if (rc < 0)
            return false;
        if (!(batch.flags & BATCH_REMOVED) && !known_to(hearer, partition, &batch))
            grown_files_add(files, batch.file);
    }
    return true;
}

bool append_watch_writer_waits(const struct local *local, uint64_t file)
{
    const struct handle *handle;
    DL_FOREACH(local->handles, handle) {
        if (handle->opened_file == file &&
            (handle->sync_count > 0 || (handle->appender && handle->appender->waits)))
            return true;
    }
    return false;
}

void append_watch_put_back(struct node *node, uint64_t file)
{
    struct local *local = local_of_file(node, file);
    if (!local)
        return;
    grown_files_add(&local->append_watch.files, file);
    append_watch_enqueue(local);
}

static void tell(struct local *local, struct notified_inode file, const char *name)
{
    const struct meta_partition *partition =
        metadata_partition(local->node->metadata, local->partition.id);
    struct notification *list = NULL;
    notification_append(&list, NOTIFICATION_MODIFY, file, name, NULL);
    notifier_add(local->node, local->name, notified_inode(partition->id, &partition->attributes),
                 list, false);
}

/* Returns how many it told of. The rest are kept for a later look, as is a file for which a writer
 * waits. */
static uint32_t tell_some(struct local *local, uint32_t files_max)
{
    uint32_t count = 0;
    struct grown_file *file;
    struct grown_file *next;
    HASH_ITER(hh, local->append_watch.files, file, next) {
        if (count == files_max)
            break;
        if (append_watch_writer_waits(local, file->id))
            continue;
        const struct meta_file *meta = metadata_file(local->node->metadata, file->id);
        if (meta) {
            tell(local, notified_inode(meta->id, &meta->attributes), meta->name);
            count++;
        }
        grown_files_drop(&local->append_watch.files, file);
    }
    if (local->append_watch.files)
        append_watch_enqueue(local);
    return count;
}

static void walk_own_log(struct local *local)
{
    struct append_watch *append_watch = &local->append_watch;
    if (local->partition.log && append_watch_walk(&local->partition, &append_watch->walk,
                                                  node_self(local->node), &append_watch->files))
        append_watch_enqueue(local);
}

/* Whether a file may have grown in a part of the log that has yet to be walked. A question that
 * stands would have been answered. */
static bool may_have_grown(const struct local *local, uint64_t file)
{
    const struct partition *partition = &local->partition;
    if (!partition->log)
        return !local->append_watch.asked;
    return local->append_watch.walk.place.offset < log_state(partition->log)->hw ||
           log_file_state(partition->log, file).pending;
}

void append_watch_flush_file(struct local *local, struct notified_inode file, const char *name)
{
    walk_own_log(local);
    struct grown_file *grown;
    HASH_FIND(hh, local->append_watch.files, &file.id, sizeof file.id, grown);
    if (grown || may_have_grown(local, file.id))
        tell(local, file, name);
    if (grown)
        grown_files_drop(&local->append_watch.files, grown);
}

void append_watch_flush(struct local *local)
{
    walk_own_log(local);
    tell_some(local, LOOK_FILES_MAX);
}

static void look(struct node *node)
{
    /* What is queued again waits for the next look. */
    const struct local *last = node->append_watches.queue->append_watch.prev;
    uint32_t told = 0;
    for (int count = 0; count < LOOK_PARTITIONS_MAX && told < LOOK_FILES_MAX; count++) {
        struct local *local = node->append_watches.queue;
        assert(local->append_watch.queued);
        dequeue(&node->append_watches, local);
        walk_own_log(local);
        if (!local->partition.log)
            append_watch_ask(local);
        if (notifier_busy(&node->notifier, local->name))
            append_watch_enqueue(local);
        else
            told += tell_some(local, LOOK_FILES_MAX - told);
        if (local == last)
            return;
    }
}

uint64_t append_watches_step(struct node *node)
{
    struct append_watches *append_watches = &node->append_watches;
    uint64_t now_ms = node_now(node);
    if (append_watches->queue && now_ms >= append_watches->due_ms) {
        append_watches->due_ms = now_ms + LOOK_INTERVAL_MS;
        look(node);
    }
    return append_watches->queue ? append_watches->due_ms : NEVER;
}
