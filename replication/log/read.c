/* Reading committed bytes, and fetching cold ones in the background. */
#include "replication/log/internal.h"

struct warming {
    struct job job;
    struct log *log;
    struct disk *disk;
    const char *path; /* The log's, which outlives its jobs. */
    struct extent extent;
};

/* Errors are ignored: the read that follows meets them too. */
static void fetch(const struct warming *warming, struct extent extent)
{
    struct disk *disk = warming->disk;
    char *path = part_path(warming->path, extent.part);
    int fd = disk->open(disk, path, DISK_READ);
    free(path);
    if (fd < 0)
        return;

    void *bytes = memory_resize(NULL, extent.size);
    disk->read(disk, fd, bytes, extent.size, extent.position, true);
    disk->close(disk, fd);
    free(bytes);
}

static void run_warming(struct job *job)
{
    const struct warming *warming = CONTAINER_OF(job, struct warming, job);
    struct extent extent = warming->extent;
    fetch(warming, extent);
    if (extent.part.kind == PART_DATA)
        fetch(warming, (struct extent){part_of(PART_SUMS, extent.part.number),
                                       extent.position / BLOCK_BYTES * SUM_BYTES,
                                       (extent.size / BLOCK_BYTES + 1) * SUM_BYTES});
}

static void end_warming(struct job *job)
{
    struct warming *warming = CONTAINER_OF(job, struct warming, job);
    struct log *log = warming->log;
    free(warming);
    log->warming_count--;
    store_end_job(log);
}

int read_warm(struct log *log, struct extent cold)
{
    struct warming *warming = memory_zeroed(sizeof *warming);
    *warming = (struct warming){
        {.run = run_warming, .done = end_warming}, log, log->store->disk, log->folder.path, cold};
    log->warming_count++;
    store_submit(log, &warming->job);
    return -EAGAIN;
}

bool log_warming(const struct log *log)
{
    return log->warming_count > 0;
}

struct ledger_file *read_file(const struct log *log, uint64_t id)
{
    struct ledger_file *file = ledger_file(&log->ledger, id);
    return file && (!file->removed || file->kept) ? file : NULL;
}

int read_blocks(struct log *log, const struct ledger_file *file, struct span span, bool wait,
                struct damage *damage)
{
    struct extent cold = {0};
    struct span bad;
    int rc =
        data_read_blocks(&log->folder, file, span, &log->store->blocks, &bad, wait ? NULL : &cold);
    if (rc == -EAGAIN)
        return read_warm(log, cold);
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
    const struct ledger_file *known = read_file(log, file);
    if (!known || position >= known->end[VIEW_HW].size || size == 0)
        return 0;

    size = MIN(MIN(size, READ_BYTES_MAX), known->end[VIEW_HW].size - position);
    int rc = read_blocks(log, known, (struct span){position, position + size}, wait, damage);
    if (rc == 0)
        *bytes = (struct slice){log->store->blocks.data + position % BLOCK_BYTES, size};
    return rc;
}
