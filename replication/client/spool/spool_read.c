#include "replication/client/spool/spool_read.h"

#include <string.h>

#include "replication/base/disk.h"

enum {
    BLOCK_BYTES = 4 * KIB,

    /* Read errors may pass, as when a path to the disk fails over. Skipping loses lines for good.
     */
    UNREADABLE_MS_MAX = 60000,
};

struct spool_read {
    struct job job;
    struct spool *spool; /* NULL once that is closed. */
    void (*done)(struct spool *spool);
    bool finished;

    struct disk *disk;
    char *path;
    uint64_t offset;
    struct buffer bytes;
    int rc;
    bool unreadable; /* Some of `bytes` are zeros because of an error. */
};

/* A bad sector costs only its block. It gets a second try, since skipping it loses lines. */
static void read_blocks(struct spool_read *read, int fd)
{
    for (size_t at = 0, size; at < read->bytes.size; at += size) {
        size = MIN(BLOCK_BYTES - (read->offset + at) % BLOCK_BYTES, read->bytes.size - at);
        uint8_t *block = read->bytes.data + at;
        ssize_t count = read->disk->read(read->disk, fd, block, size, read->offset + at, true);
        if (count < 0)
            count = read->disk->read(read->disk, fd, block, size, read->offset + at, true);
        read->unreadable |= count < 0;
        size_t good = (size_t)MAX(count, 0);
        memset(block + good, 0, size - good);
    }
}

static void run_read(struct job *job)
{
    struct spool_read *read = CONTAINER_OF(job, struct spool_read, job);
    struct disk *disk = read->disk;
    int fd = disk->open(disk, read->path, DISK_READ);
    if (fd < 0) {
        memset(read->bytes.data, 0, read->bytes.size);
        read->rc = fd == -ENOENT ? 0 : fd;
        return;
    }
    if (disk->read(disk, fd, read->bytes.data, read->bytes.size, read->offset, true) !=
        (ssize_t)read->bytes.size)
        read_blocks(read, fd);
    disk->close(disk, fd);
}

static void free_read(struct spool_read *read)
{
    buffer_free(&read->bytes);
    free(read->path);
    free(read);
}

static void end_read(struct job *job)
{
    struct spool_read *read = CONTAINER_OF(job, struct spool_read, job);
    read->finished = true;
    if (read->spool)
        read->done(read->spool);
    else
        free_read(read);
}

/* Notes how the read went, and returns whether it should be made again later. */
static bool deserves_retry(struct spool *spool, const struct spool_read *read)
{
    uint64_t now_ms = runtime_now(spool->client->runtime);
    if (read->unreadable && !spool->skip_from_ms)
        spool->skip_from_ms = now_ms + UNREADABLE_MS_MAX;
    if (!read->unreadable || now_ms >= spool->skip_from_ms)
        spool->skip_from_ms = 0;
    return spool->skip_from_ms != 0;
}

static int take_finished(struct spool *spool, struct slice *bytes)
{
    struct spool_read *read = spool->read;
    struct buffer *scratch = &spool->client->spools.scratch;
    struct buffer old = *scratch;
    int rc = deserves_retry(spool, read) ? -EIO : read->rc;
    *scratch = read->bytes;
    *bytes = buffer_slice(scratch);
    read->bytes = old;
    spool->read = NULL;
    free_read(read);
    return rc;
}

static bool read_from_memory(struct spool *spool, const struct spool_segment *segment,
                             const char *path, size_t size)
{
    struct disk *disk = spool->client->runtime->options.disk;
    struct buffer *scratch = &spool->client->spools.scratch;
    bool is_open = segment == spool->open && spool->fd >= 0;
    int fd = is_open ? spool->fd : disk->open(disk, path, DISK_READ);
    if (fd < 0)
        return false;
    scratch->size = 0;
    ssize_t count = disk->read(disk, fd, buffer_extend(scratch, size), size,
                               spool->loaded - segment->start, false);
    if (!is_open)
        disk->close(disk, fd);
    return count == (ssize_t)size;
}

int spool_read(struct spool *spool, const struct spool_segment *segment, size_t size,
               void (*done)(struct spool *spool), struct slice *bytes)
{
    if (spool->read)
        return spool->read->finished ? take_finished(spool, bytes) : -EINPROGRESS;

    struct client *client = spool->client;
    char *path = spool_segment_path(client->spools.directory, &segment->name);
    if (read_from_memory(spool, segment, path, size)) {
        free(path);
        spool->skip_from_ms = 0;
        *bytes = buffer_slice(&client->spools.scratch);
        return 0;
    }

    struct spool_read *read = spool->read = memory_resize(NULL, sizeof *read);
    *read = (struct spool_read){
        .job = {.run = run_read, .done = end_read},
        .spool = spool,
        .done = done,
        .disk = client->runtime->options.disk,
        .path = path,
        .offset = spool->loaded - segment->start,
    };
    buffer_extend(&read->bytes, size);
    client->runtime->options.workers->submit(client->runtime->options.workers, &read->job);
    return -EINPROGRESS;
}

void spool_read_close(struct spool *spool)
{
    if (spool->read && spool->read->finished)
        free_read(spool->read);
    else if (spool->read)
        spool->read->spool = NULL;
    spool->read = NULL;
}
