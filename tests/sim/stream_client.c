#include "tests/sim/stream_client.h"

#include <inttypes.h>
#include <string.h>

#include "replication/client/state.h"
#include "replication/client/streams/framed_format.h"

#define CHECK(client, condition, format, ...)                                                      \
    REQUIRE((client)->machine->world, condition, "a stream of %s on node %u " format,              \
            (client)->partition->name, (client)->machine->id, ##__VA_ARGS__)

enum { LOST_ANSWER_PERCENT = 5 };

/* The oracle's side */

/* The index of the history's first batch that ends above `offset`. */
static size_t search(const struct batch_list *history, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = history->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (batch_end(&history->items[middle]->batch) > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool in_history(const struct batch_list *history, struct log_point point)
{
    size_t index = search(history, point.end - 1);
    return point.end == 0 ||
           (index < history->count && history->items[index]->batch.epoch == point.epoch);
}

static const struct meta_file *file_of(const struct stream_client *client,
                                       const struct stored_batch *stored)
{
    return metadata_file(client->partition->oracle->metadata, stored->batch.file);
}

static bool is_owed(const struct stream_client *client, const struct stored_batch *stored)
{
    const struct meta_file *file = file_of(client, stored);
    return file && file_filter_has(client->partition->oracle->metadata, client->filter, file) &&
           (client->start.kind != START_TIME || stored->batch.time_ms >= client->start.time_ms);
}

uint64_t stream_client_goal(const struct stream_client *client)
{
    const struct batch_list *history = &client->partition->history;
    for (size_t i = history->count; i > 0; i--) {
        if (is_owed(client, history->items[i - 1]))
            return batch_end(&history->items[i - 1]->batch);
    }
    return 0;
}

/* A node that has not heard of an unclean election goes on with the history that it had. */
static void check_skip(const struct stream_client *client, const struct envelope *envelope)
{
    const struct batch_list *history = &client->partition->history;
    struct log_point place = client->place;
    uint64_t until = envelope->kind == ENVELOPE_RECORD ? envelope->offset : envelope->next;
    if (place.end == NEVER)
        return;
    CHECK(client, until >= place.end, "goes back from offset %" PRIu64 " to %" PRIu64, place.end,
          until);
    if (!in_history(history, (struct log_point){envelope->epoch, envelope->next}))
        return;

    CHECK(client, place.epoch == NO_EPOCH || in_history(history, place),
          "does not say that offset %" PRIu64 " was taken back", place.end - 1);
    for (size_t i = search(history, place.end); i < history->count; i++) {
        uint64_t offset = MAX(history->items[i]->batch.base_offset, place.end);
        if (offset >= until)
            break;
        CHECK(client, !is_owed(client, history->items[i]), "leaves out offset %" PRIu64, offset);
    }
}

static struct slice bytes_of(const struct stored_batch *stored, uint64_t offset)
{
    const uint8_t *first = stored->payload.data;
    const uint8_t *end = first + stored->payload.size;
    if (stored->batch.flags & BATCH_ONE_RECORD)
        return stored->payload;
    for (uint64_t at = stored->batch.base_offset;; at++) {
        const uint8_t *newline = memchr(first, '\n', (size_t)(end - first));
        const uint8_t *after = newline ? newline + 1 : end;
        if (at == offset)
            return (struct slice){first, (size_t)(after - first)};
        first = after;
    }
}

static bool holds_record(const struct stored_batch *stored, const struct envelope *envelope)
{
    return stored->batch.epoch == envelope->epoch &&
           envelope->offset - stored->batch.base_offset < stored->batch.record_count;
}

/* It is in the history, unless an election has taken it back. */
static const struct stored_batch *find_batch(const struct partition_model *partition,
                                             const struct envelope *envelope)
{
    size_t index = search(&partition->history, envelope->offset);
    if (index < partition->history.count && holds_record(partition->history.items[index], envelope))
        return partition->history.items[index];
    const struct stored_batch *stored = partition->batches;
    while (stored && !holds_record(stored, envelope))
        stored = stored->hh.next;
    return stored;
}

static void check_record(const struct stream_client *client, const struct envelope *envelope,
                         const uint8_t *bytes)
{
    const struct stored_batch *stored = find_batch(client->partition, envelope);
    CHECK(client, stored && stored->committed, "shows offset %" PRIu64 ", which is not committed",
          envelope->offset);
    CHECK(client, !file_of(client, stored) || is_owed(client, stored),
          "shows offset %" PRIu64 ", which it does not select", envelope->offset);

    struct slice true_bytes = bytes_of(stored, envelope->offset);
    CHECK(client,
          true_bytes.size == envelope->length &&
              memcmp(true_bytes.data, bytes, true_bytes.size) == 0,
          "shows offset %" PRIu64 ", but not as committed", envelope->offset);
}

static void take_envelope(struct stream_client *client, const struct envelope *envelope,
                          const uint8_t *bytes)
{
    struct world *world = client->machine->world;
    if (envelope->kind == ENVELOPE_TAKEN_BACK)
        CHECK(client, client->partition->leadership.unclean_epoch != NO_EPOCH,
              "takes back offset %" PRIu64 " with no election to excuse it", envelope->next);
    else
        check_skip(client, envelope);
    client->place = (struct log_point){envelope->epoch, envelope->next};

    if (envelope->kind == ENVELOPE_RECORD) {
        check_record(client, envelope, bytes);
        world->reached[PATH_STREAM_RECORD]++;
        buffer_append(&client->text, bytes, envelope->length);
    } else if (envelope->kind == ENVELOPE_CAUGHT_UP) {
        buffer_format(&client->text, "at %" PRIu64 "\n", envelope->next);
    } else {
        bool expired = envelope->kind == ENVELOPE_EXPIRED;
        world->reached[expired ? PATH_STREAM_EXPIRED : PATH_STREAM_TAKEN_BACK]++;
        buffer_format(&client->text, "%s %" PRIu64 "-%" PRIu64 "\n",
                      expired ? "expired" : "taken back", envelope->offset, envelope->next);
    }
}

static void take_envelopes(struct stream_client *client, struct slice bytes)
{
    struct buffer *input = &client->input;
    buffer_append(input, bytes.data, bytes.size);
    size_t done = 0;
    while (input->size - done >= ENVELOPE_HEADER_BYTES) {
        struct envelope envelope = {0};
        struct codec codec = codec_decoder((struct slice){input->data + done, input->size - done});
        envelope_code_header(&codec, &envelope);
        CHECK(client, !codec.failed, "is malformed");
        if (codec.input.size < envelope.length)
            break;
        take_envelope(client, &envelope, codec.input.data);
        done += ENVELOPE_HEADER_BYTES + envelope.length;
    }
    input->size -= done;
    memmove(input->data, input->data + done, input->size);
}

/* Calls */

static void take_bytes(struct stream_client *client, struct slice bytes)
{
    client->ended = bytes.size == 0;
    CHECK(client, !client->ended || (!client->follow && client->input.size == 0), "ends too soon");
    if (client->start.framed)
        take_envelopes(client, bytes);
    else
        buffer_append(&client->text, bytes.data, bytes.size);
    if (client->recovered_epoch != client->partition->recovered_epoch ||
        oracle_in_outage(client->partition))
        client->floor = 0;
    CHECK(client, !client->ended || client->place.end >= client->floor,
          "ends at offset %" PRIu64 ", short of what was committed", client->place.end);
}

static struct reader_options options_of(const struct stream_client *client)
{
    return (struct reader_options){client->partition->id, client->filter, client->start,
                                   client->follow,        "stream",       {0}};
}

static void resume(struct descriptor *descriptor)
{
    struct stream_client *client = CONTAINER_OF(descriptor, struct stream_client, descriptor);
    struct codec codec = codec_decoder(buffer_slice(&client->saved));
    struct reader *reader =
        reader_decode(&codec, node_client(client->machine->node), options_of(client));
    if (!reader) {
        CHECK(client,
              !metadata_partition(node_metadata(client->machine->node), client->partition->id) ||
                  file_filter_gone(node_metadata(client->machine->node), client->filter) ||
                  !node_client(client->machine->node)->runtime->replicas_open,
              "cannot be resumed");
        sim_keeper_let_go(descriptor);
        return;
    }
    client->machine->world->reached[PATH_STREAM_RESUMED]++;
    client->reader = reader;
    client->start_count = client->machine->start_count;
    client->refetched = true;
    client->rc = client->rc == -ENOTCONN ? 0 : client->rc;
}

static void encode(struct stream_client *client)
{
    client->saved.size = 0;
    struct codec codec = codec_encoder(&client->saved);
    reader_encode(&codec, client->reader);
}

/* Returns whether the answer is to be lost on its way, as if the node had crashed just then. */
static bool save(struct stream_client *client, size_t size)
{
    struct machine *machine = client->machine;
    if (!client->sought)
        sim_keeper_hold(machine, &client->descriptor, resume);
    if (!client->descriptor.machine)
        return false;
    encode(client);
    client->unreceived = random_percent(&machine->world->random, LOST_ANSWER_PERCENT) ? size : 0;
    return client->unreceived;
}

static void on_done(struct call *call, int rc)
{
    struct stream_client *client = CONTAINER_OF(call, struct stream_client, call);
    CHECK(client, client->busy, "answers a call twice");
    client->busy = false;
    client->rc = machine_alive(client->machine) ? rc : -ENOTCONN;
    client->problem = call->problem ? *call->problem : (struct problem){.code = client->rc};
    bool lost = client->rc == 0 && save(client, client->sought ? call->bytes.size : 0);
    if (client->rc == 0 && client->sought && !lost)
        take_bytes(client, call->bytes);
    client->sought |= client->rc == 0;
    buffer_append(&client->text, "", 1);
    client->text.size--;

    TRACE(client->machine->world, client->machine->id,
          "a stream of %s answers %d, and is at e%d@%" PRIu64 " %s", client->partition->name, rc,
          client->place.epoch, client->place.end, client->problem.cause);
    if (client->on_answer)
        client->on_answer(client);
}

static void enter(struct stream_client *client)
{
    assert(stream_client_connected(client));
    machine_enter(client->machine);
    machine_wake(client->machine, random_below(&client->machine->world->random, 50));
}

static struct call *begin(struct stream_client *client)
{
    assert(!client->busy);
    enter(client);
    client->busy = true;
    client->call = (struct call){.done = on_done};
    return &client->call;
}

bool stream_client_parked(const struct stream_client *client)
{
    return client->descriptor.machine && !machine_alive(client->machine);
}

bool stream_client_connected(const struct stream_client *client)
{
    const struct machine *machine = client->machine;
    return client->reader && machine_alive(machine) && !machine->paused &&
           machine->start_count == client->start_count;
}

void stream_client_open(struct stream_client *client, struct machine *machine,
                        uint32_t partition_id, uint64_t file, const char *start, bool follow)
{
    struct world *world = machine->world;
    const struct meta_file *meta = metadata_file(node_metadata(machine->node), file);
    assert(!client->reader && (meta || !file));
    *client = (struct stream_client){
        .machine = machine,
        .partition = oracle_partition(world->oracle, partition_id),
        .filter = meta ? file_filter_of(meta) : (struct file_filter){0},
        .follow = follow,
        .on_answer = client->on_answer,
        .start_count = machine->start_count,
        .opened_index = node_metadata(machine->node)->index,
    };
    int rc = start_parse(start, &client->start, &client->problem);
    assert(rc == 0);
    client->place = (struct log_point){client->start.epoch, client->start.offset};
    if (client->start.kind == START_END || !client->start.framed)
        client->place.end = NEVER;
    client->floor = world->calm ? stream_client_goal(client) : 0;
    client->recovered_epoch = client->partition->recovered_epoch;

    TRACE(world, machine->id, "%s %s of file %" PRIu64 " in %s", follow ? "follows" : "streams",
          start, file, client->partition->name);
    struct reader_options options = options_of(client);
    machine_enter(machine);
    client->rc = reader_open(node_client(machine->node), &options, &client->reader);
    if (client->rc == 0)
        reader_seek(client->reader, begin(client));
}

void stream_client_read(struct stream_client *client, size_t size, bool wait)
{
    struct call *call = begin(client);
    if (client->unreceived) {
        CHECK(client, reader_rewind(client->reader, client->unreceived), "cannot repeat a read");
        client->unreceived = 0;
        client->refetched = true;
        encode(client);
    }
    reader_read(client->reader, size, wait, call);
}

void stream_client_interrupt(struct stream_client *client)
{
    enter(client);
    call_interrupt(&client->call);
    CHECK(client, !client->busy, "does not end when interrupted");
}

void stream_client_squeeze(const struct stream_client *client)
{
    struct stream_memory *memory = &node_client(client->machine->node)->stream_memory;
    struct holding other = {.holder = 1};
    stream_memory_update(memory, &other, memory->budget.limit->total);
    stream_memory_update(memory, &other, 0);
}

void stream_client_close(struct stream_client *client)
{
    const struct machine *machine = client->machine;
    if (client->reader && machine->node && machine->start_count == client->start_count) {
        machine_enter(client->machine);
        machine_wake(client->machine, 1);
        reader_close(client->reader);
    }
    client->reader = NULL;
    sim_keeper_let_go(&client->descriptor);
    buffer_free(&client->saved);
    CHECK(client, !client->busy, "is closed without an answer");
    buffer_free(&client->text);
    buffer_free(&client->input);
}
