#include "replication/log/removal.h"

#include "replication/log/merge.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

struct removals {
    struct buffer queue; /* Ids of removed files for which there is work to do. */
    bool running; /* A job is under way. */
};

/* One job. */
struct removal {
    struct job job;
    struct log *log;
    struct disk *disk;
    const char *path; /* The log's, which outlives its jobs. */
    int result;
    size_t count;
    struct removal_item {
        uint64_t file;
        bool kept;
    } items[];
};

/* Only its name matters. As another name for the bookmark it takes no inode, so a removal needs
 * none and always frees one. */
static int make_tombstone(struct disk *disk, const char *directory, uint64_t file)
{
    char *bookmark = disk_file_path(directory, disk_file_single(DISK_FILE_BOOKMARK));
    char *path = disk_file_path(directory, disk_file_of(DISK_FILE_TOMBSTONE, file));
    int rc = disk->link(disk, bookmark, path);
    if (rc < 0) {
        rc = disk->open(disk, path, DISK_CREATE);
        if (rc >= 0)
            disk->close(disk, rc);
    }
    free(path);
    free(bookmark);
    return MIN(rc, 0);
}

/* Errors are ignored: recovery deletes whatever it finds beside a tombstone. */
static void delete_bytes(struct disk *disk, const char *directory, uint64_t file)
{
    static const enum disk_file_kind kinds[] = {DISK_FILE_SUMS, DISK_FILE_DATA};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char *path = disk_file_path(directory, disk_file_of(kinds[i], file));
        disk->remove(disk, path);
        free(path);
    }
}

static void run_removal(struct job *job)
{
    struct removal *removal = CONTAINER_OF(job, struct removal, job);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < removal->count; i++)
        rc = make_tombstone(removal->disk, removal->path, removal->items[i].file);
    if (rc == 0)
        rc = removal->disk->sync_directory(removal->disk, removal->path);
    for (size_t i = 0; rc == 0 && i < removal->count; i++) {
        if (!removal->items[i].kept)
            delete_bytes(removal->disk, removal->path, removal->items[i].file);
    }
    removal->result = rc;
}

/* Its tombstone is durable, and nobody reads it any more. */
static void drop_file(struct log *log, uint64_t id)
{
    struct log_summary_file *file = log_summary_file(&log->summary, id);
    if (file)
        log_summary_drop_file(&log->summary, file);
    merge_add_tombstone(log, id);
}

static void finish(struct log *log, const struct removal *removal)
{
    assert(log->removals->running);
    log->removals->running = false;
    for (size_t i = 0; i < removal->count; i++) {
        struct log_summary_file *file = log_summary_file(&log->summary, removal->items[i].file);
        if (!file)
            continue;
        if (removal->result < 0)
            buffer_append(&log->removals->queue, &file->id, sizeof file->id);
        else if (removal->items[i].kept)
            file->has_tombstone = true;
        else
            drop_file(log, file->id);
    }

    /* After a failure the files wait for the next flush or removal. */
    if (removal->result == 0) {
        removal_start(log);
        merge_step(log);
    } else if (removal->result != -ENOSPC) {
        log_fail(log, removal->result, "record a removal");
    } else {
        struct problem problem;
        problem_set(&problem, -ENOSPC, "no space to record a removal in %s", log->dir.path);
        problem_remedy(&problem, "free some space on that disk");
        log_report(log, &problem);
    }
}

static void end_removal(struct job *job)
{
    struct removal *removal = CONTAINER_OF(job, struct removal, job);
    struct log *log = removal->log;
    if (!log->closed)
        finish(log, removal);
    free(removal);
    store_end_job(log);
}

void removal_add(struct log *log, struct log_summary_file *file, bool keep)
{
    if (file->removed && (keep || !file->kept))
        return;
    log_summary_mark_removed(&log->summary, file);
    file->kept = keep;
    if (!keep)
        buffer_append(&log->removals->queue, &file->id, sizeof file->id);
}

void removal_record_kept(struct log *log)
{
    if (removal_pending(log))
        return;
    for (const struct log_summary_file *file = log->summary.files; file; file = file->hh.next) {
        if (file->removed && file->kept && !file->has_tombstone)
            buffer_append(&log->removals->queue, &file->id, sizeof file->id);
    }
    removal_start(log);
}

void removal_recover(struct log *log, uint64_t file, bool has_bytes)
{
    drop_file(log, file);
    if (has_bytes)
        buffer_append(&log->removals->queue, &file, sizeof file);
}

bool removal_pending(const struct log *log)
{
    return log->removals->running || log->removals->queue.size;
}

void removal_start(struct log *log)
{
    size_t count = log->removals->queue.size / sizeof(uint64_t);
    if (log->removals->running || count == 0)
        return;

    struct removal *removal = memory_zeroed(sizeof *removal + count * sizeof *removal->items);
    removal->job = (struct job){.run = run_removal, .done = end_removal};
    removal->log = log;
    removal->disk = log->store->disk;
    removal->path = log->dir.path;

    const uint64_t *ids = (void *)log->removals->queue.data;
    for (size_t i = 0; i < count; i++) {
        const struct log_summary_file *file = log_summary_file(&log->summary, ids[i]);
        removal->items[removal->count++] = (struct removal_item){ids[i], file && file->kept};

        /* An open descriptor would keep the space. */
        log_dir_release_file(&log->dir, disk_file_of(DISK_FILE_DATA, ids[i]));
        log_dir_release_file(&log->dir, disk_file_of(DISK_FILE_SUMS, ids[i]));
    }
    buffer_free(&log->removals->queue);
    log->removals->running = true;
    store_submit(log, &removal->job);
}

void log_remove_file(struct log *log, uint64_t file, bool keep)
{
    struct log_summary_file *known = log_summary_file(&log->summary, file);
    if (known)
        removal_add(log, known, keep);
    removal_start(log);
}

void removal_open(struct log *log)
{
    log->removals = memory_zeroed(sizeof *log->removals);
}

void removal_close(struct log *log)
{
    for (const struct log_summary_file *file = log->summary.files; file; file = file->hh.next) {
        if (file->has_tombstone)
            delete_bytes(log->store->disk, log->dir.path, file->id);
    }
    buffer_free(&log->removals->queue);
    free(log->removals);
    log->removals = NULL;
}
