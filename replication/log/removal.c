/* Removing files. A tombstone is durable before the bytes go, so that recovery can tell a removal
 * from a loss. A log has one job at a time, in which all waiting files share one sync. */
#include "replication/log/internal.h"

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
    char *bookmark = part_path(directory, part_single(PART_BOOKMARK));
    char *path = part_path(directory, part_of(PART_TOMBSTONE, file));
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
    static const enum part_kind kinds[] = {PART_SUMS, PART_DATA};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char *path = part_path(directory, part_of(kinds[i], file));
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

void removal_forget(struct log *log, uint64_t id)
{
    struct log_summary_file *file = log_summary_file(&log->summary, id);
    if (file)
        log_summary_drop_file(&log->summary, file);
    buffer_append(&log->tombstones, &id, sizeof id);
}

static void conclude(struct log *log, const struct removal *removal)
{
    log->removing = false;
    for (size_t i = 0; i < removal->count; i++) {
        struct log_summary_file *file = log_summary_file(&log->summary, removal->items[i].file);
        if (!file)
            continue;
        if (removal->result < 0)
            buffer_append(&log->removals, &file->id, sizeof file->id);
        else if (removal->items[i].kept)
            file->buried = true;
        else
            removal_forget(log, file->id);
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
        conclude(log, removal);
    free(removal);
    store_end_job(log);
}

void removal_add(struct log *log, struct log_summary_file *file, bool keep)
{
    if (file->removed && (keep || !file->kept))
        return;
    log_summary_mark_removed(&log->summary, file);
    file->kept = keep;
    buffer_append(&log->removals, &file->id, sizeof file->id);
}

void removal_start(struct log *log)
{
    size_t count = log->removals.size / sizeof(uint64_t);
    if (log->removing || count == 0)
        return;

    struct removal *removal = memory_zeroed(sizeof *removal + count * sizeof *removal->items);
    removal->job = (struct job){.run = run_removal, .done = end_removal};
    removal->log = log;
    removal->disk = log->store->disk;
    removal->path = log->dir.path;

    const uint64_t *ids = (void *)log->removals.data;
    for (size_t i = 0; i < count; i++) {
        const struct log_summary_file *file = log_summary_file(&log->summary, ids[i]);
        removal->items[removal->count++] = (struct removal_item){ids[i], file && file->kept};

        /* An open descriptor would keep the space. */
        log_dir_release_part(&log->dir, part_of(PART_DATA, ids[i]));
        log_dir_release_part(&log->dir, part_of(PART_SUMS, ids[i]));
    }
    buffer_free(&log->removals);
    log->removing = true;
    store_submit(log, &removal->job);
}

void log_remove_file(struct log *log, uint64_t file, bool keep)
{
    struct log_summary_file *known = log_summary_file(&log->summary, file);
    if (known)
        removal_add(log, known, keep);
    removal_start(log);
}

void removal_close(struct log *log)
{
    for (const struct log_summary_file *file = log->summary.files; file; file = file->hh.next) {
        if (file->buried)
            delete_bytes(log->store->disk, log->dir.path, file->id);
    }
    buffer_free(&log->removals);
}
