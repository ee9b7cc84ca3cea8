#include "replication/partition/leader_import.h"

#include "replication/base/checksum.h"
#include "replication/partition/leader.h"
#include "replication/partition/records.h"
#include "replication/wire/fetch_result.h"

/* All imported batches have this producer, and the source's epoch plus one as their sequence. So
 * the log itself says which history it has a copy of, through any crash. */
enum { IMPORT_PRODUCER = 2 };

/* One fetch passes no more offsets than this, which bounds the batches for a gap. */
#define SPAN_MAX ((uint64_t)1 << 44)

static uint64_t sequence_of(int32_t source_epoch)
{
    return (uint64_t)MAX(source_epoch, NO_EPOCH) + 1;
}

static uint64_t last_sequence(const struct leader *leader)
{
    return log_last_sequence(leader->partition->log, IMPORT_PRODUCER);
}

/* Whether the log, if it ends at this point of the source's, may be a copy of that. */
static bool agrees(const struct leader *leader, struct log_point point)
{
    return point.end != leader->progress.leo || !last_sequence(leader) ||
           last_sequence(leader) == sequence_of(point.epoch);
}

static enum error_code store(struct leader *leader, struct batch *batch, struct slice payload)
{
    batch->epoch = leader->epoch;
    batch->producer = IMPORT_PRODUCER;
    return leader_append_store(leader, batch, payload) ? ERROR_NONE : ERROR_RETRY;
}

static enum error_code fill_gap(struct leader *leader, uint64_t gap_file, struct log_point until)
{
    enum error_code error = ERROR_NONE;
    while (!error && leader->progress.leo < until.end) {
        uint64_t count = until.end - leader->progress.leo;
        struct batch batch = {
            .record_count = (uint32_t)MIN(count, UINT32_MAX),
            .file = gap_file,
            .flags = BATCH_MERGED | BATCH_REMOVED,
            .sequence = count <= UINT32_MAX ? sequence_of(until.epoch) : 0,
        };
        error = store(leader, &batch, (struct slice){0});
    }
    return error;
}

static enum error_code check_batch(const struct leader *leader, const struct fetched_batch *given,
                                   struct slice payload)
{
    const struct partition *partition = leader->partition;
    const struct meta_file *file = metadata_file(partition->host->metadata, given->file);
    if (!file || file->partition->id != partition->id)
        return ERROR_NO_FILE;
    bool fits = given->offset >= leader->progress.leo && given->origin &&
                (uint64_t)given->time_ms < BATCH_TIME_MS_MAX &&
                given->record_count == (given->one_record ? 1 : records_count(payload)) &&
                given->position == log_file_end(partition->log, file->id).size;
    return fits ? ERROR_NONE : ERROR_LACKING;
}

static enum error_code take_batch(struct leader *leader, uint64_t gap_file,
                                  const struct fetched_batch *given, struct slice payload)
{
    struct log_point end = {given->epoch, given->offset + given->record_count};
    if (end.end <= leader->progress.leo)
        return agrees(leader, end) ? ERROR_NONE : ERROR_LACKING;

    enum error_code error = check_batch(leader, given, payload);
    if (!error)
        error = fill_gap(leader, gap_file, (struct log_point){NO_EPOCH, given->offset});
    if (error)
        return error;
    struct batch batch = {
        .record_count = given->record_count,
        .time_ms = given->time_ms,
        .file = given->file,
        .length = given->length,
        .checksum = checksum(0, payload.data, payload.size),
        .flags = given->one_record ? BATCH_ONE_RECORD : 0,
        .origin = given->origin,
        .sequence = sequence_of(given->epoch),
    };
    return store(leader, &batch, payload);
}

static enum error_code take_records(struct leader *leader, uint64_t gap_file,
                                    const struct message *message)
{
    struct fetch_result records;
    if (fetch_result_decode(message->payload, &records) < 0)
        return ERROR_LACKING;
    enum error_code error = records.next.end > leader->progress.leo + SPAN_MAX
                                ? ERROR_LACKING
                                : leader_append_admit(leader, true);
    const uint8_t *bytes = records.bytes.data;
    for (size_t i = 0; !error && i < fetch_result_count(&records); i++) {
        const struct fetched_batch *given = fetch_result_at(&records, i);
        error = take_batch(leader, gap_file, given, (struct slice){bytes, given->length});
        bytes += given->length;
    }
    if (!error)
        error = fill_gap(leader, gap_file, records.next);
    fetch_result_free(&records);
    return error;
}

void leader_import_on_message(struct leader *leader, node_id from, const struct message *message)
{
    struct partition *partition = leader->partition;
    const struct request_message *request = &message->request;
    const struct import *import =
        &metadata_partition(partition->host->metadata, partition->id)->import;
    enum error_code error = import_takes_steps(import->state) ? ERROR_NONE : ERROR_DENIED;
    if (!error && message->payload.size && request->position <= leader->progress.leo)
        error = take_records(leader, import->gap_file, message);
    if (error) {
        partition_refuse(partition->host, from, message, error);
        return;
    }

    uint64_t leo = leader->progress.leo;
    struct message reply = {
        .type = MESSAGE_REPLY,
        .reply = {.id = request->id, .offset = leo, .size = last_sequence(leader)},
    };
    leader_append_reply_at(leader, from, MIN(request->point.end, leo), request->durable, &reply);
}
