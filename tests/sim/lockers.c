#include "tests/sim/lockers.h"

#include <inttypes.h>

#include "replication/client/locks/locks.h"
#include "tests/sim/actor.h"
#include "tests/sim/lines.h"
#include "tests/sim/oracle_metadata.h"

enum { LOCKERS_MAX = 6, WRITE_PERCENT = 60 };

/* What is locked while there is no file. It is far from the id of any cursor. */
#define SPARE_SUBJECT UINT64_C(1000000)

/* How a locker holds a lock. */
struct hold {
    uint64_t subject;
    bool records;
    node_id node;
    enum lock_mode mode; /* As it was told. */
    uint64_t index; /* Of its node's metadata when it was granted. */
    uint64_t fencing_token; /* Its node's, at that time. */
    uint64_t serial; /* Counts all grants, to order those of one index. */
};

struct locked_line {
    uint32_t fragment;
    struct hold hold;
};

struct locker {
    struct actor actor;
    struct lockers *all;
    struct lock *lock;
    uint64_t lock_id;
    struct handle *handle; /* NULL without a file. */
    uint64_t file;
    struct hold hold;
    enum lock_mode wanted;
    uint64_t asked_index; /* The oracle's, when it last asked for more. */
};

struct lockers {
    struct world *world;
    uint32_t count;
    struct locker each[LOCKERS_MAX];
    uint64_t grant_count;
    struct buffer lines; /* struct locked_line */
};

/* Within a node, the ranges of record locks are the mount's business. */
static bool conflict(const struct hold *a, const struct hold *b)
{
    return a->subject == b->subject && a->records == b->records && a->serial != b->serial &&
           (a->mode == LOCK_EXCLUSIVE || b->mode == LOCK_EXCLUSIVE) &&
           !(a->records && a->node == b->node);
}

static bool precedes(const struct hold *a, const struct hold *b)
{
    return a->index != b->index ? a->index < b->index : a->serial < b->serial;
}

static void check_order(const struct lockers *lockers)
{
    const struct oracle *oracle = lockers->world->oracle;
    const struct locked_line *lines = (const void *)lockers->lines.data;
    size_t count = lockers->lines.size / sizeof *lines;
    for (size_t i = 0; i < count; i++) {
        const struct stored_batch *earlier = lines_fragment(oracle, lines[i].fragment)->stored;
        for (size_t j = 0; earlier && j < count; j++) {
            const struct stored_batch *later = lines_fragment(oracle, lines[j].fragment)->stored;
            REQUIRE(lockers->world,
                    !later || !conflict(&lines[i].hold, &lines[j].hold) ||
                        !precedes(&lines[i].hold, &lines[j].hold) ||
                        earlier->batch.base_offset < later->batch.base_offset,
                    "#%u lands after #%u, which a later holder of its lock wrote",
                    lines[i].fragment, lines[j].fragment);
        }
    }
}

static bool rightly_holds(const struct locker *locker)
{
    const struct actor *actor = &locker->actor;
    return locker->hold.mode != LOCK_NONE && (actor_attached(actor) || actor->descriptor.machine) &&
           oracle_metadata_keeps_locks(actor->world->oracle, actor->machine->id,
                                       locker->asked_index);
}

static void check_exclusion(const struct locker *locker)
{
    for (uint32_t i = 0; i < locker->all->count && rightly_holds(locker); i++) {
        const struct locker *other = &locker->all->each[i];
        REQUIRE(locker->actor.world,
                !rightly_holds(other) || !conflict(&locker->hold, &other->hold),
                "lock %" PRIu64 " is given on node %u while it is held on node %u",
                locker->hold.subject, locker->actor.machine->id, other->actor.machine->id);
    }
}

static void on_answer(struct actor *actor, int rc)
{
    struct locker *locker = CONTAINER_OF(actor, struct locker, actor);
    TRACE(actor->world, actor->machine->id, "locker %td gets %d", locker - locker->all->each, rc);
    actor->world->reached[PATH_LOCK_REFUSED] += rc == -EWOULDBLOCK;
    actor->world->reached[PATH_LOCK_INTERRUPTED] += rc == -EINTR;
    ledger_commit(actor->machine->keeper.ledger); /* As before any reply to the kernel. */
    if (rc < 0 || locker->wanted == LOCK_NONE)
        return;

    /* A downgrade during which the node hears of its fencing takes the lock anew. */
    const struct metadata *metadata = node_metadata(actor->machine->node);
    const struct meta_node *self = metadata->nodes[client_self(node_client(actor->machine->node))];
    uint64_t fencing_token = self ? self->fencing_token : 0;
    if (locker->wanted <= locker->hold.mode && fencing_token == locker->hold.fencing_token)
        return;
    actor->world->reached[PATH_LOCK_GRANTED]++;
    locker->hold.mode = locker->wanted;
    locker->hold.index = metadata->index;
    locker->hold.fencing_token = fencing_token;
    locker->hold.serial = ++locker->all->grant_count;
    check_exclusion(locker);
}

static void open_lock(struct locker *locker)
{
    locker->lock = (locker->hold.records ? lock_open_records : lock_open)(
        node_client(locker->actor.machine->node), locker->hold.subject);
    lock_set_id(locker->lock, locker->lock_id);
}

/* The lock may be stronger than it was told, if a call was under way. act() sees to a weaker. */
static void resume(struct actor *actor)
{
    struct locker *locker = CONTAINER_OF(actor, struct locker, actor);
    open_lock(locker);
    if (lock_held(locker->lock) > locker->hold.mode)
        lock_release(locker->lock, locker->hold.mode, NULL);
    actor->world->reached[PATH_LOCK_RESUMED] += lock_held(locker->lock) != LOCK_NONE;
    if (handle_open(node_client(actor->machine->node), locker->file, &locker->handle) < 0)
        locker->handle = NULL;
}

/* It takes the oldest live file, so that lockers meet. */
static void open_file(struct locker *locker)
{
    struct machine *machine = locker->actor.machine;
    const struct meta_file *file = node_metadata(machine->node)->files;
    while (file && file->rotated)
        file = file->by_id.next;
    if (file && handle_open(node_client(machine->node), file->id, &locker->handle) == 0)
        locker->file = file->id;

    locker->hold = (struct hold){
        .subject = file ? file->chain : SPARE_SUBJECT,
        .records = random_percent(&machine->world->random, 50),
        .node = machine->id,
    };
    locker->lock_id = ++machine->world->last_unique;
    open_lock(locker);
    actor_outlive_node(&locker->actor);
}

static void on_written(struct actor *actor, int rc)
{
    TRACE(actor->world, actor->machine->id, "a locker's write ends with %d", rc);
}

static void write_line(struct locker *locker)
{
    struct actor *actor = &locker->actor;
    struct fragment fragment = {
        .file = locker->file,
        .index = node_metadata(actor->machine->node)->index,
        .ends_line = true,
    };
    struct buffer text = {0};
    struct locked_line line = {lines_compose(actor->world->oracle, fragment, 0, &text),
                               locker->hold};
    buffer_append(&locker->all->lines, &line, sizeof line);
    TRACE(actor->world, actor->machine->id, "locker %td writes #%u", locker - locker->all->each,
          line.fragment);
    lock_note_write(locker->handle, true);
    handle_write(locker->handle, 0, 0, buffer_slice(&text), actor_then(actor, on_written));
    buffer_free(&text);
}

static void act(struct actor *actor)
{
    struct locker *locker = CONTAINER_OF(actor, struct locker, actor);
    struct random *random = &actor->world->random;
    if (!locker->lock)
        open_file(locker);
    if (lock_held(locker->lock) != locker->hold.mode) {
        REQUIRE(actor->world, !rightly_holds(locker), "node %u drops a lock without being fenced",
                actor->machine->id);
        actor->world->reached[PATH_LOCK_LOST]++;
        locker->hold.mode = LOCK_NONE;
    }

    if (locker->hold.mode != LOCK_NONE && locker->handle && random_percent(random, WRITE_PERCENT)) {
        write_line(locker);
        return;
    }

    locker->wanted = random_between(random, LOCK_NONE, LOCK_EXCLUSIVE);
    if (locker->wanted > locker->hold.mode && !locker->hold.records)
        locker->hold.mode = LOCK_NONE;
    if (locker->hold.mode == LOCK_NONE)
        locker->asked_index = actor->world->oracle->metadata->index;
    locker->hold.mode = MIN(locker->hold.mode, locker->wanted);
    bool block = random_percent(random, 60);
    TRACE(actor->world, actor->machine->id, "locker %td sets lock %" PRIu64 " to mode %u%s",
          locker - locker->all->each, locker->hold.subject, locker->wanted,
          block ? ", blocking" : "");
    lock_set(locker->lock, locker->wanted, block, actor_then(actor, on_answer));
}

static void leave(struct actor *actor, bool gone)
{
    struct locker *locker = CONTAINER_OF(actor, struct locker, actor);
    if (locker->handle && !gone)
        handle_close(locker->handle);
    if (locker->lock && !gone)
        lock_close(locker->lock);
    locker->handle = NULL;
    locker->lock = NULL;
    locker->hold.mode = LOCK_NONE;
}

struct lockers *lockers_new(struct world *world)
{
    static const struct role role = {act, leave, resume};
    struct lockers *lockers = memory_zeroed(sizeof *lockers);
    lockers->world = world;
    lockers->count = RANDOM_OF(&world->random, 0, 0, 0, 0, 3, LOCKERS_MAX);
    for (uint32_t i = 0; i < lockers->count; i++) {
        lockers->each[i].all = lockers;
        actor_start(&lockers->each[i].actor, world, &role);
    }
    return lockers;
}

bool lockers_wind_down(struct lockers *lockers)
{
    bool finished = !lockers->world->oracle->metadata->locks;
    for (uint32_t i = 0; i < lockers->count; i++)
        finished &= actor_retire(&lockers->each[i].actor);
    if (finished)
        check_order(lockers);
    return finished;
}

void lockers_free(struct lockers *lockers)
{
    buffer_free(&lockers->lines);
    free(lockers);
}
