#include "replication/partition/append_walk.h"

/* This keeps one turn of the loop short. */
enum { WALK_BATCHES_MAX = 8192 };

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

/* Whether a write() on that node raised an event for this very file, once the batch could be read.
 * After a rotation it may have gone through the file's predecessor. */
static bool known_to(node_id hearer, const struct partition *partition, const struct batch *batch)
{
    if (hearer > NODES_MAX || batch->origin != metadata_number(partition->host->metadata, hearer) ||
        partition_setting(partition, SETTING_ACKS) != ACKS_ALL)
        return false;
    const struct meta_file *file = metadata_file(partition->host->metadata, batch->file);
    return !file || file->chain == file->id;
}

bool append_walk_advance(struct partition *partition, struct append_walk *walk, node_id hearer,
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
