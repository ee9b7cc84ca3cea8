#include "replication/client/spool/spool_files.h"

#include <utlist.h>

#include "replication/base/disk.h"
#include "replication/client/spool/spool_sender.h"

enum {
    SEGMENT_BYTES = 4 * MIB,

    /* Lines that are still there at the second tick are synced. */
    TICK_MS = 200,

    /* What is delivered is sent again by a successor, until its segment is deleted. So one that is
     * delivered takes no more after a pause, or at some age. */
    IDLE_MS = 1000,
    SEGMENT_AGE_MS = 10000,

    /* Further spools open their segment for each write. */
    DESCRIPTORS_MAX = 16,
};

struct files_job {
    struct job job;
    struct spool *spool; /* NULL once that is closed. */
    struct disk *disk;
    char *directory;
    struct buffer steps;
    uint64_t start; /* The place of the spool's first segment, before any removals. */
    bool syncs_directory;
    bool syncs_parent;
    int rc; /* The first failure. */
};

struct step {
    enum step_kind { REMOVE, SYNC, RENAME } kind;
    struct spool_segment_name name;
    int rc;
};

static struct disk *disk_of(const struct spool *spool)
{
    return spool->client->runtime->options.disk;
}

/* Writing */

static void close_descriptor(struct spool *spool)
{
    if (spool->fd < 0)
        return;
    disk_of(spool)->close(disk_of(spool), spool->fd);
    spool->fd = -1;
    spool->client->spools.descriptor_count--;
}

void spool_files_seal(struct spool *spool)
{
    close_descriptor(spool);
    spool->open = NULL;
}

static int create_segment(const struct spool *spool, const char *path)
{
    struct disk *disk = disk_of(spool);
    int fd = disk->open(disk, path, DISK_CREATE_BULK);
    if (fd != -ENOENT)
        return fd;
    int rc = disk->make_directory(disk, spool->client->spools.directory);
    return rc < 0 ? rc : disk->open(disk, path, DISK_CREATE_BULK);
}

static int open_segment(struct spool *spool)
{
    struct client *client = spool->client;
    bool unsent = !spool_has_outlet(spool);
    if (spool->open &&
        (spool->open->size >= SEGMENT_BYTES || (unsent && !spool->open->name.unsent)))
        spool_files_seal(spool);
    if (spool->fd >= 0)
        return 0;

    struct spool_segment_name name = {spool->partition, client->spools.last_serial + 1,
                                      client->options.mount_id, unsent};
    char *path =
        spool_segment_path(client->spools.directory, spool->open ? &spool->open->name : &name);
    int fd = spool->open ? disk_of(spool)->open(disk_of(spool), path, DISK_WRITE)
                         : create_segment(spool, path);
    free(path);
    if (fd < 0)
        return fd;
    spool->fd = fd;
    client->spools.descriptor_count++;
    if (!spool->open) {
        client->spools.last_serial++;
        client->runtime->host.stored_inodes++;
        spool->open = spool_add_segment(spool, &name);
        spool->open->opened_ms = runtime_now(client->runtime);
    }
    return 0;
}

static void code_end(struct codec *codec, void *object)
{
    struct spool_segment *segment = object;
    codec_u64(codec, &segment->name.serial);
    codec_u64(codec, &segment->size);
}

int spool_files_append(struct spool *spool, const struct spool_record *record, struct slice start)
{
    struct client *client = spool->client;
    struct disk *disk = disk_of(spool);
    struct buffer *bytes = &client->spools.scratch;
    int rc = open_segment(spool);
    if (rc == 0) {
        spool_record_encode(&spool->open->name, spool->open->size, record, start, bytes);
        rc = disk->write_bulk(disk, spool->fd, bytes->data, bytes->size, spool->open->size);
    }
    if (rc == 0) {
        spool_grow(spool, bytes->size);
        ledger_encode(client->options.ledger, SAVED_SPOOL_END, spool->partition, code_end,
                      spool->open);
        client->runtime->host.stored_bytes += bytes->size;
        spool->written_ms = runtime_now(client->runtime);
    } else if (rc == -ENOENT ||
               (spool->fd >= 0 && disk->truncate(disk, spool->fd, spool->open->size) < 0)) {
        spool_files_seal(spool);
    }

    if (client->spools.descriptor_count > DESCRIPTORS_MAX)
        close_descriptor(spool);
    spool_files_review(spool);
    return rc;
}

/* The job */

static int take_step(const struct files_job *job, const struct step *step)
{
    struct disk *disk = job->disk;
    char *path = spool_segment_path(job->directory, &step->name);
    int rc;
    if (step->kind == REMOVE) {
        rc = disk->remove(disk, path);
    } else if (step->kind == RENAME) {
        struct spool_segment_name name = step->name;
        name.unsent = false;
        char *new_path = spool_segment_path(job->directory, &name);
        rc = disk->rename(disk, path, new_path);
        free(new_path);
    } else {
        int fd = disk->open(disk, path, DISK_WRITE);
        rc = fd < 0 ? fd : disk->sync(disk, fd);
        if (fd >= 0)
            disk->close(disk, fd);
    }
    free(path);
    return rc == -ENOENT ? 0 : rc; /* The sender names what is missing. */
}

static void run_job(struct job *base)
{
    struct files_job *job = CONTAINER_OF(base, struct files_job, job);
    struct step *steps = (void *)job->steps.data;
    for (size_t i = 0; i < job->steps.size / sizeof *steps; i++) {
        steps[i].rc = take_step(job, &steps[i]);
        job->rc = job->rc ? job->rc : steps[i].rc;
    }
    int rc = job->syncs_parent ? disk_ensure_directory(job->disk, job->directory) : 0;
    if (rc == 0 && job->syncs_directory)
        rc = job->disk->sync_directory(job->disk, job->directory);
    job->rc = job->rc ? job->rc : rc;
}

/* Both the steps and the segments are in order of serial. */
static void note_steps(struct spool *spool, const struct files_job *job)
{
    const struct step *steps = (void *)job->steps.data;
    struct spool_segment *segment = spool->segments;
    for (size_t i = 0; i < job->steps.size / sizeof *steps; i++) {
        while (segment && steps[i].kind != REMOVE && segment->name.serial < steps[i].name.serial)
            segment = segment->next;
        if (segment && steps[i].kind == RENAME && steps[i].rc == 0)
            segment->name.unsent = false;
    }
}

static void end_job(struct job *base)
{
    struct files_job *job = CONTAINER_OF(base, struct files_job, job);
    struct spool *spool = job->spool;
    if (spool) {
        struct client *client = spool->client;
        spool->files_job = NULL;
        client->spools.job_count--;
        client->runtime->again = true;
        note_steps(spool, job);
        spool->parent_synced |= job->syncs_parent && job->rc == 0;
        if (job->rc < 0)
            spool_report(spool, job->rc, "sync");
        if (client->spools.stopped)
            spool_files_start_job(spool);
        else
            spool_sender_wake(spool, job->rc < 0 ? SPOOL_RETRY_MS : 0);
        spool_files_review(spool);
        spool_wake_blocked_writes(spool);
    }
    buffer_free(&job->steps);
    free(job->directory);
    free(job);
}

static void add_step(struct buffer *steps, enum step_kind kind, const struct spool_segment *segment)
{
    struct step step = {.kind = kind, .name = segment->name};
    buffer_append(steps, &step, sizeof step);
}

static void plan_removals(struct spool *spool, struct buffer *steps)
{
    while (spool->segments && spool->segments != spool->open &&
           spool->segments->start + spool->segments->size <= spool->delivered) {
        struct spool_segment *segment = spool->segments;
        add_step(steps, REMOVE, segment);
        DL_DELETE(spool->segments, segment);
        free(segment);
    }
}

/* Returns whether the directory must be synced afterwards. */
static bool plan_syncs(struct spool *spool, bool syncs, struct buffer *steps)
{
    bool renames = spool_has_outlet(spool) && !spool->client->spools.stopped;
    bool names = false;
    struct spool_segment *segment;
    DL_FOREACH(spool->segments, segment) {
        if (syncs && segment->dirty && segment->start + segment->size > spool->delivered) {
            add_step(steps, SYNC, segment);
            segment->dirty = false;
            names |= spool->new_names;
        }
        if (renames && segment->name.unsent) {
            add_step(steps, RENAME, segment);
            names = true;
            if (segment == spool->open)
                spool_files_seal(spool);
        }
    }
    spool->new_names &= !names;
    return names;
}

static void start_job(struct spool *spool, bool syncs)
{
    struct client *client = spool->client;
    if (spool->files_job)
        return;
    uint64_t start = spool->segments ? spool->segments->start : spool->end;
    struct buffer steps = {0};
    plan_removals(spool, &steps);
    bool removes = steps.size > 0;
    bool syncs_names = plan_syncs(spool, syncs, &steps);
    if (steps.size == 0)
        return;

    struct files_job *job = spool->files_job = memory_resize(NULL, sizeof *job);
    *job = (struct files_job){
        .job = {.run = run_job, .done = end_job},
        .spool = spool,
        .disk = disk_of(spool),
        .directory = memory_string(client->spools.directory),
        .steps = steps,
        .start = start,
        .syncs_directory = syncs_names || removes,
        .syncs_parent = syncs_names && !spool->parent_synced,
    };
    client->spools.job_count++;
    client->runtime->options.workers->submit(client->runtime->options.workers, &job->job);
}

void spool_files_start_job(struct spool *spool)
{
    start_job(spool, true);
}

bool spool_files_delete_before(struct spool *spool, uint64_t place)
{
    if (spool->segments && spool->segments->start < place) {
        if (spool->open && spool->open->start < place)
            spool_files_seal(spool);
        start_job(spool, false);
        return false;
    }
    return !spool->files_job || spool->files_job->start >= place;
}

/* Ticks */

static void tick(struct timer *timer)
{
    struct spool *spool = CONTAINER_OF(timer, struct spool, tick);
    uint64_t now_ms = runtime_now(spool->client->runtime);
    const struct spool_segment *open = spool->open;
    bool idle = now_ms >= spool->written_ms + IDLE_MS;
    if (open && ((idle && spool->delivered == spool->end) ||
                 (spool->delivered > open->start && now_ms >= open->opened_ms + SEGMENT_AGE_MS)))
        spool_files_seal(spool);
    else if (idle)
        close_descriptor(spool);

    start_job(spool, spool->delivered < spool->ticked_end);
    spool->ticked_end = spool->end;
    if (spool->segments || spool->files_job)
        spool_files_review(spool);
    else if (spool_partition_removed(spool))
        spool_free(spool);
}

/* A spool that merely waits for its leader needs no ticks. */
static bool needs_tick(const struct spool *spool)
{
    if (!spool->segments)
        return spool_partition_removed(spool);
    const struct spool_segment *first = spool->segments;
    return spool->fd >= 0 || first->prev->dirty || first->start + first->size <= spool->delivered;
}

void spool_files_review(struct spool *spool)
{
    struct runtime *runtime = spool->client->runtime;
    if (timer_due_ms(&runtime->timers, &spool->tick) == NEVER && needs_tick(spool) &&
        !spool->client->spools.stopped)
        timer_set(&runtime->timers, &spool->tick, runtime_now(runtime) + TICK_MS, tick);
}

void spool_files_close(struct spool *spool)
{
    spool_files_seal(spool);
    if (spool->files_job)
        spool->files_job->spool = NULL;
}
