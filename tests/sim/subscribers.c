#include "tests/sim/subscribers.h"

#include <inttypes.h>
#include <stdio.h>

#include "replication/client/cursors/consumer.h"
#include "replication/client/streams/envelope.h"
#include "replication/client/streams/reader.h"
#include "tests/sim/actor.h"
#include "tests/sim/bearers.h"
#include "tests/sim/oracle.h"

enum {
    SUBSCRIBERS_MAX = 4,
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

struct subscriber {
    struct actor actor;
    struct subscribers *all;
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

struct subscribers {
    uint32_t count;
    struct subscriber each[SUBSCRIBERS_MAX];
    struct mark *delivered;
};

static struct subscriber *subscriber_of(struct actor *actor)
{
    return CONTAINER_OF(actor, struct subscriber, actor);
}

static bool was_marked(const struct subscriber *subscriber, int32_t epoch, uint64_t offset)
{
    struct mark_key key = {offset, epoch, (uint32_t)subscriber->cursor};
    struct mark *mark;
    HASH_FIND(hh, subscriber->all->delivered, &key, sizeof key, mark);
    return mark;
}

static void add_mark(struct subscriber *subscriber, int32_t epoch, uint64_t offset)
{
    if (was_marked(subscriber, epoch, offset))
        return;
    struct mark *mark = memory_zeroed(sizeof *mark);
    mark->key = (struct mark_key){offset, epoch, (uint32_t)subscriber->cursor};
    HASH_ADD(hh, subscriber->all->delivered, key, sizeof mark->key, mark);
}

static void deliver(struct subscriber *subscriber, const struct envelope *envelope)
{
    const struct oracle *oracle = subscriber->actor.world->oracle;
    const struct record *record = oracle_ledger(oracle, subscriber->partition)->records;
    while (record && !(record->batch.epoch == envelope->epoch &&
                       envelope->offset - record->batch.base_offset < record->batch.record_count))
        record = record->hh.next;
    REQUIRE(oracle->world,
            record && bearers_has(oracle, subscriber->cursor, record->batch.file, NEVER),
            "cursor %s delivers offset %" PRIu64 ", of a file that never had its name",
            subscriber->name, envelope->offset);
    oracle->world->reached[PATH_RECORD_CONSUMED]++;
    add_mark(subscriber, envelope->epoch, envelope->offset);
}

/* False if it has read a history that an unclean election has since replaced. */
static bool is_in_history(const struct chain *history, const struct envelope *envelope)
{
    for (size_t i = 0; i < history->count; i++) {
        const struct batch *batch = &history->records[i]->batch;
        if (batch->base_offset < envelope->next && envelope->next <= batch_end(batch))
            return batch->epoch == envelope->epoch;
    }
    return false;
}

static void check_nothing_skipped(const struct subscriber *subscriber,
                                  const struct envelope *caught_up)
{
    const struct oracle *oracle = subscriber->actor.world->oracle;
    const struct ledger *ledger = oracle_ledger(oracle, subscriber->partition);
    uint64_t index = node_metadata(subscriber->actor.machine->node)->index;
    size_t count = is_in_history(&ledger->history, caught_up) ? ledger->history.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct batch *batch = &ledger->history.records[i]->batch;
        if (!bearers_has(oracle, subscriber->cursor, batch->file, index))
            continue;

        /* An election that may have lost records is reported as a whole. */
        bool removed = !metadata_file(oracle->metadata, batch->file);
        if (removed && ledger->leadership.unclean_epoch != NO_EPOCH)
            continue;
        for (uint64_t at = batch->base_offset; at < MIN(batch_end(batch), caught_up->next); at++)
            REQUIRE(oracle->world,
                    was_marked(subscriber, batch->epoch, at) ||
                        (removed && was_marked(subscriber, NO_EPOCH, at)),
                    "cursor %s has skipped offset %" PRIu64 " of %s", subscriber->name, at,
                    ledger->name);
    }
}

/* Answers */

static void close_reader(struct subscriber *subscriber)
{
    if (subscriber->reader)
        reader_close(subscriber->reader);
    subscriber->reader = NULL;
    subscriber->sought = subscriber->move_due = false;
    buffer_free(&subscriber->input);
}

static void on_taken(struct actor *actor, int rc)
{
    struct subscriber *subscriber = subscriber_of(actor);
    if (rc == -ENOENT) { /* Its partition was removed. */
        consumer_close(subscriber->consumer);
        subscriber->consumer = NULL;
    }
    if (rc < 0)
        return;
    const struct meta_cursor *cursor = consumer_cursor(subscriber->consumer);
    subscriber->cursor = cursor->id;
    TRACE(actor->world, actor->machine->id, "cursor %s is taken at e%d@%" PRIu64, subscriber->name,
          cursor->epoch, cursor->offset);
    struct reader_options options = {
        .partition = subscriber->partition,
        .filter = {.cursor = cursor->id},
        .start = {START_OFFSET, cursor->offset, cursor->epoch, .framed = true},
        .follow = true,
        .path = subscriber->file_name,
    };
    if (reader_open(actor->machine->node, &options, &subscriber->reader) < 0)
        subscriber->reader = NULL;
}

static void on_sought(struct actor *actor, int rc)
{
    subscriber_of(actor)->sought = rc == 0;
    if (rc < 0)
        close_reader(subscriber_of(actor));
}

static void open_envelopes(struct subscriber *subscriber)
{
    struct slice rest = buffer_slice(&subscriber->input);
    struct envelope envelope;
    const uint8_t *bytes;
    int rc;
    while ((rc = envelope_take(&rest, &envelope, &bytes)) == 0) {
        if (envelope.kind == ENVELOPE_RECORD)
            deliver(subscriber, &envelope);
        for (uint64_t at = envelope.offset; envelope.kind == ENVELOPE_EXPIRED && at < envelope.next;
             at++)
            add_mark(subscriber, NO_EPOCH, at);

        /* One that is deposed may have begun at a place that the cursor has since returned from. */
        if (envelope.kind == ENVELOPE_CAUGHT_UP && consumer_current(subscriber->consumer))
            check_nothing_skipped(subscriber, &envelope);
        subscriber->reached = envelope;
        subscriber->move_due = true;
    }
    REQUIRE(subscriber->actor.world, rc == -EAGAIN, "a framed stream is malformed");
    memmove(subscriber->input.data, rest.data, rest.size);
    subscriber->input.size = rest.size;
}

static void on_read(struct actor *actor, int rc)
{
    struct subscriber *subscriber = subscriber_of(actor);
    if (rc == -EAGAIN || rc == -EINTR)
        return;
    if (rc < 0 || random_percent(&actor->world->random, FAILURE_PERCENT)) {
        close_reader(subscriber);
        return;
    }
    buffer_append(&subscriber->input, actor->call.bytes.data, actor->call.bytes.size);
    open_envelopes(subscriber);
}

static void on_moved(struct actor *actor, int rc)
{
    actor->world->reached[PATH_CONSUMER_DEPOSED] += rc == -ESTALE;
    if (rc == 0)
        subscriber_of(actor)->move_due = false;
    else if (rc == -ESTALE)
        close_reader(subscriber_of(actor));
}

static void on_submitted(struct actor *actor, int rc)
{
    (void)actor, (void)rc;
}

/* Actions */

static void submit(struct subscriber *subscriber, struct command command, const char *name,
                   const char *new_name)
{
    command.partition = subscriber->partition;
    snprintf(command.name, sizeof command.name, "%s", name);
    snprintf(command.new_name, sizeof command.new_name, "%s", new_name);
    node_submit(subscriber->actor.machine->node, &command,
                actor_then(&subscriber->actor, on_submitted));
}

/* The oldest cursor, or a new one on the oldest live file, so that consumers meet. */
static void choose_cursor(struct subscriber *subscriber)
{
    struct node *node = subscriber->actor.machine->node;
    const struct meta_cursor *cursor = node_metadata(node)->cursors;
    const struct meta_file *file = node_metadata(node)->files;
    while (file && file->rotated)
        file = file->by_id.next;

    if (cursor) {
        subscriber->partition = cursor->partition->id;
        snprintf(subscriber->name, sizeof subscriber->name, "%s", cursor->name);
        snprintf(subscriber->file_name, sizeof subscriber->file_name, "%s", cursor->file_name);
        struct consumer_options options = {.partition = subscriber->partition,
                                           .cursor = cursor->name,
                                           .file_name = cursor->file_name};
        subscriber->consumer = consumer_open(node, &options);
    } else if (file) {
        subscriber->partition = file->partition->id;
        submit(subscriber, (struct command){.type = COMMAND_CREATE_CURSOR, .file = file->chain},
               "job", file->name);
    }
}

/* A step of some program's rotation: the name is freed, given to a new file or an old one, or any
 * file is removed. */
static void rotate(struct subscriber *subscriber)
{
    struct random *random = &subscriber->actor.world->random;
    const struct meta_partition *partition =
        metadata_partition(node_metadata(subscriber->actor.machine->node), subscriber->partition);
    const struct meta_file *file = partition ? partition->files : NULL;
    while (file && file->by_name.next && random_percent(random, 60))
        file = file->by_name.next;

    const char *name = subscriber->file_name;
    struct command rename = {.type = COMMAND_RENAME_FILE, .replace = true};
    uint64_t choice = file ? random_below(random, 6) : 0;
    if (choice < 2)
        submit(subscriber, (struct command){.type = COMMAND_CREATE_FILE, .attributes.mode = 0644},
               name, "");
    else if (choice < 4)
        submit(subscriber, rename, name, choice == 2 ? "backup.1" : "backup.2");
    else if (choice == 4)
        submit(subscriber, rename, file->name, name);
    else
        submit(subscriber, (struct command){.type = COMMAND_REMOVE_FILE}, file->name, "");
}

static void act(struct actor *actor)
{
    struct subscriber *subscriber = subscriber_of(actor);
    struct random *random = &actor->world->random;
    if (!subscriber->consumer)
        choose_cursor(subscriber);
    else if (random_percent(random, REWIND_PERCENT))
        submit(subscriber, (struct command){.type = COMMAND_SET_CURSOR, .epoch = NO_EPOCH},
               subscriber->name, "");
    else if (random_percent(random, ROTATE_PERCENT))
        rotate(subscriber);
    else if (!subscriber->reader)
        consumer_take(subscriber->consumer, random_percent(random, 70),
                      actor_then(actor, on_taken));
    else if (!subscriber->sought)
        reader_seek(subscriber->reader, actor_then(actor, on_sought));
    else if (subscriber->move_due)
        consumer_move(subscriber->consumer, subscriber->reached.next, subscriber->reached.epoch,
                      actor_then(actor, on_moved));
    else if (!consumer_current(subscriber->consumer))
        close_reader(subscriber);
    else
        reader_read(subscriber->reader, READ_BYTES, false, actor_then(actor, on_read));
}

static void leave(struct actor *actor, bool gone)
{
    struct subscriber *subscriber = subscriber_of(actor);
    if (gone)
        subscriber->reader = NULL;
    close_reader(subscriber);
    if (subscriber->consumer && !gone)
        consumer_close(subscriber->consumer);
    subscriber->consumer = NULL;
}

struct subscribers *subscribers_new(struct world *world)
{
    static const struct role role = {act, leave};
    struct subscribers *subscribers = memory_zeroed(sizeof *subscribers);
    subscribers->count = RANDOM_OF(&world->random, 0, 0, 0, 0, 2, SUBSCRIBERS_MAX);
    for (uint32_t i = 0; i < subscribers->count; i++) {
        subscribers->each[i].all = subscribers;
        actor_start(&subscribers->each[i].actor, world, &role);
    }
    return subscribers;
}

bool subscribers_wind_down(struct subscribers *subscribers)
{
    bool finished = true;
    for (uint32_t i = 0; i < subscribers->count; i++)
        finished &= actor_retire(&subscribers->each[i].actor);
    return finished;
}

void subscribers_free(struct subscribers *subscribers)
{
    struct mark *mark = subscribers->delivered;
    HASH_CLEAR(hh, subscribers->delivered);
    for (struct mark *next; mark; mark = next) {
        next = mark->hh.next;
        free(mark);
    }
    free(subscribers);
}
