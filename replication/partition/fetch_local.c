#include "replication/partition/fetch_local.h"

#include "replication/metadata/cursor_files.h"
#include "replication/metadata/file_filter.h"

enum {
    /* A result ends after this many batches, selected or not, or about this many bytes. That
     * bounds a reader's memory, and the time that it takes from the loop. */
    WALK_BATCHES_MAX = 4096,
    FETCH_RESULT_BYTES = 256 * KIB,
};

struct attempt {
    struct partition *partition;
    struct local_fetch *local_fetch;
    struct fetch_result *result;
    struct log_walk walk;
    uint64_t length; /* Of the batches so far. */
    uint64_t kept_from; /* NEVER until it is needed. */
    struct damage damage;
};

/* Returns whether the committed log lacks some of what `point` names, and sets `end` to where the
 * two last agree. A point without an epoch, or with one that has not begun, is taken to agree. */
static bool find_divergence(const struct partition *partition, struct log_point point,
                            uint64_t *end)
{
    const struct log_state *state = log_state(partition->log);
    bool checkable = point.epoch != NO_EPOCH && point.epoch <= partition->leadership.leader_epoch;
    *end = MIN(point.end, state->hw);
    if (!checkable || partition_holds(partition, point))
        return point.end > state->hw;

    struct epoch_entry last =
        epoch_cache_end_of(log_epochs(partition->log), point.epoch, (int64_t)state->leo);
    *end = MIN(*end, (uint64_t)MAX(last.offset, 0));
    return true;
}

static bool has_expired(struct attempt *attempt, uint64_t offset)
{
    const struct partition *partition = attempt->partition;
    if (attempt->kept_from == NEVER)
        attempt->kept_from = file_filter_kept_from(partition->host->metadata, partition->id,
                                                   attempt->local_fetch->fetch.filter);
    return offset < attempt->kept_from;
}

/* Whether the stream has lost records of this removed batch, from `offset` on. Only a cursor keeps
 * a list of its removed files. Any other stream assumes a loss if the batch lies below its oldest
 * file. */
static bool is_lost(struct attempt *attempt, const struct batch *batch, uint64_t offset)
{
    const struct partition *partition = attempt->partition;
    const struct meta_cursor *cursor =
        cursor_table_find(partition->host->metadata, attempt->local_fetch->fetch.filter.cursor);
    if (!cursor)
        return has_expired(attempt, offset);

    uint64_t file = batch->flags & BATCH_MERGED ? 0 : batch->file;
    uint64_t until = cursor_files_lost_until(cursor, file, offset, batch_end(batch));
    if (until)
        attempt->kept_from = MIN(until, log_state(partition->log)->hw);
    return until > 0;
}

/* After a power cut the log may know of files, and of removals, that the metadata has forgotten. To
 * pass such a batch would leave a gap once the metadata has caught up. */
static bool ahead_of_metadata(const struct partition_host *host, const struct batch *batch)
{
    return !host->registered &&
           (batch->file >= host->metadata->next_file_id ||
            (batch->flags & BATCH_REMOVED && metadata_file(host->metadata, batch->file)));
}

/* Adds this batch, in which the walk has reached `offset`, or skips it if it is not selected.
 * Returns false if the result must end before it. */
static bool take_batch(struct attempt *attempt, const struct batch *batch, uint64_t offset)
{
    struct fetch_result *result = attempt->result;
    const struct metadata *metadata = attempt->partition->host->metadata;
    const struct meta_file *file = metadata_file(metadata, batch->file);
    if (!file || batch->flags & BATCH_REMOVED) {
        if (!is_lost(attempt, batch, offset))
            return true;
        if (attempt->length > 0)
            return false;
        result->kind = FETCH_RESULT_EXPIRED;
        attempt->walk.offset = MIN(attempt->walk.offset, attempt->kept_from);
        return true;
    }

    if (file_filter_from(metadata, attempt->local_fetch->fetch.filter, file) >= batch_end(batch))
        return true;
    if (result->kind == FETCH_RESULT_EXPIRED ||
        (attempt->length > 0 && attempt->length + batch->length > FETCH_RESULT_BYTES))
        return false;
    struct fetched_batch fetched = {
        .offset = batch->base_offset,
        .record_count = batch->record_count,
        .epoch = batch->epoch,
        .time_ms = batch->time_ms,
        .file = batch->file,
        .length = batch->length,
        .one_record = batch->flags & BATCH_ONE_RECORD,
        .position = batch->position,
        .origin = batch->origin,
    };
    buffer_append(&result->batches, &fetched, sizeof fetched);
    attempt->length += batch->length;
    return true;
}

/* Lists the selected batches. Returns 0 if the result is full, or else what stopped the walk. */
static int walk_journal(struct attempt *attempt)
{
    struct local_fetch *local_fetch = attempt->local_fetch;
    for (bool wait = local_fetch->prefetched; local_fetch->walked < WALK_BATCHES_MAX;
         wait = false) {
        struct log_walk before = attempt->walk;
        if (attempt->result->kind == FETCH_RESULT_EXPIRED && !has_expired(attempt, before.offset))
            return 0;

        struct batch batch;
        int rc =
            log_walk_next(attempt->partition->log, &attempt->walk, wait, &batch, &attempt->damage);
        if (rc < 0)
            return rc;
        bool ahead = ahead_of_metadata(attempt->partition->host, &batch);
        if (ahead || !take_batch(attempt, &batch, before.offset)) {
            attempt->walk = before;
            return ahead ? -ENODATA : 0;
        }
        local_fetch->walked++;
    }
    return 0;
}

/* Appends `length` bytes from the start of a batch, or as many as lie before some damage. */
static int read_run(struct attempt *attempt, const struct fetched_batch *first, uint64_t length,
                    bool wait)
{
    int failure = 0;
    for (uint64_t at = first->position, end = at + length; at < end;) {
        struct slice bytes;
        int rc = log_read(attempt->partition->log, first->file, at, MIN(end - at, READ_BYTES_MAX),
                          wait, &bytes, &attempt->damage);
        if (rc == -EBADMSG && attempt->damage.position > at && attempt->damage.position < end) {
            end = attempt->damage.position;
            failure = rc;
            continue;
        }
        if (rc < 0)
            return rc;
        assert(bytes.size > 0);
        buffer_append(&attempt->result->bytes, bytes.data, bytes.size);
        at += bytes.size;
    }
    return failure;
}

/* Neighbouring batches of one file are neighbours in it too, and are read together. */
static int read_batches(struct attempt *attempt)
{
    const struct fetch_result *result = attempt->result;
    int rc = 0;
    for (size_t i = 0; i < fetch_result_count(result) && rc == 0;) {
        const struct fetched_batch *first = fetch_result_at(result, i);
        bool wait = attempt->local_fetch->prefetched && i == 0;
        uint64_t length = 0;
        for (; i < fetch_result_count(result) && fetch_result_at(result, i)->file == first->file;
             i++)
            length += fetch_result_at(result, i)->length;
        rc = read_run(attempt, first, length, wait);
    }
    return rc;
}

/* Takes the result, and the walk, back to the last batch that was read whole. */
static void drop_unread(struct attempt *attempt)
{
    struct fetch_result *result = attempt->result;
    size_t count = 0;
    size_t length = 0;
    while (length + fetch_result_at(result, count)->length <= result->bytes.size)
        length += fetch_result_at(result, count++)->length;

    attempt->walk.offset =
        MAX(fetch_result_at(result, count)->offset, attempt->local_fetch->fetch.from.end);
    attempt->local_fetch->walked = 0;
    result->batches.size = count * sizeof(struct fetched_batch);
    result->bytes.size = length;
}

/* Where the records end of a file and, with `chain`, of those before it. */
static uint64_t records_end(const struct log *log, const struct meta_file *file, bool chain)
{
    uint64_t end = 0;
    for (; file && end == 0; file = chain ? file->predecessor : NULL)
        end = log_file_end(log, file->id).offset;
    return end;
}

static bool cursor_past_end(const struct partition *partition, const struct meta_cursor *cursor,
                            uint64_t offset)
{
    for (size_t i = 0; i < cursor_source_count(cursor); i++) {
        const struct cursor_source *source = cursor_source_at(cursor, i);
        const struct meta_file *newest = cursor_source_newest(partition->host->metadata, source);
        if (offset < records_end(partition->log, newest, !source->alone))
            return false;
    }
    return !cursor_files_lost_until(cursor, 0, offset, NEVER);
}

bool fetch_local_past_end(const struct partition *partition, struct file_filter filter,
                          uint64_t offset)
{
    const struct metadata *metadata = partition->host->metadata;
    if (!partition->host->registered)
        return false;
    if (filter.cursor) {
        const struct meta_cursor *cursor = cursor_table_find(metadata, filter.cursor);
        return cursor && cursor_past_end(partition, cursor, offset);
    }
    const struct meta_file *file = file_filter_head(metadata, filter);
    return file && offset >= records_end(partition->log, file, filter.chain) &&
           offset >= file_filter_kept_from(metadata, partition->id, filter);
}

static int collect(struct attempt *attempt)
{
    const struct fetch_request *fetch = &attempt->local_fetch->fetch;
    const struct fetch_result *result = attempt->result;
    if (fetch_local_past_end(attempt->partition, fetch->filter, attempt->walk.offset))
        attempt->walk.offset = log_state(attempt->partition->log)->hw;
    int rc = walk_journal(attempt);
    int reading = fetch->kind == FETCH_WATCH ? 0 : read_batches(attempt);
    if (reading < 0) {
        drop_unread(attempt);
        rc = reading;
    }

    /* Records that were found come before an error, which the next request meets again. */
    if (fetch_result_count(result) > 0 || result->kind == FETCH_RESULT_EXPIRED)
        return 0;
    return rc == -ENODATA && !fetch_request_waits(fetch) ? 0 : rc;
}

static int run(struct attempt *attempt)
{
    const struct fetch_request *fetch = &attempt->local_fetch->fetch;
    struct log *log = attempt->partition->log;
    if (fetch->kind == FETCH_END) {
        attempt->walk.offset = log_state(log)->hw;
        return 0;
    }
    if (fetch->kind == FETCH_TIME)
        return log_walk_seek_time(log, &attempt->walk, fetch->time_ms,
                                  attempt->local_fetch->prefetched, &attempt->damage);
    if (find_divergence(attempt->partition, fetch->from, &attempt->walk.offset)) {
        attempt->result->kind = FETCH_RESULT_TAKEN_BACK;
        return 0;
    }
    return fetch->kind == FETCH_OFFSET ? 0 : collect(attempt);
}

int fetch_local(struct partition *partition, struct local_fetch *local_fetch,
                struct fetch_result *result)
{
    if (local_fetch->prefetched && log_prefetching(partition->log))
        return -EAGAIN;

    struct attempt attempt = {
        .partition = partition,
        .local_fetch = local_fetch,
        .result = result,
        .walk.hint = local_fetch->hint,
        .kept_from = NEVER,
    };
    int rc = run(&attempt);
    struct log_point reached = partition_point(partition, attempt.walk.offset);
    local_fetch->hint = attempt.walk.hint;
    local_fetch->prefetched = rc == -EAGAIN;
    if (rc == 0) {
        result->next = reached;
        result->hw = log_state(partition->log)->hw;
        return 0;
    }

    fetch_result_free(result);
    local_fetch->fetch.from = reached;
    if (rc == -EBADMSG)
        partition->host->on_damage(partition, &attempt.damage);
    return rc;
}
