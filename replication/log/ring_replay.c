#include "replication/log/ring_replay.h"

#include <string.h>

#include "replication/log/bookmark.h"
#include "replication/log/envelope.h"
#include "replication/log/ring.h"
#include "replication/log/ring_contents.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

enum { DISK_SHARE = 64 }; /* A small disk gives the ring this part of itself. */

/* The replay of one log. */
struct replay {
    struct log_dir *dir;
    struct log_summary files; /* Only as a set of those that have been met. */
    struct disk_file segment; /* The last one written. */
    uint64_t next_offset; /* Where the last batch that was written ends. */
    struct buffer *unsynced; /* Paths, each with its NUL. A directory's ends with a slash. */
};

static void add_path(struct buffer *paths, const struct log_dir *dir, const char *name)
{
    buffer_format(paths, "%s/%s", dir->path, name);
    *buffer_extend(paths, 1) = '\0';
}

/* Returns -ENODATA if the segment ends before that position, and -EBADMSG for damage. */
static int read_entry(struct log_dir *dir, struct disk_file segment, uint64_t position,
                      struct entry *entry)
{
    uint8_t bytes[ENTRY_BYTES];
    ssize_t size = log_dir_read(dir, (struct extent){segment, position, sizeof bytes}, bytes, NULL);
    if (size < ENTRY_BYTES)
        return size < 0 ? (int)size : -ENODATA;
    return entry_decode(bytes, dir->id, entry) == 0 ? 0 : -EBADMSG;
}

static int read_previous_entry(struct log_dir *dir, const struct ring_batch *stored,
                               struct entry *entry)
{
    struct disk_file segment = disk_file_of(DISK_FILE_SEGMENT, stored->segment);
    if (stored->position)
        return read_entry(dir, segment, stored->position - ENTRY_BYTES, entry);

    struct listing listing;
    int64_t size = log_dir_list(dir, &listing);
    for (size_t i = 0; i < listing.count; i++) {
        if (listing.files[i].kind == DISK_FILE_SEGMENT && listing.files[i].number < stored->segment)
            segment = listing.files[i];
    }
    free(listing.files);
    if (size == 0 && segment.number < stored->segment)
        size = log_dir_size(dir, segment);
    if (size < ENTRY_BYTES)
        return size < 0 ? (int)size : -ENODATA;
    return read_entry(dir, segment, (uint64_t)(size / ENTRY_BYTES - 1) * ENTRY_BYTES, entry);
}

/* Returns 1 if the batch continues the journal, and is at odds with no sound entry. It does not if
 * a crash has interrupted a truncation, or has taken an earlier batch that only the files had, or
 * if the directory is a copy from another time. In none of these cases was it called durable. */
static int fits(struct replay *replay, const struct ring_batch *stored)
{
    const struct batch *batch = &stored->entry.batch;
    struct entry entry = {0};
    int rc = 0;
    if (batch->base_offset != replay->next_offset) {
        rc = read_previous_entry(replay->dir, stored, &entry);
        if (rc == -ENODATA || (rc == 0 && batch_end(&entry.batch) != batch->base_offset))
            return 0;
    }
    if (rc == 0 || rc == -EBADMSG)
        rc = read_entry(replay->dir, disk_file_of(DISK_FILE_SEGMENT, stored->segment),
                        stored->position, &entry);
    if (rc < 0)
        return rc == -ENODATA || rc == -EBADMSG ? 1 : rc;
    return entry.batch.base_offset == batch->base_offset && entry.batch.epoch == batch->epoch;
}

static int write_payload(struct replay *replay, const struct listing *listing,
                         const struct ring_batch *stored)
{
    const struct batch *batch = &stored->entry.batch;
    struct disk_file data = disk_file_of(DISK_FILE_DATA, batch->file);
    if ((batch->flags & BATCH_REMOVED) ||
        listing_has(listing, disk_file_of(DISK_FILE_TOMBSTONE, batch->file)))
        return 0;
    if (!log_summary_file(&replay->files, batch->file)) {
        log_summary_add_file(&replay->files, batch->file);
        add_path(replay->unsynced, replay->dir, disk_file_name(data).text);
    }
    return log_dir_write(replay->dir, (struct extent){data, batch->position, batch->length},
                         stored->payload);
}

static int write_entry(struct replay *replay, const struct ring_batch *stored)
{
    struct disk_file segment = disk_file_of(DISK_FILE_SEGMENT, stored->segment);
    if (!replay->next_offset || segment.number != replay->segment.number)
        add_path(replay->unsynced, replay->dir, disk_file_name(segment).text);
    replay->segment = segment;
    replay->next_offset = batch_end(&stored->entry.batch);

    uint8_t bytes[ENTRY_BYTES];
    entry_encode(&stored->entry, replay->dir->id, bytes);
    return log_dir_write(replay->dir, (struct extent){segment, stored->position, sizeof bytes},
                         bytes);
}

/* What lies below the recovery point is durable, and may have been merged since. */
static int replay_batches(struct replay *replay, const struct ring_log *records)
{
    struct checkpoint_offsets checkpoint;
    struct listing listing;
    int rc = checkpoint_load_offsets(replay->dir, &checkpoint);
    if (rc < 0 && rc != -ENOENT && rc != -EBADMSG && rc != -EFBIG)
        return rc;

    rc = log_dir_list(replay->dir, &listing);
    for (size_t i = 0; rc >= 0 && i < records->batch_count; i++) {
        struct ring_batch stored = ring_log_batch(records, i);
        rc = stored.entry.batch.base_offset < checkpoint.recovery_point ? 0 : fits(replay, &stored);
        if (rc <= 0)
            continue;
        rc = write_payload(replay, &listing, &stored);
        if (rc == 0)
            rc = write_entry(replay, &stored);
    }
    free(listing.files);
    return MIN(rc, 0);
}

/* A bookmark that is damaged stays so, for recovery to know that it has lost what it held. */
static int replay_latest(struct replay *replay, struct epoch_entry latest)
{
    struct bookmark bookmark;
    int rc = bookmark_load(replay->dir, &bookmark);
    if (rc < 0)
        return rc == -ENOENT || rc == -EBADMSG ? 0 : rc;
    bookmark.latest = latest;
    add_path(replay->unsynced, replay->dir,
             disk_file_name(disk_file_single(DISK_FILE_BOOKMARK)).text);
    return bookmark_store(replay->dir, bookmark);
}

/* A log that is not ours to read is left alone: log_open() refuses it. */
static int replay_records(struct log_dir *dir, const struct ring_log *records,
                          struct buffer *unsynced)
{
    struct replay replay = {.dir = dir, .unsynced = unsynced};
    int rc = records->has_latest ? replay_latest(&replay, records->latest) : 0;
    if (rc == 0 && records->batch_count)
        rc = replay_batches(&replay, records);
    if (replay.next_offset)
        add_path(unsynced, dir, "");
    log_summary_free(&replay.files);
    return log_envelope_foreign(rc) || rc == -ENOENT ? 0 : rc;
}

int ring_replay_log(struct log *log)
{
    const struct ring *ring = log->store->ring;
    if (!ring || !ring_pinned(ring, log->ring_key))
        return 0;

    struct ring_contents contents;
    struct buffer unsynced = {0};
    int rc = ring_contents_read(ring_file(ring), &contents);
    const struct ring_log *records = ring_contents_find(&contents, log->ring_key);
    if (rc == 0 && records)
        rc = replay_records(&log->dir, records, &unsynced);
    buffer_free(&unsynced);
    ring_contents_free(&contents);
    return rc;
}

/* The replay of all logs, at a start. */
struct start {
    struct log_store *store;
    struct ring_file file;
    struct ring_contents contents;
    bool lost; /* Any log may lack records. */
    struct buffer unsynced;
    struct problem *problem;
    int result;
};

static void visit_log(void *context, const char *name, uint32_t id)
{
    struct start *start = context;
    struct log_store *store = start->store;
    const struct ring_log *records = ring_contents_find(&start->contents, ring_key_of(name, id));
    if (start->result < 0 || (!records && !start->lost))
        return;

    struct log_dir dir = {.disk = store->disk,
                          .pool = &store->descriptors,
                          .path = log_dir_path(store->directory, name, id),
                          .id = id};
    int rc = records ? replay_records(&dir, records, &start->unsynced) : 0;
    if (rc == 0 && start->lost) {
        rc = log_dir_touch(&dir, disk_file_single(DISK_FILE_SUSPECT));
        add_path(&start->unsynced, &dir, "");
    }
    if (rc < 0)
        start->result = log_dir_explain(&dir, rc, start->problem);
    log_dir_release(&dir);
    free(dir.path);
}

static int sync_path(struct disk *disk, const char *path)
{
    if (path[strlen(path) - 1] == '/')
        return disk->sync_directory(disk, path);
    int fd = disk->open(disk, path, DISK_WRITE);
    if (fd < 0)
        return fd;
    int rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

static int sync_replayed(const struct start *start)
{
    struct disk *disk = start->store->disk;
    const struct buffer *paths = &start->unsynced;
    size_t count = 0;
    for (size_t at = 0; at < paths->size; at++)
        count += paths->data[at] == '\0';
    if (count > SYNCS_IN_A_ROW_MAX && start->file.fd >= 0 &&
        disk->sync_all_pays(disk, start->file.fd, count))
        return disk->sync_all(disk, start->file.fd);

    int rc = 0;
    for (size_t at = 0; rc == 0 && at < paths->size; at += strlen((char *)paths->data + at) + 1)
        rc = sync_path(disk, (char *)paths->data + at);
    return rc;
}

static uint32_t choose_page_count(const struct log_store *store, uint64_t bytes)
{
    struct disk_space space;
    if (!bytes && store->disk->space(store->disk, store->directory, &space) == 0)
        bytes = (space.used_bytes + space.free_bytes) / DISK_SHARE;
    return (uint32_t)MAX(MIN(bytes ? bytes : RING_BYTES_MAX, RING_BYTES_MAX) / RING_PAGE_BYTES,
                         RING_PAGES_MIN);
}

/* A write whose tail is itself makes all the earlier ones needless. */
static int empty_ring(struct start *start, const struct log_ring_options *options)
{
    struct log_store *store = start->store;
    struct disk *disk = store->disk;
    uint64_t first = start->contents.scan.next;
    int rc = 0;
    if (!first || start->lost) {
        first = 1;
        rc = ring_file_create(&start->file, store->ring_path,
                              choose_page_count(store, options->bytes));
    }

    /* Reading ahead and filling leave large pages in memory, which make for large writes. */
    disk->evict(disk, store->ring_path);
    if (rc == 0)
        rc = ring_file_write(&start->file, &(struct ring_write){.first = first, .tail = first});
    if (rc == 0)
        rc = disk->sync_directory(disk, options->directory);
    if (rc < 0)
        return rc;
    store->ring = ring_new(&start->file, store->workers, first);
    store->flush_queue.group_fd = start->file.fd;
    return 0;
}

/* Without room for a ring the logs flush their own files. The old one must not be replayed. */
static int do_without_ring(struct start *start, const struct log_ring_options *options)
{
    struct disk *disk = start->store->disk;
    int rc = disk->remove(disk, start->store->ring_path);
    return rc < 0 && rc != -ENOENT ? rc : disk->sync_directory(disk, options->directory);
}

static int explain(const char *path, int rc, const char *verb, struct problem *problem)
{
    if (rc == -EPROTONOSUPPORT) {
        problem_set(problem, rc, "%s has an unknown format version", path);
        return problem_remedy(problem, "run the release of isrfs that wrote it");
    }
    problem_set(problem, rc, "cannot %s the write-ahead ring %s: %s", verb, path, strerror(-rc));
    return problem_remedy(problem, rc == -ENOSPC ? "free some space on that disk"
                                                 : "check that disk and the directory's owner");
}

static int run_start(struct start *start, const struct log_ring_options *options)
{
    struct log_store *store = start->store;
    const struct ring_scan *scan = &start->contents.scan;
    int rc = ring_file_open(&start->file, store->disk, store->ring_path, DISK_WRITE);
    if (rc == 0)
        rc = ring_contents_read(&start->file, &start->contents);
    if (rc < 0 && rc != -ENOENT)
        return explain(store->ring_path, rc, "read", start->problem);

    /* Another node's ring lacks what this one's had, and another cluster's has wrong lines. */
    start->file.storage_id = options->storage_id;
    if (scan->storage_id != options->storage_id) {
        ring_contents_free(&start->contents);
        start->contents = (struct ring_contents){0};
    }

    start->lost = scan->damaged || (options->expected && !scan->next);
    rc = start->lost || start->contents.logs ? log_store_list(store, visit_log, start) : 0;
    if (start->result < 0)
        return start->result;
    if (rc == 0)
        rc = sync_replayed(start);
    if (rc < 0)
        return explain(store->ring_path, rc, "replay", start->problem);

    rc = empty_ring(start, options);
    if (rc == -ENOSPC)
        rc = do_without_ring(start, options);
    return rc < 0 ? explain(store->ring_path, rc, "write", start->problem) : 0;
}

int log_store_open_ring(struct log_store *store, const struct log_ring_options *options,
                        struct problem *problem)
{
    assert(!store->ring_path && !store->logs);
    store->ring_path = memory_format("%s/" RING_FILE_NAME, options->directory);
    struct start start = {.store = store, .problem = problem};
    *problem = (struct problem){0};
    int rc = run_start(&start, options);
    if (rc == 0 && start.lost) {
        problem_set(problem, -EBADMSG, "the write-ahead ring %s is %s", store->ring_path,
                    start.contents.scan.damaged ? "damaged" : "missing or not this node's");
        problem_remedy(problem, "what this node's replicas lack is fetched from others; check "
                                "that disk");
    } else if (rc == 0 && !store->ring) {
        problem_set(problem, -ENOSPC, "no space for the write-ahead ring %s", store->ring_path);
        problem_remedy(problem, "commits are slower until you free some and restart the node");
    }
    if (!store->ring)
        ring_file_close(&start.file);
    ring_contents_free(&start.contents);
    buffer_free(&start.unsynced);
    return rc;
}
