/* Reading committed bytes, and fetching cold ones in the background. */
#include "replication/log/internal.h"

struct prefetching {
    struct job job;
    struct log *log;
    struct disk *disk;
    const char *path; /* The log's, which outlives its jobs. */
    struct extent extent;
};

/* Errors are ignored: the read that follows meets them too. */
static void fetch(const struct prefetching *prefetching, struct extent extent)
{
    struct disk *disk = prefetching->disk;
    char *path = part_path(prefetching->path, extent.part);
    int fd = disk->open(disk, path, DISK_READ);
    free(path);
    if (fd < 0)
        return;

    void *bytes = memory_resize(NULL, extent.size);
    disk->read(disk, fd, bytes, extent.size, extent.position, true);
    disk->close(disk, fd);
    free(bytes);
}

static void run_prefetching(struct job *job)
{
    const struct prefetching *prefetching = CONTAINER_OF(job, struct prefetching, job);
    struct extent extent = prefetching->extent;
    fetch(prefetching, extent);
    if (extent.part.kind == PART_DATA)
        fetch(prefetching, (struct extent){part_of(PART_SUMS, extent.part.number),
                                           extent.position / BLOCK_BYTES * SUM_BYTES,
                                           (extent.size / BLOCK_BYTES + 1) * SUM_BYTES});
}

static void end_prefetching(struct job *job)
{
    struct prefetching *prefetching = CONTAINER_OF(job, struct prefetching, job);
    struct log *log = prefetching->log;
    free(prefetching);
    log->prefetching_count--;
    store_end_job(log);
}

int read_cached(struct log *log, struct extent cold)
{
    struct prefetching *prefetching = memory_zeroed(sizeof *prefetching);
    *prefetching = (struct prefetching){{.run = run_prefetching, .done = end_prefetching},
                                        log,
                                        log->store->disk,
                                        log->dir.path,
                                        cold};
    log->prefetching_count++;
    store_submit(log, &prefetching->job);
    return -EAGAIN;
}

bool log_prefetching(const struct log *log)
{
    return log->prefetching_count > 0;
}

struct log_summary_file *read_file(const struct log *log, uint64_t id)
{
    struct log_summary_file *file = log_summary_file(&log->summary, id);
    return file && (!file->removed || file->kept) ? file : NULL;
}

int read_blocks(struct log *log, const struct log_summary_file *file, struct span span, bool wait,
                struct damage *damage)
{
    struct extent cold = {0};
    struct span bad;
    int rc =
        data_read_blocks(&log->dir, file, span, &log->store->blocks, &bad, wait ? NULL : &cold);
    if (rc == -EAGAIN)
        return read_cached(log, cold);
    if (rc < 0)
        *damage = (struct damage){.kind = DAMAGE_BLOCK,
                                  .file = file->id,
                                  .position = bad.start,
                                  .length = (uint32_t)MIN(bad.end - bad.start, READ_BYTES_MAX)};
    return rc;
}

int log_read(struct log *log, uint64_t file, uint64_t position, size_t size, bool wait,
             struct slice *bytes, struct damage *damage)
{
    *bytes = (struct slice){0};
    const struct log_summary_file *known = read_file(log, file);
    if (!known || position >= known->end[VIEW_HW].size || size == 0)
        return 0;

    size = MIN(MIN(size, READ_BYTES_MAX), known->end[VIEW_HW].size - position);
    int rc = read_blocks(log, known, (struct span){position, position + size}, wait, damage);
    if (rc == 0)
        *bytes = (struct slice){log->store->blocks.data + position % BLOCK_BYTES, size};
    return rc;
}
