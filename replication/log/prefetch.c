#include "replication/log/prefetch.h"

#include "replication/log/state.h"
#include "replication/log/store.h"

struct prefetch {
    struct job job;
    struct log *log;
    struct disk *disk;
    const char *path; /* The log's, which outlives its jobs. */
    struct extent extent;
};

/* Errors are ignored: the read that follows meets them too. */
static void fetch(const struct prefetch *prefetch, struct extent extent)
{
    struct disk *disk = prefetch->disk;
    char *path = disk_file_path(prefetch->path, extent.disk_file);
    int fd = disk->open(disk, path, DISK_READ);
    free(path);
    if (fd < 0)
        return;

    void *bytes = memory_resize(NULL, extent.size);
    disk->read(disk, fd, bytes, extent.size, extent.position, true);
    disk->close(disk, fd);
    free(bytes);
}

static void run_prefetch(struct job *job)
{
    const struct prefetch *prefetch = CONTAINER_OF(job, struct prefetch, job);
    struct extent extent = prefetch->extent;
    fetch(prefetch, extent);
    if (extent.disk_file.kind == DISK_FILE_DATA)
        fetch(prefetch, (struct extent){disk_file_of(DISK_FILE_SUMS, extent.disk_file.number),
                                        extent.position / BLOCK_BYTES * SUM_BYTES,
                                        (extent.size / BLOCK_BYTES + 1) * SUM_BYTES});
}

static void end_prefetch(struct job *job)
{
    struct prefetch *prefetch = CONTAINER_OF(job, struct prefetch, job);
    struct log *log = prefetch->log;
    free(prefetch);
    assert(log->prefetch_count > 0);
    log->prefetch_count--;
    store_end_job(log);
}

int prefetch_start(struct log *log, struct extent cold)
{
    struct prefetch *prefetch = memory_zeroed(sizeof *prefetch);
    *prefetch = (struct prefetch){
        {.run = run_prefetch, .done = end_prefetch}, log, log->store->disk, log->dir.path, cold};
    log->prefetch_count++;
    store_submit(log, &prefetch->job);
    return -EAGAIN;
}

bool log_prefetching(const struct log *log)
{
    return log->prefetch_count > 0;
}
