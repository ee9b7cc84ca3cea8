#include "tests/sim/listener.h"

#include <inttypes.h>
#include <string.h>

#include "replication/node/envelope.h"

#define CHECK(listener, condition, format, ...)                                                    \
    REQUIRE((listener)->machine->world, condition, "a stream of %s on node %u " format,            \
            (listener)->ledger->name, (listener)->machine->id, ##__VA_ARGS__)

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

static const struct meta_file *file_of(const struct listener *listener, const struct record *record)
{
    return metadata_file(listener->ledger->oracle->metadata, record->batch.file);
}

static bool is_owed(const struct listener *listener, const struct record *record)
{
    const struct meta_file *file = file_of(listener, record);
    return file && selection_has(listener->selection, file) &&
           (listener->start.kind != START_TIME || record->batch.time_ms >= listener->start.time_ms);
}

uint64_t listener_goal(const struct listener *listener)
{
    const struct chain *history = &listener->ledger->history;
    for (size_t i = history->count; i > 0; i--) {
        if (is_owed(listener, history->records[i - 1]))
            return batch_end(&history->records[i - 1]->batch);
    }
    return 0;
}

/* A node that has not heard of an unclean election goes on with the history that it had. */
static void check_skip(const struct listener *listener, const struct envelope *envelope)
{
    const struct chain *history = &listener->ledger->history;
    struct log_point place = listener->place;
    uint64_t until = envelope->kind == ENVELOPE_RECORD ? envelope->offset : envelope->next;
    if (place.end == NEVER)
        return;
    CHECK(listener, until >= place.end, "goes back from offset %" PRIu64 " to %" PRIu64, place.end,
          until);
    if (!in_history(history, (struct log_point){envelope->epoch, envelope->next}))
        return;

    CHECK(listener, place.epoch == NO_EPOCH || in_history(history, place),
          "does not say that offset %" PRIu64 " was taken back", place.end - 1);
    for (size_t i = search(history, place.end); i < history->count; i++) {
        uint64_t offset = MAX(history->records[i]->batch.base_offset, place.end);
        if (offset >= until)
            break;
        CHECK(listener, !is_owed(listener, history->records[i]), "leaves out offset %" PRIu64,
              offset);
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

static void check_record(const struct listener *listener, const struct envelope *envelope,
                         const uint8_t *bytes)
{
    const struct record *record = listener->ledger->records;
    while (record && !(record->batch.epoch == envelope->epoch &&
                       envelope->offset - record->batch.base_offset < record->batch.record_count))
        record = record->hh.next;
    CHECK(listener, record && record->committed, "shows offset %" PRIu64 ", which is not committed",
          envelope->offset);
    CHECK(listener, !file_of(listener, record) || is_owed(listener, record),
          "shows offset %" PRIu64 ", which it does not select", envelope->offset);

    struct slice true_bytes = bytes_of(record, envelope->offset);
    CHECK(listener,
          true_bytes.size == envelope->length &&
              memcmp(true_bytes.data, bytes, true_bytes.size) == 0,
          "shows offset %" PRIu64 ", but not as committed", envelope->offset);
}

static void take_envelope(struct listener *listener, const struct envelope *envelope,
                          const uint8_t *bytes)
{
    struct world *world = listener->machine->world;
    if (envelope->kind == ENVELOPE_TAKEN_BACK)
        CHECK(listener, listener->ledger->leadership.unclean_epoch != NO_EPOCH,
              "takes back offset %" PRIu64 " with no election to excuse it", envelope->next);
    else
        check_skip(listener, envelope);
    listener->place = (struct log_point){envelope->epoch, envelope->next};

    if (envelope->kind == ENVELOPE_RECORD) {
        check_record(listener, envelope, bytes);
        world->reached[PATH_STREAM_RECORD]++;
        buffer_append(&listener->text, bytes, envelope->length);
    } else if (envelope->kind == ENVELOPE_CAUGHT_UP) {
        buffer_format(&listener->text, "at %" PRIu64 "\n", envelope->next);
    } else {
        bool expired = envelope->kind == ENVELOPE_EXPIRED;
        world->reached[expired ? PATH_STREAM_EXPIRED : PATH_STREAM_TAKEN_BACK]++;
        buffer_format(&listener->text, "%s %" PRIu64 "-%" PRIu64 "\n",
                      expired ? "expired" : "taken back", envelope->offset, envelope->next);
    }
}

static void take_envelopes(struct listener *listener, struct slice bytes)
{
    struct buffer *input = &listener->input;
    buffer_append(input, bytes.data, bytes.size);
    size_t done = 0;
    while (input->size - done >= ENVELOPE_HEADER_BYTES) {
        struct envelope envelope = {0};
        struct codec codec = codec_decoder((struct slice){input->data + done, input->size - done});
        envelope_code_header(&codec, &envelope);
        CHECK(listener, !codec.failed, "is malformed");
        if (codec.input.size < envelope.length)
            break;
        take_envelope(listener, &envelope, codec.input.data);
        done += ENVELOPE_HEADER_BYTES + envelope.length;
    }
    input->size -= done;
    memmove(input->data, input->data + done, input->size);
}

/* Calls */

static void take_bytes(struct listener *listener, struct slice bytes)
{
    listener->ended = bytes.size == 0;
    CHECK(listener, !listener->ended || (!listener->follow && listener->input.size == 0),
          "ends too soon");
    if (listener->start.framed)
        take_envelopes(listener, bytes);
    else
        buffer_append(&listener->text, bytes.data, bytes.size);
    CHECK(listener, !listener->ended || listener->place.end >= listener->floor,
          "ends at offset %" PRIu64 ", short of what was committed", listener->place.end);
}

static void on_done(struct call *call, int rc)
{
    struct listener *listener = CONTAINER_OF(call, struct listener, call);
    CHECK(listener, listener->busy, "answers a call twice");
    listener->busy = false;
    listener->rc = machine_alive(listener->machine) ? rc : -ENOTCONN;
    listener->problem = call->problem ? *call->problem : (struct problem){.code = listener->rc};
    if (listener->rc == 0 && listener->sought)
        take_bytes(listener, call->bytes);
    listener->sought |= listener->rc == 0;
    buffer_append(&listener->text, "", 1);
    listener->text.size--;

    TRACE(listener->machine->world, listener->machine->id,
          "a stream of %s answers %d, and is at e%d@%" PRIu64 " %s", listener->ledger->name, rc,
          listener->place.epoch, listener->place.end, listener->problem.cause);
    if (listener->on_answer)
        listener->on_answer(listener);
}

static void enter(struct listener *listener)
{
    assert(listener_connected(listener));
    machine_enter(listener->machine);
    machine_wake(listener->machine, random_below(&listener->machine->world->random, 50));
}

static struct call *begin(struct listener *listener)
{
    assert(!listener->busy);
    enter(listener);
    listener->busy = true;
    listener->call = (struct call){.done = on_done};
    return &listener->call;
}

bool listener_connected(const struct listener *listener)
{
    const struct machine *machine = listener->machine;
    return listener->reader && machine_alive(machine) && !machine->paused &&
           machine->start_count == listener->start_count;
}

void listener_connect(struct listener *listener, struct machine *machine, uint32_t partition,
                      uint64_t file, const char *start, bool follow)
{
    struct world *world = machine->world;
    const struct meta_file *meta = metadata_file(node_metadata(machine->node), file);
    assert(!listener->reader && (meta || !file));
    *listener = (struct listener){
        .machine = machine,
        .ledger = oracle_ledger(world->oracle, partition),
        .selection = meta ? selection_of(meta) : (struct selection){0},
        .follow = follow,
        .on_answer = listener->on_answer,
        .start_count = machine->start_count,
    };
    int rc = start_parse(start, &listener->start, &listener->problem);
    assert(rc == 0);
    listener->place = (struct log_point){listener->start.epoch, listener->start.offset};
    if (listener->start.kind == START_END || !listener->start.framed)
        listener->place.end = NEVER;
    listener->floor = world->calm ? listener_goal(listener) : 0;

    TRACE(world, machine->id, "%s %s of file %" PRIu64 " in %s", follow ? "follows" : "streams",
          start, file, listener->ledger->name);
    struct reader_options options = {
        partition, listener->selection, listener->start, follow, "stream", {0}};
    machine_enter(machine);
    listener->rc = reader_open(machine->node, &options, &listener->reader);
    if (listener->rc == 0)
        reader_seek(listener->reader, begin(listener));
}

void listener_read(struct listener *listener, size_t size, bool wait)
{
    reader_read(listener->reader, size, wait, begin(listener));
}

void listener_interrupt(struct listener *listener)
{
    enter(listener);
    node_interrupt(&listener->call);
    CHECK(listener, !listener->busy, "does not end when interrupted");
}

void listener_disconnect(struct listener *listener)
{
    const struct machine *machine = listener->machine;
    if (listener->reader && machine->node && machine->start_count == listener->start_count) {
        machine_enter(listener->machine);
        machine_wake(listener->machine, 1);
        reader_close(listener->reader);
    }
    listener->reader = NULL;
    CHECK(listener, !listener->busy, "is closed without an answer");
    buffer_free(&listener->text);
    buffer_free(&listener->input);
}
