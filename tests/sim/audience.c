#include "tests/sim/audience.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/listener.h"

enum { MEMBERS_MAX = 4, CATCH_UP_MS = 60000 };

struct member {
    struct audience *audience;
    struct listener listener;
    struct timer timer;
    uint32_t think_us;
};

struct audience {
    struct world *world;
    struct member members[MEMBERS_MAX];
    uint32_t count;
    bool hushed;
};

static const struct meta_file *some_file(struct world *world, const struct metadata *metadata)
{
    const struct meta_file *file = metadata->files;
    uint64_t skip = random_below(&world->random, MAX(HASH_CNT(by_id, file), 1));
    for (; skip > 0; skip--)
        file = file->by_id.next;
    return file;
}

/* An offset that every node knows to be committed, unless it was taken back. */
static uint64_t some_offset(struct world *world, uint32_t partition)
{
    const struct chain *history = &oracle_ledger(world->oracle, partition)->history;
    uint64_t end = history->count ? batch_end(&history->records[history->count / 2]->batch) : 0;
    return random_below(&world->random, end + 1);
}

static void open_afresh(struct listener *listener, struct machine *machine)
{
    struct world *world = machine->world;
    const struct meta_file *file = some_file(world, node_metadata(machine->node));
    if (!file)
        return;

    char start[64];
    uint64_t time_ms =
        FOUNDED_NS / NS_PER_MS + random_below(&world->random, world_now_ms(world) + 999);
    uint32_t choice = random_between(&world->random, 0, 3);
    if (choice == 0)
        snprintf(start, sizeof start, "framed,%" PRIu64, some_offset(world, file->partition->id));
    else if (choice == 1)
        snprintf(start, sizeof start, "framed,@%" PRIu64 ".%03" PRIu64, time_ms / 1000,
                 time_ms % 1000);
    else
        snprintf(start, sizeof start, "framed,%s", choice == 2 ? "start" : "end");
    listener_connect(listener, machine, file->partition->id,
                     random_percent(&world->random, 25) ? 0 : file->id, start,
                     random_percent(&world->random, 70));
}

/* As a consumer does, whose cursor has reached this node through the metadata. */
static bool resume(struct listener *listener, struct machine *machine)
{
    const struct metadata *metadata = node_metadata(machine->node);
    if (!listener->ledger || listener->place.end == NEVER || listener->place.epoch == NO_EPOCH ||
        metadata->index < machine->world->oracle->metadata->index ||
        !metadata_partition(metadata, listener->ledger->id) ||
        selection_gone(metadata, listener->selection))
        return false;

    char start[64];
    const struct meta_file *head = selection_head(metadata, listener->selection);
    snprintf(start, sizeof start, "framed,%" PRIu64 ",%d", listener->place.end,
             listener->place.epoch);
    listener_connect(listener, machine, listener->ledger->id, head ? head->id : 0, start, true);
    return true;
}

static void move(struct listener *listener, struct world *world)
{
    if (listener->reader)
        listener_disconnect(listener);
    struct machine *machine = world->machines[random_node(&world->random, world->everyone)];
    if (machine_alive(machine) && !machine->paused &&
        !(random_percent(&world->random, 70) && resume(listener, machine)))
        open_afresh(listener, machine);
}

static bool can_read_on(const struct listener *listener)
{
    return listener_connected(listener) && listener->sought && !listener->ended &&
           (listener->rc == 0 || listener->rc == -EINTR || listener->rc == -EAGAIN);
}

static void think(struct member *member, uint32_t longest_us)
{
    struct world *world = member->audience->world;
    if (!member->audience->hushed)
        timeline_hasten(&world->timeline, &member->timer,
                        1 + random_below(&world->random, longest_us));
}

static void on_answer(struct listener *listener)
{
    struct member *member = CONTAINER_OF(listener, struct member, listener);
    think(member, can_read_on(listener) && listener->rc == 0 ? member->think_us : 500 * US_PER_MS);
}

static void take_turn(struct timer *timer)
{
    struct member *member = CONTAINER_OF(timer, struct member, timer);
    struct listener *listener = &member->listener;
    struct random *random = &member->audience->world->random;
    think(member, 2000 * US_PER_MS);
    if (listener->reader && listener->machine->paused)
        return;

    if (!listener->busy && can_read_on(listener))
        listener_read(listener, RANDOM_OF(random, 30, 1000, 128 * KIB, 128 * KIB),
                      random_percent(random, 90));
    else if (!listener->busy || random_percent(random, 5))
        move(listener, member->audience->world);
    else if (listener_connected(listener) && random_percent(random, 10))
        listener_interrupt(listener);
}

struct audience *audience_new(struct world *world)
{
    struct audience *audience = memory_zeroed(sizeof *audience);
    audience->world = world;
    audience->count = random_between(&world->random, 0, MEMBERS_MAX);
    for (uint32_t i = 0; i < audience->count; i++) {
        struct member *member = &audience->members[i];
        *member = (struct member){
            .audience = audience,
            .listener.on_answer = on_answer,
            .timer.fire = take_turn,
            .think_us = RANDOM_OF(&world->random, 100, 10000, 2000000),
        };
        think(member, 2000 * US_PER_MS);
    }
    return audience;
}

void audience_hush(struct audience *audience)
{
    audience->hushed = true;
    for (uint32_t i = 0; i < audience->count; i++)
        timeline_cancel(&audience->world->timeline, &audience->members[i].timer);
}

static bool can_be_served(const struct listener *listener)
{
    const struct ledger *ledger = listener->ledger;
    nodeset replicas = leadership_replicas(&ledger->leadership);
    bool sound = !ledger->removed && !selection_gone(ledger->oracle->metadata, listener->selection);
    NODESET_FOREACH(id, replicas)
        sound &= !ledger->shadows[id].damaged;
    return sound && oracle_in_sync(ledger, replicas);
}

static void catch_up(struct listener *listener, struct world *world)
{
    uint64_t deadline_ms = world_now_ms(world) + CATCH_UP_MS;
    while (listener->place.end < listener_goal(listener) && can_be_served(listener)) {
        REQUIRE(world, listener->busy || can_read_on(listener), "a follower on node %u fails: %s",
                listener->machine->id, listener->problem.cause);
        if (!listener->busy)
            listener_read(listener, MIB, true);
        else
            REQUIRE(world, world_step(world, deadline_ms),
                    "a follower of %s on node %u stays at offset %" PRIu64, listener->ledger->name,
                    listener->machine->id, listener->place.end);
    }
}

void audience_finish(struct audience *audience)
{
    for (uint32_t i = 0; i < audience->count; i++) {
        struct listener *listener = &audience->members[i].listener;
        if (listener->follow && can_read_on(listener))
            catch_up(listener, audience->world);
        if (listener->reader)
            listener_disconnect(listener);
    }
    free(audience);
}
