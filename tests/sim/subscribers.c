#include "tests/sim/subscribers.h"

#include <inttypes.h>
#include <stdio.h>

#include "replication/controller/lineage.h"
#include "replication/node/claims/consumer.h"
#include "replication/node/streams/envelope.h"
#include "replication/node/streams/reader.h"
#include "tests/sim/actor.h"
#include "tests/sim/oracle.h"

enum { SUBSCRIBERS_MAX = 4, FAILURE_PERCENT = 5, REWIND_PERCENT = 3, READ_BYTES = 64 * KIB };

/* A record that has been delivered. An epoch and an offset name it within its partition. */
struct mark {
    struct mark_key {
        uint64_t offset;
        int32_t epoch;
        uint32_t partition;
    } key;
    UT_hash_handle hh;
};

struct subscriber {
    struct actor actor;
    struct subscribers *all;
    uint32_t partition;
    uint64_t lineage;
    char name[32];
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

static bool was_delivered(const struct subscriber *subscriber, int32_t epoch, uint64_t offset)
{
    struct mark_key key = {offset, epoch, subscriber->partition};
    struct mark *mark;
    HASH_FIND(hh, subscriber->all->delivered, &key, sizeof key, mark);
    return mark;
}

static void deliver(struct subscriber *subscriber, const struct envelope *envelope)
{
    subscriber->actor.world->reached[PATH_RECORD_CONSUMED]++;
    if (was_delivered(subscriber, envelope->epoch, envelope->offset))
        return;
    struct mark *mark = memory_zeroed(sizeof *mark);
    mark->key = (struct mark_key){envelope->offset, envelope->epoch, subscriber->partition};
    HASH_ADD(hh, subscriber->all->delivered, key, sizeof mark->key, mark);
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
    size_t count = is_in_history(&ledger->history, caught_up) ? ledger->history.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct batch *batch = &ledger->history.records[i]->batch;
        const struct meta_file *file = metadata_file(oracle->metadata, batch->file);
        if (!file || file->lineage != subscriber->lineage)
            continue;
        for (uint64_t at = batch->base_offset; at < MIN(batch_end(batch), caught_up->next); at++)
            REQUIRE(oracle->world, was_delivered(subscriber, batch->epoch, at),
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
    if (rc < 0)
        return;
    const struct meta_cursor *cursor = consumer_cursor(subscriber->consumer);
    const struct meta_file *file =
        lineage_live(node_metadata(actor->machine->node), subscriber->lineage);
    TRACE(actor->world, actor->machine->id, "cursor %s is taken at e%d@%" PRIu64, subscriber->name,
          cursor->epoch, cursor->offset);
    struct reader_options options = {
        .partition = subscriber->partition,
        .selection = selection_of(file),
        .start = {START_OFFSET, cursor->offset, cursor->epoch, .framed = true},
        .follow = true,
        .path = file->name,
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

static void on_rewound(struct actor *actor, int rc)
{
    (void)actor, (void)rc;
}

/* Actions */

/* The oldest live file, so that consumers meet. */
static void choose_file(struct subscriber *subscriber)
{
    struct node *node = subscriber->actor.machine->node;
    const struct meta_file *file = node_metadata(node)->files;
    while (file && file->rotated)
        file = file->by_id.next;
    if (!file)
        return;
    subscriber->partition = file->partition->id;
    subscriber->lineage = file->lineage;
    snprintf(subscriber->name, sizeof subscriber->name, "c%" PRIu64, file->lineage);
    subscriber->consumer = consumer_open(
        node, &(struct consumer_options){.lineage = file->lineage, .cursor = subscriber->name});
}

static void rewind_cursor(struct subscriber *subscriber)
{
    struct command command = {
        .type = COMMAND_SET_CURSOR, .partition = subscriber->partition, .epoch = NO_EPOCH};
    snprintf(command.name, sizeof command.name, "%s", subscriber->name);
    node_submit(subscriber->actor.machine->node, &command,
                actor_then(&subscriber->actor, on_rewound));
}

static void act(struct actor *actor)
{
    struct subscriber *subscriber = subscriber_of(actor);
    struct random *random = &actor->world->random;
    if (!subscriber->consumer)
        choose_file(subscriber);
    else if (random_percent(random, REWIND_PERCENT))
        rewind_cursor(subscriber);
    else if (!subscriber->reader)
        consumer_take(subscriber->consumer, random_percent(random, 70),
                      actor_then(actor, on_taken));
    else if (!subscriber->sought)
        reader_seek(subscriber->reader, actor_then(actor, on_sought));
    else if (subscriber->move_due)
        consumer_move(subscriber->consumer, subscriber->reached.next, subscriber->reached.epoch,
                      actor_then(actor, on_moved));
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
