#include "tests/sim/viewer.h"

#include <inttypes.h>
#include <string.h>

#include "replication/client/streams/envelope.h"

#define CHECK(viewer, condition, format, ...)                                                      \
    REQUIRE((viewer)->machine->world, condition, "a stream of %s on node %u " format,              \
            (viewer)->ledger->name, (viewer)->machine->id, ##__VA_ARGS__)

/* The oracle's side */

/* The index of the history's first batch that ends above `offset`. */
static size_t search(const struct chain *history, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = history->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (batch_end(&history->records[middle]->batch) > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool in_history(const struct chain *history, struct log_point point)
{
    size_t index = search(history, point.end - 1);
    return point.end == 0 ||
           (index < history->count && history->records[index]->batch.epoch == point.epoch);
}

static const struct meta_file *file_of(const struct viewer *viewer, const struct record *record)
{
    return metadata_file(viewer->ledger->oracle->metadata, record->batch.file);
}

static bool is_owed(const struct viewer *viewer, const struct record *record)
{
    const struct meta_file *file = file_of(viewer, record);
    return file && file_filter_has(viewer->ledger->oracle->metadata, viewer->filter, file) &&
           (viewer->start.kind != START_TIME || record->batch.time_ms >= viewer->start.time_ms);
}

uint64_t viewer_goal(const struct viewer *viewer)
{
    const struct chain *history = &viewer->ledger->history;
    for (size_t i = history->count; i > 0; i--) {
        if (is_owed(viewer, history->records[i - 1]))
            return batch_end(&history->records[i - 1]->batch);
    }
    return 0;
}

/* A node that has not heard of an unclean election goes on with the history that it had. */
static void check_skip(const struct viewer *viewer, const struct envelope *envelope)
{
    const struct chain *history = &viewer->ledger->history;
    struct log_point place = viewer->place;
    uint64_t until = envelope->kind == ENVELOPE_RECORD ? envelope->offset : envelope->next;
    if (place.end == NEVER)
        return;
    CHECK(viewer, until >= place.end, "goes back from offset %" PRIu64 " to %" PRIu64, place.end,
          until);
    if (!in_history(history, (struct log_point){envelope->epoch, envelope->next}))
        return;

    CHECK(viewer, place.epoch == NO_EPOCH || in_history(history, place),
          "does not say that offset %" PRIu64 " was taken back", place.end - 1);
    for (size_t i = search(history, place.end); i < history->count; i++) {
        uint64_t offset = MAX(history->records[i]->batch.base_offset, place.end);
        if (offset >= until)
            break;
        CHECK(viewer, !is_owed(viewer, history->records[i]), "leaves out offset %" PRIu64, offset);
    }
}

static struct slice bytes_of(const struct record *record, uint64_t offset)
{
    const uint8_t *first = record->payload.data;
    const uint8_t *end = first + record->payload.size;
    if (record->batch.flags & BATCH_ONE_RECORD)
        return record->payload;
    for (uint64_t at = record->batch.base_offset;; at++) {
        const uint8_t *newline = memchr(first, '\n', (size_t)(end - first));
        const uint8_t *after = newline ? newline + 1 : end;
        if (at == offset)
            return (struct slice){first, (size_t)(after - first)};
        first = after;
    }
}

static void check_record(const struct viewer *viewer, const struct envelope *envelope,
                         const uint8_t *bytes)
{
    const struct record *record = viewer->ledger->records;
    while (record && !(record->batch.epoch == envelope->epoch &&
                       envelope->offset - record->batch.base_offset < record->batch.record_count))
        record = record->hh.next;
    CHECK(viewer, record && record->committed, "shows offset %" PRIu64 ", which is not committed",
          envelope->offset);
    CHECK(viewer, !file_of(viewer, record) || is_owed(viewer, record),
          "shows offset %" PRIu64 ", which it does not select", envelope->offset);

    struct slice true_bytes = bytes_of(record, envelope->offset);
    CHECK(viewer,
          true_bytes.size == envelope->length &&
              memcmp(true_bytes.data, bytes, true_bytes.size) == 0,
          "shows offset %" PRIu64 ", but not as committed", envelope->offset);
}

static void take_envelope(struct viewer *viewer, const struct envelope *envelope,
                          const uint8_t *bytes)
{
    struct world *world = viewer->machine->world;
    if (envelope->kind == ENVELOPE_TAKEN_BACK)
        CHECK(viewer, viewer->ledger->leadership.unclean_epoch != NO_EPOCH,
              "takes back offset %" PRIu64 " with no election to excuse it", envelope->next);
    else
        check_skip(viewer, envelope);
    viewer->place = (struct log_point){envelope->epoch, envelope->next};

    if (envelope->kind == ENVELOPE_RECORD) {
        check_record(viewer, envelope, bytes);
        world->reached[PATH_STREAM_RECORD]++;
        buffer_append(&viewer->text, bytes, envelope->length);
    } else if (envelope->kind == ENVELOPE_CAUGHT_UP) {
        buffer_format(&viewer->text, "at %" PRIu64 "\n", envelope->next);
    } else {
        bool expired = envelope->kind == ENVELOPE_EXPIRED;
        world->reached[expired ? PATH_STREAM_EXPIRED : PATH_STREAM_TAKEN_BACK]++;
        buffer_format(&viewer->text, "%s %" PRIu64 "-%" PRIu64 "\n",
                      expired ? "expired" : "taken back", envelope->offset, envelope->next);
    }
}

static void take_envelopes(struct viewer *viewer, struct slice bytes)
{
    struct buffer *input = &viewer->input;
    buffer_append(input, bytes.data, bytes.size);
    size_t done = 0;
    while (input->size - done >= ENVELOPE_HEADER_BYTES) {
        struct envelope envelope = {0};
        struct codec codec = codec_decoder((struct slice){input->data + done, input->size - done});
        envelope_code_header(&codec, &envelope);
        CHECK(viewer, !codec.failed, "is malformed");
        if (codec.input.size < envelope.length)
            break;
        take_envelope(viewer, &envelope, codec.input.data);
        done += ENVELOPE_HEADER_BYTES + envelope.length;
    }
    input->size -= done;
    memmove(input->data, input->data + done, input->size);
}

/* Calls */

static void take_bytes(struct viewer *viewer, struct slice bytes)
{
    viewer->ended = bytes.size == 0;
    CHECK(viewer, !viewer->ended || (!viewer->follow && viewer->input.size == 0), "ends too soon");
    if (viewer->start.framed)
        take_envelopes(viewer, bytes);
    else
        buffer_append(&viewer->text, bytes.data, bytes.size);
    CHECK(viewer, !viewer->ended || viewer->place.end >= viewer->floor,
          "ends at offset %" PRIu64 ", short of what was committed", viewer->place.end);
}

static void on_done(struct call *call, int rc)
{
    struct viewer *viewer = CONTAINER_OF(call, struct viewer, call);
    CHECK(viewer, viewer->busy, "answers a call twice");
    viewer->busy = false;
    viewer->rc = machine_alive(viewer->machine) ? rc : -ENOTCONN;
    viewer->problem = call->problem ? *call->problem : (struct problem){.code = viewer->rc};
    if (viewer->rc == 0 && viewer->sought)
        take_bytes(viewer, call->bytes);
    viewer->sought |= viewer->rc == 0;
    buffer_append(&viewer->text, "", 1);
    viewer->text.size--;

    TRACE(viewer->machine->world, viewer->machine->id,
          "a stream of %s answers %d, and is at e%d@%" PRIu64 " %s", viewer->ledger->name, rc,
          viewer->place.epoch, viewer->place.end, viewer->problem.cause);
    if (viewer->on_answer)
        viewer->on_answer(viewer);
}

static void enter(struct viewer *viewer)
{
    assert(viewer_connected(viewer));
    machine_enter(viewer->machine);
    machine_wake(viewer->machine, random_below(&viewer->machine->world->random, 50));
}

static struct call *begin(struct viewer *viewer)
{
    assert(!viewer->busy);
    enter(viewer);
    viewer->busy = true;
    viewer->call = (struct call){.done = on_done};
    return &viewer->call;
}

bool viewer_connected(const struct viewer *viewer)
{
    const struct machine *machine = viewer->machine;
    return viewer->reader && machine_alive(machine) && !machine->paused &&
           machine->start_count == viewer->start_count;
}

void viewer_open(struct viewer *viewer, struct machine *machine, uint32_t partition, uint64_t file,
                 const char *start, bool follow)
{
    struct world *world = machine->world;
    const struct meta_file *meta = metadata_file(node_metadata(machine->node), file);
    assert(!viewer->reader && (meta || !file));
    *viewer = (struct viewer){
        .machine = machine,
        .ledger = oracle_ledger(world->oracle, partition),
        .filter = meta ? file_filter_of(meta) : (struct file_filter){0},
        .follow = follow,
        .on_answer = viewer->on_answer,
        .start_count = machine->start_count,
    };
    int rc = start_parse(start, &viewer->start, &viewer->problem);
    assert(rc == 0);
    viewer->place = (struct log_point){viewer->start.epoch, viewer->start.offset};
    if (viewer->start.kind == START_END || !viewer->start.framed)
        viewer->place.end = NEVER;
    viewer->floor = world->calm ? viewer_goal(viewer) : 0;

    TRACE(world, machine->id, "%s %s of file %" PRIu64 " in %s", follow ? "follows" : "streams",
          start, file, viewer->ledger->name);
    struct reader_options options = {partition, viewer->filter, viewer->start,
                                     follow,    "stream",       {0}};
    machine_enter(machine);
    viewer->rc = reader_open(machine->node, &options, &viewer->reader);
    if (viewer->rc == 0)
        reader_seek(viewer->reader, begin(viewer));
}

void viewer_read(struct viewer *viewer, size_t size, bool wait)
{
    reader_read(viewer->reader, size, wait, begin(viewer));
}

void viewer_interrupt(struct viewer *viewer)
{
    enter(viewer);
    node_interrupt(&viewer->call);
    CHECK(viewer, !viewer->busy, "does not end when interrupted");
}

void viewer_close(struct viewer *viewer)
{
    const struct machine *machine = viewer->machine;
    if (viewer->reader && machine->node && machine->start_count == viewer->start_count) {
        machine_enter(viewer->machine);
        machine_wake(viewer->machine, 1);
        reader_close(viewer->reader);
    }
    viewer->reader = NULL;
    CHECK(viewer, !viewer->busy, "is closed without an answer");
    buffer_free(&viewer->text);
    buffer_free(&viewer->input);
}
