/* log_evict(): dropping a log from the page cache, so that a check of it reads the disk. */
#include <string.h>

#include "replication/log/state.h"
#include "replication/log/store.h"

struct eviction {
    struct job job;
    struct log *log;
    struct disk *disk;
    const char *path; /* The log's, which outlives its jobs. */
};

/* Errors are ignored: the reads that follow meet them too. */
static void run_eviction(struct job *job)
{
    const struct eviction *eviction = CONTAINER_OF(job, struct eviction, job);
    struct disk *disk = eviction->disk;
    struct buffer names = {0};
    disk->list(disk, eviction->path, &names);
    for (size_t at = 0; at < names.size; at += strlen((char *)names.data + at) + 1) {
        char *path = memory_format("%s/%s", eviction->path, (char *)names.data + at);
        disk->evict(disk, path);
        free(path);
    }
    buffer_free(&names);
}

static void end_eviction(struct job *job)
{
    struct eviction *eviction = CONTAINER_OF(job, struct eviction, job);
    struct log *log = eviction->log;
    free(eviction);
    log->prefetch_count--;
    store_end_job(log);
}

void log_evict(struct log *log)
{
    /* An open descriptor would go on reading a file that someone has deleted. */
    log_dir_release(&log->dir);
    log_drop_read_ahead(log);

    struct eviction *eviction = memory_zeroed(sizeof *eviction);
    *eviction = (struct eviction){
        {.run = run_eviction, .done = end_eviction}, log, log->store->disk, log->dir.path};
    log->prefetch_count++;
    store_submit(log, &eviction->job);
}
