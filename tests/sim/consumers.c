#include "tests/sim/consumers.h"

#include <inttypes.h>
#include <stdio.h>

#include "replication/client/cursors/consumer.h"
#include "replication/client/streams/framed_format.h"
#include "replication/client/streams/reader.h"
#include "tests/sim/actor.h"
#include "tests/sim/oracle.h"
#include "tests/sim/oracle_cursors.h"

enum {
    CONSUMERS_MAX = 4,
    FAILURE_PERCENT = 5,
    REWIND_PERCENT = 3,
    ROTATE_PERCENT = 4,
    READ_BYTES = 64 * KIB,
};

/* A record that a cursor has delivered, by its epoch and offset. With NO_EPOCH it is an offset that
 * was reported as lost. */
struct mark {
    struct mark_key {
        uint64_t offset;
        int32_t epoch;
        uint32_t cursor;
    } key;
    UT_hash_handle hh;
};

struct sim_consumer {
    struct actor actor;
    struct sim_consumers *all;
    uint32_t partition;
    char file_name[FILE_NAME_BYTES_MAX + 1];
    char name[32];
    uint64_t cursor;
    struct consumer *consumer;
    struct reader *reader; /* NULL unless it has taken the cursor. */
    struct buffer input;
    struct envelope reached;
    bool sought, move_due;
};

struct sim_consumers {
    uint32_t count;
    struct sim_consumer each[CONSUMERS_MAX];
    struct mark *delivered;
};

static struct sim_consumer *consumer_of(struct actor *actor)
{
    return CONTAINER_OF(actor, struct sim_consumer, actor);
}

static bool was_marked(const struct sim_consumer *process, int32_t epoch, uint64_t offset)
{
    struct mark_key key = {offset, epoch, (uint32_t)process->cursor};
    struct mark *mark;
    HASH_FIND(hh, process->all->delivered, &key, sizeof key, mark);
    return mark;
}

static void add_mark(struct sim_consumer *process, int32_t epoch, uint64_t offset)
{
    if (was_marked(process, epoch, offset))
        return;
    struct mark *mark = memory_zeroed(sizeof *mark);
    mark->key = (struct mark_key){offset, epoch, (uint32_t)process->cursor};
    HASH_ADD(hh, process->all->delivered, key, sizeof mark->key, mark);
}

static void deliver(struct sim_consumer *process, const struct envelope *envelope)
{
    const struct oracle *oracle = process->actor.world->oracle;
    const struct stored_batch *stored = oracle_partition(oracle, process->partition)->batches;
    while (stored && !(stored->batch.epoch == envelope->epoch &&
                       envelope->offset - stored->batch.base_offset < stored->batch.record_count))
        stored = stored->hh.next;
    REQUIRE(oracle->world,
            stored && oracle_cursors_has_file(oracle, process->cursor, stored->batch.file, NEVER),
            "cursor %s delivers offset %" PRIu64 ", of a file that never had its name",
            process->name, envelope->offset);
    oracle->world->reached[PATH_RECORD_CONSUMED]++;
    add_mark(process, envelope->epoch, envelope->offset);
}

/* False if it has read a history that an unclean election has since replaced. */
static bool is_in_history(const struct batch_list *history, const struct envelope *envelope)
{
    for (size_t i = 0; i < history->count; i++) {
        const struct batch *batch = &history->items[i]->batch;
        if (batch->base_offset < envelope->next && envelope->next <= batch_end(batch))
            return batch->epoch == envelope->epoch;
    }
    return false;
}

static void check_nothing_skipped(const struct sim_consumer *process,
                                  const struct envelope *caught_up)
{
    const struct oracle *oracle = process->actor.world->oracle;
    const struct partition_model *partition = oracle_partition(oracle, process->partition);
    uint64_t index = node_metadata(process->actor.machine->node)->index;
    size_t count = is_in_history(&partition->history, caught_up) ? partition->history.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct batch *batch = &partition->history.items[i]->batch;
        if (!oracle_cursors_has_file(oracle, process->cursor, batch->file, index))
            continue;

        /* An election that may have lost records is reported as a whole. */
        bool removed = !metadata_file(oracle->metadata, batch->file);
        if (removed && partition->leadership.unclean_epoch != NO_EPOCH)
            continue;
        for (uint64_t at = batch->base_offset; at < MIN(batch_end(batch), caught_up->next); at++)
            REQUIRE(oracle->world,
                    was_marked(process, batch->epoch, at) ||
                        (removed && was_marked(process, NO_EPOCH, at)),
                    "cursor %s has skipped offset %" PRIu64 " of %s", process->name, at,
                    partition->name);
    }
}

/* Answers */

static void close_reader(struct sim_consumer *process)
{
    if (process->reader)
        reader_close(process->reader);
    process->reader = NULL;
    process->sought = process->move_due = false;
    buffer_free(&process->input);
}

static void on_taken(struct actor *actor, int rc)
{
    struct sim_consumer *process = consumer_of(actor);
    if (rc == -ENOENT) { /* Its partition was removed. */
        consumer_close(process->consumer);
        process->consumer = NULL;
    }
    if (rc < 0)
        return;
    const struct meta_cursor *cursor = consumer_cursor(process->consumer);
    process->cursor = cursor->id;
    TRACE(actor->world, actor->machine->id, "cursor %s is taken at e%d@%" PRIu64, process->name,
          cursor->epoch, cursor->offset);
    struct reader_options options = {
        .partition = process->partition,
        .filter = {.cursor = cursor->id},
        .start = {START_OFFSET, cursor->offset, cursor->epoch, .framed = true},
        .follow = true,
        .path = process->file_name,
    };
    if (reader_open(node_client(actor->machine->node), &options, &process->reader) < 0)
        process->reader = NULL;
}

static void on_sought(struct actor *actor, int rc)
{
    consumer_of(actor)->sought = rc == 0;
    if (rc < 0)
        close_reader(consumer_of(actor));
}

static void open_envelopes(struct sim_consumer *process)
{
    struct slice rest = buffer_slice(&process->input);
    struct envelope envelope;
    const uint8_t *bytes;
    int rc;
    while ((rc = envelope_take(&rest, &envelope, &bytes)) == 0) {
        if (envelope.kind == ENVELOPE_RECORD)
            deliver(process, &envelope);
        for (uint64_t at = envelope.offset; envelope.kind == ENVELOPE_EXPIRED && at < envelope.next;
             at++)
            add_mark(process, NO_EPOCH, at);

        /* One that is deposed may have begun at a place that the cursor has since returned from. */
        if (envelope.kind == ENVELOPE_CAUGHT_UP && consumer_current(process->consumer))
            check_nothing_skipped(process, &envelope);
        process->reached = envelope;
        process->move_due = true;
    }
    REQUIRE(process->actor.world, rc == -EAGAIN, "a framed stream is malformed");
    memmove(process->input.data, rest.data, rest.size);
    process->input.size = rest.size;
}

static void on_read(struct actor *actor, int rc)
{
    struct sim_consumer *process = consumer_of(actor);
    if (rc == -EAGAIN || rc == -EINTR)
        return;
    if (rc < 0 || random_percent(&actor->world->random, FAILURE_PERCENT)) {
        close_reader(process);
        return;
    }
    buffer_append(&process->input, actor->call.bytes.data, actor->call.bytes.size);
    open_envelopes(process);
}

static void on_moved(struct actor *actor, int rc)
{
    actor->world->reached[PATH_CONSUMER_DEPOSED] += rc == -ESTALE;
    if (rc == 0)
        consumer_of(actor)->move_due = false;
    else if (rc == -ESTALE)
        close_reader(consumer_of(actor));
}

static void on_submitted(struct actor *actor, int rc)
{
    (void)actor, (void)rc;
}

/* Actions */

static void submit(struct sim_consumer *process, struct command command, const char *name,
                   const char *new_name)
{
    command.partition = process->partition;
    snprintf(command.name, sizeof command.name, "%s", name);
    snprintf(command.new_name, sizeof command.new_name, "%s", new_name);
    client_submit(node_client(process->actor.machine->node), &command,
                  actor_then(&process->actor, on_submitted));
}

/* The oldest cursor, or a new one on the oldest live file, so that consumers meet. */
static void choose_cursor(struct sim_consumer *process)
{
    struct node *node = process->actor.machine->node;
    const struct meta_cursor *cursor = node_metadata(node)->cursors;
    const struct meta_file *file = node_metadata(node)->files;
    while (file && file->rotated)
        file = file->by_id.next;

    if (cursor) {
        process->partition = cursor->partition->id;
        snprintf(process->name, sizeof process->name, "%s", cursor->name);
        snprintf(process->file_name, sizeof process->file_name, "%s", cursor->file_name);
        struct consumer_options options = {.partition = process->partition,
                                           .cursor = cursor->name,
                                           .file_name = cursor->file_name};
        process->consumer = consumer_open(node_client(node), &options);
    } else if (file) {
        process->partition = file->partition->id;
        char name[sizeof process->name];
        snprintf(name, sizeof name, "job%u", process->actor.machine->client);
        submit(process, (struct command){.type = COMMAND_CREATE_CURSOR, .file = file->chain}, name,
               file->name);
    }
}

/* A step of some program's rotation: the name is freed, given to a new file or an old one, or any
 * file is removed. */
static void rotate(struct sim_consumer *process)
{
    struct random *random = &process->actor.world->random;
    const struct meta_partition *meta =
        metadata_partition(node_metadata(process->actor.machine->node), process->partition);
    const struct meta_file *file = meta ? meta->files : NULL;
    while (file && file->by_name.next && random_percent(random, 60))
        file = file->by_name.next;

    const char *name = process->file_name;
    struct command rename = {.type = COMMAND_RENAME_FILE, .replace = true};
    uint64_t choice = file ? random_below(random, 6) : 0;
    if (choice < 2)
        submit(process, (struct command){.type = COMMAND_CREATE_FILE, .attributes.mode = 0644},
               name, "");
    else if (choice < 4)
        submit(process, rename, name, choice == 2 ? "backup.1" : "backup.2");
    else if (choice == 4)
        submit(process, rename, file->name, name);
    else
        submit(process, (struct command){.type = COMMAND_REMOVE_FILE}, file->name, "");
}

static void act(struct actor *actor)
{
    struct sim_consumer *process = consumer_of(actor);
    struct random *random = &actor->world->random;
    if (!process->consumer)
        choose_cursor(process);
    else if (random_percent(random, REWIND_PERCENT))
        submit(process, (struct command){.type = COMMAND_SET_CURSOR, .epoch = NO_EPOCH},
               process->name, "");
    else if (random_percent(random, ROTATE_PERCENT))
        rotate(process);
    else if (!process->reader)
        consumer_take(process->consumer, random_percent(random, 70), actor_then(actor, on_taken));
    else if (!process->sought)
        reader_seek(process->reader, actor_then(actor, on_sought));
    else if (process->move_due)
        consumer_move(process->consumer, process->reached.next, process->reached.epoch,
                      actor_then(actor, on_moved));
    else if (!consumer_current(process->consumer))
        close_reader(process);
    else
        reader_read(process->reader, READ_BYTES, false, actor_then(actor, on_read));
}

static void leave(struct actor *actor, bool gone)
{
    struct sim_consumer *process = consumer_of(actor);
    if (gone)
        process->reader = NULL;
    close_reader(process);
    if (process->consumer && !gone)
        consumer_close(process->consumer);
    process->consumer = NULL;
}

struct sim_consumers *sim_consumers_new(struct world *world)
{
    static const struct role role = {.act = act, .leave = leave};
    struct sim_consumers *consumers = memory_zeroed(sizeof *consumers);
    consumers->count = RANDOM_OF(&world->random, 0, 0, 0, 0, 2, CONSUMERS_MAX);
    for (uint32_t i = 0; i < consumers->count; i++) {
        consumers->each[i].all = consumers;
        actor_start(&consumers->each[i].actor, world, &role);
    }
    return consumers;
}

bool sim_consumers_wind_down(struct sim_consumers *consumers)
{
    bool finished = true;
    for (uint32_t i = 0; i < consumers->count; i++)
        finished &= actor_retire(&consumers->each[i].actor);
    return finished;
}

void sim_consumers_free(struct sim_consumers *consumers)
{
    struct mark *mark = consumers->delivered;
    HASH_CLEAR(hh, consumers->delivered);
    for (struct mark *next; mark; mark = next) {
        next = mark->hh.next;
        free(mark);
    }
    free(consumers);
}
