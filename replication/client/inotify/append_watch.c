#include "replication/client/inotify/append_watch.h"

#include <utlist.h>

#include "replication/client/appender.h"
#include "replication/client/client_partition.h"
#include "replication/client/inotify/saved_events.h"
#include "replication/log/state.h"

enum {
    /* The queue is scanned this often at most, so a burst of appends to a file gives one event. */
    SCAN_INTERVAL_MS = 50,

    /* These keep one scan short. */
    SCAN_PARTITIONS_MAX = 32,
    SCAN_FILES_MAX = 50,
};

void append_watch_enqueue(struct client_partition *partition)
{
    if (!partition->append_watch.queued)
        DL_APPEND2(partition->client->append_watches.queue, partition, append_watch.prev,
                   append_watch.next);
    partition->append_watch.queued = true;
}

static void dequeue(struct append_watches *watches, struct client_partition *partition)
{
    if (partition->append_watch.queued)
        DL_DELETE2(watches->queue, partition, append_watch.prev, append_watch.next);
    partition->append_watch.queued = false;
}

void client_track_partition(struct client *client, uint32_t partition_id)
{
    struct client_partition *partition = client_partition_find(client, partition_id);
    if (!partition || partition->append_watch.tracked)
        return;
    const struct log *log = partition->protocol->log;
    partition->append_watch.tracked = true;
    partition->append_watch.walk.place.offset = log ? log_state(log)->hw : APPEND_WATCH_FROM_NOW;
    saved_events_note_watch(partition);
    if (!log)
        local_partition_wake(partition->local);
}

void append_watch_notice(struct client_partition *partition)
{
    struct append_watch *watch = &partition->append_watch;
    const struct partition *protocol = partition->protocol;
    if (!watch->tracked || watch->queued)
        return;

    /* After an unclean election offsets are used again. */
    uint64_t *offset = &watch->walk.place.offset;
    uint64_t hw = protocol->log ? log_state(protocol->log)->hw : 0;
    if (partition_in_sync(protocol))
        *offset = MIN(*offset, hw);

    if (*offset < hw || watch->files)
        append_watch_enqueue(partition);
    else if (!protocol->log)
        append_watch_ask(partition);
}

void append_watch_forget(struct client_partition *partition)
{
    dequeue(&partition->client->append_watches, partition);
    saved_events_forget_watch(partition);
    while (partition->append_watch.files)
        grown_files_drop(&partition->append_watch.files, partition->append_watch.files);
}

bool append_watch_writer_waits(const struct client_partition *partition, uint64_t file)
{
    MULTIMAP_FOREACH(entry, &partition->handle_index.by_opened_file, file) {
        const struct handle *handle = CONTAINER_OF(entry, struct handle, by_opened_file);
        if (handle->sync_count > 0 || (handle->appender && handle->appender->waits))
            return true;
    }
    return false;
}

void append_watch_put_back(struct client *client, uint64_t file)
{
    struct client_partition *partition = client_partition_of_file(client, file);
    if (!partition)
        return;
    grown_files_add(&partition->append_watch.files, file);
    saved_events_note_watch(partition);
    append_watch_enqueue(partition);
}

void append_watch_add_every_file(struct client_partition *partition)
{
    const struct meta_partition *meta =
        metadata_partition(partition->runtime->metadata, partition->protocol->id);
    for (const struct meta_file *file = meta->files; file; file = file->by_name.next)
        grown_files_add(&partition->append_watch.files, file->id);
}

static void notify_file(struct client_partition *partition, struct notified_inode file,
                        const char *name)
{
    const struct meta_partition *meta =
        metadata_partition(partition->runtime->metadata, partition->protocol->id);
    struct notification *list = NULL;
    notification_append(&list, NOTIFICATION_MODIFY, file, name, NULL);
    notifier_add(partition->client, partition->local->name,
                 notified_inode(meta->id, &meta->attributes), list, false);
}

/* Returns how many events it queued. The other files are kept for a later scan, as is one for which
 * a writer waits. */
static uint32_t notify_files(struct client_partition *partition, uint32_t files_max)
{
    uint32_t count = 0;
    struct grown_file *file;
    struct grown_file *next;
    HASH_ITER(hh, partition->append_watch.files, file, next) {
        if (count == files_max)
            break;
        if (append_watch_writer_waits(partition, file->id))
            continue;
        const struct meta_file *meta = metadata_file(partition->runtime->metadata, file->id);
        if (meta) {
            notify_file(partition, notified_inode(meta->id, &meta->attributes), meta->name);
            count++;
        }
        grown_files_drop(&partition->append_watch.files, file);
    }
    if (partition->append_watch.files)
        append_watch_enqueue(partition);
    saved_events_note_watch(partition);
    return count;
}

static void walk_local_log(struct client_partition *partition)
{
    struct append_watch *watch = &partition->append_watch;
    if (partition->protocol->log &&
        append_walk_advance(partition->protocol, &watch->walk, partition->runtime->host.self,
                            &watch->files))
        append_watch_enqueue(partition);
}

/* Whether a file may have grown in a part of the log that has yet to be walked. If one had, the
 * leader would have answered the WATCH that it holds. */
static bool may_have_grown(const struct client_partition *partition, uint64_t file)
{
    const struct partition *protocol = partition->protocol;
    if (!protocol->log)
        return !partition->append_watch.asked;
    return partition->append_watch.walk.place.offset < log_state(protocol->log)->hw ||
           log_file_state(protocol->log, file).pending;
}

void append_watch_flush_file(struct client_partition *partition, struct notified_inode file,
                             const char *name)
{
    walk_local_log(partition);
    struct grown_file *grown;
    HASH_FIND(hh, partition->append_watch.files, &file.id, sizeof file.id, grown);
    if (grown || may_have_grown(partition, file.id))
        notify_file(partition, file, name);
    if (grown)
        grown_files_drop(&partition->append_watch.files, grown);
}

void append_watch_flush(struct client_partition *partition)
{
    walk_local_log(partition);
    notify_files(partition, SCAN_FILES_MAX);
}

static void scan(struct client *client)
{
    /* What is queued again waits for the next scan. */
    const struct client_partition *last = client->append_watches.queue->append_watch.prev;
    uint32_t file_count = 0;
    for (int count = 0; count < SCAN_PARTITIONS_MAX && file_count < SCAN_FILES_MAX; count++) {
        struct client_partition *partition = client->append_watches.queue;
        assert(partition && partition->append_watch.queued);
        dequeue(&client->append_watches, partition);
        walk_local_log(partition);
        if (!partition->protocol->log)
            append_watch_ask(partition);
        if (notifier_busy(&client->notifier, partition->local->name))
            append_watch_enqueue(partition);
        else
            file_count += notify_files(partition, SCAN_FILES_MAX - file_count);
        if (partition == last)
            return;
    }
}

uint64_t append_watches_step(struct client *client)
{
    struct append_watches *watches = &client->append_watches;
    uint64_t now_ms = runtime_now(client->runtime);
    if (watches->queue && now_ms >= watches->due_ms) {
        watches->due_ms = now_ms + SCAN_INTERVAL_MS;
        scan(client);
    }
    return watches->queue ? watches->due_ms : NEVER;
}
