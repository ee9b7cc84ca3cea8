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

void growth_enqueue(struct local *local)
{
    if (!local->growth.queued)
        DL_APPEND2(local->node->growths.queue, local, growth.prev, growth.next);
    local->growth.queued = true;
}

static void dequeue(struct growths *growths, struct local *local)
{
    if (local->growth.queued)
        DL_DELETE2(growths->queue, local, growth.prev, growth.next);
    local->growth.queued = false;
}

void node_track_partition(struct node *node, uint32_t partition)
{
    struct local *local = local_find(node, partition);
    if (!local || local->growth.tracked)
        return;
    const struct log *log = local->partition.log;
    local->growth.tracked = true;
    local->growth.walk.place.offset = log ? log_state(log)->hw : GROWTH_FROM_NOW;
    if (!log)
        local_wake(local);
}

void growth_notice(struct local *local)
{
    struct growth *growth = &local->growth;
    const struct partition *partition = &local->partition;
    if (growth->questions && partition->leader)
        growth_answer_all(local);
    if (!growth->tracked || growth->queued)
        return;

    /* After an unclean election offsets are used again. */
    uint64_t *offset = &growth->walk.place.offset;
    uint64_t hw = partition->log ? log_state(partition->log)->hw : 0;
    if (partition_in_sync(partition))
        *offset = MIN(*offset, hw);

    if (*offset < hw || growth->files)
        growth_enqueue(local);
    else if (!partition->log)
        growth_ask(local);
}

void growth_forget(struct local *local)
{
    dequeue(&local->node->growths, local);
    growth_drop_questions(local);
    while (local->growth.files)
        grown_files_drop(&local->growth.files, local->growth.files);
}

/* Whether a write() on that node raised an event for this very file, once the batch could be read.
 * After a rotation it may have gone through the file's predecessor. */
static bool known_to(node_id hearer, const struct partition *partition, const struct batch *batch)
{
    if (batch->producer != hearer || partition_setting(partition, SETTING_ACKS) != ACKS_ALL)
        return false;
    const struct meta_file *file = metadata_file(partition->host->metadata, batch->file);
    return !file || file->lineage == file->id;
}

bool growth_walk(struct partition *partition, struct growth_walk *walk, node_id hearer,
                 struct grown_file **files)
{
    struct log *log = partition->log;
    uint32_t files_max = HASH_COUNT(*files) + MESSAGE_GROWN_FILES_MAX;
    for (uint32_t count = 0; count < WALK_BATCHES_MAX && HASH_COUNT(*files) < files_max; count++) {
        struct batch batch;
        struct damage damage;
        bool wait = walk->warmed && !log_warming(log);
        int rc = log_walk_next(log, &walk->place, wait, &batch, &damage);
        walk->warmed = rc == -EAGAIN;
        if (rc < 0 && rc != -EAGAIN && rc != -ENODATA)
            walk->place.offset = log_state(log)->hw; /* Damage is for readers to meet. */
        if (rc < 0)
            return false;
        if (!(batch.flags & BATCH_REMOVED) && !known_to(hearer, partition, &batch))
            grown_files_add(files, batch.file);
    }
    return true;
}

bool growth_writer_waits(const struct local *local, uint64_t file)
{
    const struct handle *handle;
    DL_FOREACH(local->handles, handle) {
        if (handle->opened_file == file &&
            (handle->sync_count > 0 || (handle->appender && handle->appender->waits)))
            return true;
    }
    return false;
}

void growth_put_back(struct node *node, uint64_t file)
{
    struct local *local = local_of_file(node, file);
    if (!local)
        return;
    grown_files_add(&local->growth.files, file);
    growth_enqueue(local);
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
    HASH_ITER(hh, local->growth.files, file, next) {
        if (count == files_max)
            break;
        if (growth_writer_waits(local, file->id))
            continue;
        const struct meta_file *meta = metadata_file(local->node->metadata, file->id);
        if (meta) {
            tell(local, notified_inode(meta->id, &meta->attributes), meta->name);
            count++;
        }
        grown_files_drop(&local->growth.files, file);
    }
    if (local->growth.files)
        growth_enqueue(local);
    return count;
}

static void walk_own_log(struct local *local)
{
    struct growth *growth = &local->growth;
    if (local->partition.log &&
        growth_walk(&local->partition, &growth->walk, node_self(local->node), &growth->files))
        growth_enqueue(local);
}

/* Whether a file may have grown in a part of the log that has yet to be walked. A question that
 * stands would have been answered. */
static bool may_have_grown(const struct local *local, uint64_t file)
{
    const struct partition *partition = &local->partition;
    if (!partition->log)
        return !local->growth.asked;
    return local->growth.walk.place.offset < log_state(partition->log)->hw ||
           log_file_state(partition->log, file).pending;
}

void growth_flush_file(struct local *local, struct notified_inode file, const char *name)
{
    walk_own_log(local);
    struct grown_file *grown;
    HASH_FIND(hh, local->growth.files, &file.id, sizeof file.id, grown);
    if (grown || may_have_grown(local, file.id))
        tell(local, file, name);
    if (grown)
        grown_files_drop(&local->growth.files, grown);
}

void growth_flush(struct local *local)
{
    walk_own_log(local);
    tell_some(local, LOOK_FILES_MAX);
}

static void look(struct node *node)
{
    /* What is queued again waits for the next look. */
    const struct local *last = node->growths.queue->growth.prev;
    uint32_t told = 0;
    for (int count = 0; count < LOOK_PARTITIONS_MAX && told < LOOK_FILES_MAX; count++) {
        struct local *local = node->growths.queue;
        assert(local->growth.queued);
        dequeue(&node->growths, local);
        walk_own_log(local);
        if (!local->partition.log)
            growth_ask(local);
        if (notifier_busy(&node->notifier, local->name))
            growth_enqueue(local);
        else
            told += tell_some(local, LOOK_FILES_MAX - told);
        if (local == last)
            return;
    }
}

uint64_t growths_step(struct node *node)
{
    struct growths *growths = &node->growths;
    uint64_t now_ms = node_now(node);
    if (growths->queue && now_ms >= growths->due_ms) {
        growths->due_ms = now_ms + LOOK_INTERVAL_MS;
        look(node);
    }
    return growths->queue ? growths->due_ms : NEVER;
}
