#include "replication/log/compaction.h"

#include <string.h>

#include "replication/log/batch_merger.h"
#include "replication/log/entry.h"

enum { CHUNK_BYTES = 2048 * ENTRY_BYTES };

struct draft {
    struct compaction *compaction;
    int fd;
    struct batch_merger merger;
    struct buffer unwritten;
    uint64_t written_bytes;
};

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool is_live(const struct compaction *compaction, uint64_t file)
{
    return compaction->live_file_count &&
           bsearch(&file, compaction->live_files, compaction->live_file_count, sizeof file,
                   compare_ids);
}

static uint8_t *add_slot(struct draft *draft)
{
    draft->compaction->entry_count++;
    return buffer_extend(&draft->unwritten, ENTRY_BYTES);
}

static void write_merged(struct draft *draft)
{
    for (size_t i = 0; i < draft->merger.count; i++)
        entry_encode(&(struct entry){.batch = draft->merger.batches[i]}, draft->compaction->id,
                     add_slot(draft));
    draft->merger.count = 0;
}

static void take_entry(struct draft *draft, const uint8_t *bytes)
{
    struct compaction *compaction = draft->compaction;
    struct entry entry;
    bool sound = entry_decode(bytes, compaction->id, &entry) == 0;
    if (!sound || is_live(compaction, entry.batch.file)) {
        write_merged(draft);
        memcpy(add_slot(draft), bytes, ENTRY_BYTES);
        compaction->live_count += sound && !(entry.batch.flags & BATCH_REMOVED);
        compaction->damaged_count += !sound;
        return;
    }

    /* The flag does the work of the file's tombstone from now on. */
    entry.batch.flags |= BATCH_REMOVED;
    while (!batch_merger_add(&draft->merger, &entry.batch))
        write_merged(draft);
}

static int write_out(struct draft *draft)
{
    struct disk *disk = draft->compaction->disk;
    struct buffer *bytes = &draft->unwritten;
    if (bytes->size == 0)
        return 0;
    int rc = disk->write_bulk(disk, draft->fd, bytes->data, bytes->size, draft->written_bytes);
    draft->written_bytes += bytes->size;
    bytes->size = 0;
    return rc;
}

static int take_input(struct draft *draft, const struct compaction_input *input)
{
    struct disk *disk = draft->compaction->disk;
    char *path = disk_file_path(draft->compaction->path, input->disk_file);
    int fd = disk->open(disk, path, DISK_READ);
    free(path);
    if (fd < 0)
        return fd;

    uint64_t end = input->entry_count * ENTRY_BYTES;
    uint8_t *chunk = memory_resize(NULL, MIN(end, CHUNK_BYTES));
    int rc = 0;
    for (uint64_t at = 0; rc == 0 && at < end; at += CHUNK_BYTES) {
        size_t size = MIN(end - at, CHUNK_BYTES);
        ssize_t count = disk->read(disk, fd, chunk, size, at, true);
        if (count < 0) {
            rc = (int)count;
            break;
        }
        memset(chunk + count, 0, size - (size_t)count);
        for (size_t i = 0; i < size; i += ENTRY_BYTES)
            take_entry(draft, chunk + i);
        rc = write_out(draft);
    }
    free(chunk);
    disk->close(disk, fd);
    return rc;
}

static int fill(struct draft *draft)
{
    struct compaction *compaction = draft->compaction;
    struct disk *disk = compaction->disk;
    int rc = disk->truncate(disk, draft->fd, 0);
    while (rc == 0 && compaction->taken_count < compaction->input_count &&
           compaction->entry_count < compaction->enough_entries)
        rc = take_input(draft, &compaction->inputs[compaction->taken_count++]);

    write_merged(draft);
    if (rc == 0)
        rc = write_out(draft);
    return rc < 0 ? rc : disk->sync(disk, draft->fd);
}

int compaction_run(struct compaction *compaction)
{
    if (compaction->live_file_count)
        qsort(compaction->live_files, compaction->live_file_count, sizeof(uint64_t), compare_ids);

    struct disk *disk = compaction->disk;
    char *path = disk_file_path(compaction->path, disk_file_single(DISK_FILE_SEGMENT_DRAFT));
    struct draft draft = {.compaction = compaction, .fd = disk->open(disk, path, DISK_CREATE_BULK)};
    draft.merger.expired_ms = compaction->expired_ms;
    int rc = draft.fd;
    if (draft.fd >= 0) {
        rc = fill(&draft);
        disk->close(disk, draft.fd);
    }
    if (rc < 0)
        disk->remove(disk, path); /* Best effort: the first error is the one to report. */
    buffer_free(&draft.unwritten);
    free(path);
    return rc;
}
