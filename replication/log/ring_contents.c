#include "replication/log/ring_contents.h"

/* A batch stays encoded until it is wanted. */
struct stored_batch {
    uint64_t base_offset;
    struct slice record;
};

static struct stored_batch *batches_of(const struct ring_log *log)
{
    return (void *)log->batches.data;
}

static struct ring_log *find_log(const struct ring_contents *contents, struct ring_key key)
{
    struct ring_log *log;
    HASH_FIND(hh, contents->logs, &key, sizeof key, log);
    return log;
}

static void void_batches(struct ring_log *log, uint64_t offset)
{
    while (log->batch_count && batches_of(log)[log->batch_count - 1].base_offset >= offset)
        log->batch_count--;
    log->batches.size = log->batch_count * sizeof(struct stored_batch);
}

static void add_record(struct ring_contents *contents, const struct ring_record *record,
                       struct slice bytes)
{
    struct ring_log *log = find_log(contents, record->key);
    if (!log) {
        log = memory_zeroed(sizeof *log);
        log->key = record->key;
        HASH_ADD(hh, contents->logs, key, sizeof log->key, log);
    }

    /* Damage has taken an end, which may have made anything before it void. */
    if (record->end_count != log->end_count) {
        void_batches(log, 0);
        log->has_latest = false;
        log->end_count = record->end_count;
    }

    if (record->kind == RING_END) {
        void_batches(log, record->end.leo);
        log->has_latest = true;
        log->latest = record->end.latest;
        log->end_count++;
    } else {
        struct stored_batch stored = {record->batch.entry.batch.base_offset, bytes};
        buffer_append(&log->batches, &stored, sizeof stored);
        log->batch_count++;
    }
}

int ring_contents_read(const struct ring_file *file, struct ring_contents *contents)
{
    *contents = (struct ring_contents){0};
    int rc = ring_file_scan(file, &contents->scan);
    struct codec codec = codec_decoder(buffer_slice(&contents->scan.records));
    while (rc == 0 && codec.input.size && !codec.failed) {
        struct slice bytes = codec.input;
        struct ring_record record = {0};
        ring_record_code(&codec, &record);
        if (!codec.failed)
            add_record(contents, &record, bytes);
    }
    contents->scan.damaged |= codec.failed;
    return rc;
}

void ring_contents_free(struct ring_contents *contents)
{
    struct ring_log *log = contents->logs;
    HASH_CLEAR(hh, contents->logs);
    while (log) {
        struct ring_log *next = log->hh.next;
        buffer_free(&log->batches);
        free(log);
        log = next;
    }
    buffer_free(&contents->scan.records);
}

const struct ring_log *ring_contents_find(const struct ring_contents *contents, struct ring_key key)
{
    return find_log(contents, key);
}

struct ring_batch ring_log_batch(const struct ring_log *log, size_t index)
{
    assert(index < log->batch_count);
    struct codec codec = codec_decoder(batches_of(log)[index].record);
    struct ring_record record = {0};
    ring_record_code(&codec, &record);
    return record.batch;
}

static int compare_offset(const void *key, const void *item)
{
    uint64_t a = *(const uint64_t *)key, b = ((const struct stored_batch *)item)->base_offset;
    return (a > b) - (a < b);
}

bool ring_log_find(const struct ring_log *log, uint64_t offset, struct ring_batch *batch)
{
    if (!log || log->batch_count == 0)
        return false;
    const struct stored_batch *found =
        bsearch(&offset, batches_of(log), log->batch_count, sizeof *found, compare_offset);
    if (found)
        *batch = ring_log_batch(log, (size_t)(found - batches_of(log)));
    return found != NULL;
}
