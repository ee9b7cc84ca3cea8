#include <utlist.h>

#include "replication/node/internal.h"
#include "replication/partition/appender.h"

enum {
    /* The queue is served this often at most, so a file's appends are told together. */
    LOOK_INTERVAL_MS = 20,

    /* These keep one look short. */
    LOOK_PARTITIONS_MAX = 32,
    WALK_BATCHES_MAX = 4096,
};

struct grown_file {
    uint64_t id;
    UT_hash_handle hh;
};

struct answer {
    uint64_t files[GROWN_FILES_MAX];
    size_t count;
};

static void add_file(struct growth *growth, uint64_t id)
{
    struct grown_file *file;
    HASH_FIND(hh, growth->files, &id, sizeof id, file);
    if (file)
        return;
    file = memory_zeroed(sizeof *file);
    file->id = id;
    HASH_ADD(hh, growth->files, id, sizeof file->id, file);
}

static void drop_file(struct growth *growth, struct grown_file *file)
{
    HASH_DELETE(hh, growth->files, file);
    free(file);
}

static void enqueue(struct local *local)
{
    if (!local->growth.queued)
        DL_APPEND2(local->node->growths.queue, local, growth.prev, growth.next);
    local->growth.queued = true;
}

static void dequeue(struct local *local)
{
    if (local->growth.queued)
        DL_DELETE2(local->node->growths.queue, local, growth.prev, growth.next);
    local->growth.queued = false;
}

void node_track_growth(struct node *node, uint32_t partition)
{
    struct local *local = local_find(node, partition);
    if (!local || local->growth.tracked)
        return;
    const struct log *log = local->partition.log;
    local->growth.tracked = true;
    local->growth.walk.offset = log ? log_state(log)->hw : UINT64_MAX;
}

void growth_notice(struct local *local)
{
    struct growth *growth = &local->growth;
    if (!growth->tracked)
        return;
    const struct log *log = local->partition.log;
    uint64_t hw = log ? log_state(log)->hw : growth->walk.offset;
    growth->walk.offset = MIN(growth->walk.offset, hw);
    if (growth->walk.offset < hw || growth->files)
        enqueue(local);
}

void growth_forget(struct local *local)
{
    dequeue(local);
    while (local->growth.files)
        drop_file(&local->growth, local->growth.files);
}

/* Whether a write() on this node returned only once the batch could be read. */
static bool seen_by_writer(const struct partition *partition, const struct batch *batch)
{
    return batch->producer == partition->host->self &&
           partition_setting(partition, SETTING_ACKS) == ACKS_ALL;
}

/* Returns whether it stopped only to keep the look short. */
static bool walk(struct local *local)
{
    struct growth *growth = &local->growth;
    struct log *log = local->partition.log;
    for (uint32_t count = 0; count < WALK_BATCHES_MAX; count++) {
        struct batch batch;
        struct damage damage;
        int rc =
            log_walk_next(log, &growth->walk, growth->warmed && !log_warming(log), &batch, &damage);
        growth->warmed = rc == -EAGAIN;
        if (rc < 0 && rc != -EAGAIN)
            growth->walk.offset = log_state(log)->hw; /* Damage is for readers to meet. */
        if (rc < 0)
            return false;
        if (!(batch.flags & BATCH_REMOVED) && !seen_by_writer(&local->partition, &batch))
            add_file(growth, batch.file);
    }
    return true;
}

static bool writer_waits(const struct local *local, uint64_t file)
{
    const struct handle *handle;
    DL_FOREACH(local->handles, handle) {
        if (handle->file == file && handle->appender && handle->appender->waits)
            return true;
    }
    return false;
}

/* A file for which a writer waits is kept, until a later step of its partition queues it again. */
static void take_files(struct local *local, struct answer *answer)
{
    struct grown_file *file;
    struct grown_file *next;
    HASH_ITER(hh, local->growth.files, file, next) {
        if (answer->count == GROWN_FILES_MAX) {
            enqueue(local);
            return;
        }
        if (writer_waits(local, file->id))
            continue;
        if (metadata_file(local->node->metadata, file->id))
            answer->files[answer->count++] = file->id;
        drop_file(&local->growth, file);
    }
}

static void look(struct growths *growths, struct answer *answer)
{
    /* What is queued again waits for the next look. */
    const struct local *last = growths->queue->growth.prev;
    for (int count = 0; count < LOOK_PARTITIONS_MAX && answer->count < GROWN_FILES_MAX; count++) {
        struct local *local = growths->queue;
        dequeue(local);
        if (local->partition.log && walk(local))
            enqueue(local);
        take_files(local, answer);
        if (local == last)
            return;
    }
}

void node_await_growth(struct node *node, struct call *call)
{
    assert(!node->growths.call);
    node->growths.call = call;
    node->again = true;
}

static struct call *take_call(struct growths *growths)
{
    struct call *call = growths->call;
    growths->call = NULL;
    return call;
}

uint64_t growths_step(struct node *node)
{
    struct growths *growths = &node->growths;
    if (growths->call && node->closing)
        call_finish(take_call(growths), -ENOTCONN);
    if (!growths->call || !growths->queue)
        return NEVER;
    uint64_t now_ms = node_now(node);
    if (now_ms < growths->due_ms)
        return growths->due_ms;

    struct answer answer = {0};
    growths->due_ms = now_ms + LOOK_INTERVAL_MS;
    look(growths, &answer);
    if (answer.count) {
        struct call *call = take_call(growths);
        call->bytes = (struct slice){(uint8_t *)answer.files, answer.count * sizeof *answer.files};
        call_finish(call, 0);
    }
    return growths->call && growths->queue ? growths->due_ms : NEVER;
}
