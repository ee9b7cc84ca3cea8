#include "replication/log/store.h"

#include <string.h>

#include "replication/log/ring.h"
#include "replication/log/state.h"

enum { SEGMENT_ENTRIES_DEFAULT = 1 << 20, FLUSH_JOBS_DEFAULT = 12 };

/* A log that is being deleted is called this, which no partition can be. */
#define DELETED_NAME ".deleted"

struct log_store *log_store_new(const struct log_store_options *options)
{
    struct log_store *store = memory_zeroed(sizeof *store);
    store->disk = options->disk;
    store->workers = options->workers;
    store->directory = memory_string(options->directory);
    store->lost_directory = memory_string(options->lost_directory);
    store->segment_entries =
        options->segment_entries ? options->segment_entries : SEGMENT_ENTRIES_DEFAULT;
    store->flush_queue = (struct flush_queue){
        .disk = options->disk,
        .workers = options->workers,
        .jobs_max = options->flush_jobs ? options->flush_jobs : FLUSH_JOBS_DEFAULT,
        .group_fd = -1,
    };
    store->descriptors.disk = options->disk;
    store->descriptors.capacity = options->descriptors_max;
    return store;
}

void log_store_limit_descriptors(struct log_store *store, uint32_t descriptors_max)
{
    descriptors_limit(&store->descriptors, descriptors_max);
}

void log_store_step(struct log_store *store)
{
    if (store->ring)
        ring_step(store->ring);

    /* Each can have 1 MiB, which an idle node should not keep. */
    buffer_free(&store->blocks);
    buffer_free(&store->data_windows.large);
}

static void collect_store(struct log_store *store)
{
    if (!store->freed || store->logs)
        return;
    ring_free(store->ring);
    free(store->ring_path);
    data_windows_free(&store->data_windows);
    buffer_free(&store->blocks);
    free(store->lost_directory);
    free(store->directory);
    free(store);
}

void log_store_free(struct log_store *store)
{
    if (!store)
        return;
    store->freed = true;
    collect_store(store);
}

struct found_log {
    const char *name;
    uint32_t id;
};

static int compare_found(const void *left, const void *right)
{
    const struct found_log *a = left, *b = right;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id) : strcmp(a->name, b->name);
}

int log_store_list(struct log_store *store,
                   void (*visit)(void *context, const char *name, uint32_t id), void *context)
{
    struct buffer names = {0}, found = {0};
    int rc = store->disk->list(store->disk, store->directory, &names);
    for (size_t at = 0; rc == 0 && at < names.size;) {
        char *name = (char *)names.data + at;
        at += strlen(name) + 1;
        struct found_log log = {.name = name};
        if (log_dir_parse_name(name, &log.id))
            buffer_append(&found, &log, sizeof log);
    }

    struct found_log *logs = (void *)found.data;
    size_t count = found.size / sizeof *logs;
    if (count)
        qsort(logs, count, sizeof *logs, compare_found);
    for (size_t i = 0; i < count; i++)
        visit(context, logs[i].name, logs[i].id);

    buffer_free(&found);
    buffer_free(&names);
    return rc;
}

static struct log *find_log(const struct log_store *store, uint32_t id)
{
    struct log *log;
    HASH_FIND(hh, store->logs, &id, sizeof id, log);
    return log;
}

struct log *store_add_log(struct log_store *store, const char *name, uint32_t id)
{
    if (find_log(store, id))
        return NULL;

    struct log *log = memory_zeroed(sizeof *log);
    log->store = store;
    log->ring_key = ring_key_of(name, id);
    log->dir = (struct log_dir){.disk = store->disk,
                                .pool = &store->descriptors,
                                .path = log_dir_path(store->directory, name, id),
                                .id = id};
    log->journal = (struct journal){.dir = &log->dir, .window = &store->journal_window};
    HASH_ADD(hh, store->logs, dir.id, sizeof id, log);
    return log;
}

void store_submit(struct log *log, struct job *job)
{
    log->job_count++;
    log->store->workers->submit(log->store->workers, job);
}

void store_submit_flush(struct log *log, struct flush_work *work)
{
    log->job_count++;
    flush_queue_add(&log->store->flush_queue, work);
}

void store_notify(struct log *log)
{
    if (!log->closed && log->observer.on_change)
        log->observer.on_change(log->observer.context);
}

void store_end_job(struct log *log)
{
    assert(log->job_count > 0);

    /* The job still counts, so the observer may close the log. */
    store_notify(log);
    log->job_count--;
    store_collect(log);
}

struct deletion {
    struct job job;
    struct log *log;
    struct disk *disk;
    const char *directory; /* The store's, which outlives its logs. */
    const char *path; /* The log's, which outlives its jobs; NULL to finish an earlier deletion. */
    uint32_t id;
};

/* Errors are ignored: what is left is found at the next start, and removed again. */
static void remove_directory(const struct deletion *deletion, const char *deleted_path)
{
    struct disk *disk = deletion->disk;
    struct buffer names = {0};
    if (disk->list(disk, deleted_path, &names) == 0 &&
        disk->sync_directory(disk, deletion->directory) == 0) {
        for (size_t at = 0; at < names.size; at += strlen((char *)names.data + at) + 1) {
            char *path = memory_format("%s/%s", deleted_path, (char *)names.data + at);
            disk->remove(disk, path);
            free(path);
        }
        disk->remove(disk, deleted_path);
    }
    buffer_free(&names);
}

/* The log loses its name, durably, before any of its files: a node that is given the replica again
 * must not take up one with holes. */
static void run_deletion(struct job *job)
{
    const struct deletion *deletion = CONTAINER_OF(job, struct deletion, job);
    char *deleted_path = log_dir_path(deletion->directory, DELETED_NAME, deletion->id);
    remove_directory(deletion, deleted_path);
    if (deletion->path && deletion->disk->rename(deletion->disk, deletion->path, deleted_path) == 0)
        remove_directory(deletion, deleted_path);
    free(deleted_path);
}

static void end_deletion(struct job *job)
{
    struct deletion *deletion = CONTAINER_OF(job, struct deletion, job);
    struct log *log = deletion->log;
    if (deletion->path && log->store->ring)
        ring_forget(log->store->ring, log->ring_key);
    free(deletion);
    store_end_job(log);
}

static void submit_deletion(struct log *log, const char *path)
{
    const struct log_store *store = log->store;
    struct deletion *deletion = memory_zeroed(sizeof *deletion);
    *deletion = (struct deletion){
        .job = {.run = run_deletion, .done = end_deletion},
        .log = log,
        .disk = store->disk,
        .directory = store->directory,
        .path = path,
        .id = log->dir.id,
    };
    store_submit(log, &deletion->job);
}

void store_collect(struct log *log)
{
    if (!log->closed || log->job_count)
        return;

    struct log_store *store = log->store;
    if (log->delete_pending) {
        log->delete_pending = false;
        submit_deletion(log, log->dir.path);
        return;
    }
    HASH_DEL(store->logs, log);
    free(log->dir.path);
    free(log);
    collect_store(store);
}

/* A closed log holds the id, and so keeps log_open() away, until the deletion has ended. */
static struct log *hold_id(struct log_store *store, const char *name, uint32_t id)
{
    struct log *log = store_add_log(store, name, id);
    if (!log)
        return find_log(store, id);
    log->closed = true;
    return log;
}

void log_store_tidy(struct log_store *store)
{
    struct buffer names = {0};
    store->disk->list(store->disk, store->directory, &names);
    for (size_t at = 0; at < names.size;) {
        char *name = (char *)names.data + at;
        at += strlen(name) + 1;
        uint32_t id;
        if (name[0] == '.' && log_dir_parse_name(name + 1, &id) && strcmp(name, DELETED_NAME) == 0)
            submit_deletion(hold_id(store, DELETED_NAME, id), NULL);
    }
    buffer_free(&names);
}

void log_store_remove(struct log_store *store, const char *name, uint32_t id)
{
    struct log *log = hold_id(store, name, id);

    /* A stray directory may share its id with another name's log, which must not go for it. */
    char *path = log_dir_path(store->directory, name, id);
    if (strcmp(path, log->dir.path) == 0) {
        assert(log->closed);
        log->delete_pending = true;
        store_collect(log);
    }
    free(path);
}
