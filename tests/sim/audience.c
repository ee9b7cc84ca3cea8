#include "tests/sim/audience.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/viewer.h"

enum { MEMBERS_MAX = 4, CATCH_UP_MS = 60000 };

struct member {
    struct audience *audience;
    struct viewer viewer;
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

/* A node that is not may still take itself for the leader, and a later offset for one beyond HW. */
static bool is_informed(const struct machine *machine)
{
    return node_metadata(machine->node)->index >= machine->world->oracle->metadata->index;
}

/* An offset that an informed node knows to be committed, unless it was taken back. */
static uint64_t some_offset(struct world *world, uint32_t partition)
{
    const struct chain *history = &oracle_ledger(world->oracle, partition)->history;
    uint64_t end = history->count ? batch_end(&history->records[history->count / 2]->batch) : 0;
    return random_below(&world->random, end + 1);
}

static void open_afresh(struct viewer *viewer, struct machine *machine)
{
    struct world *world = machine->world;
    const struct meta_file *file = some_file(world, node_metadata(machine->node));
    if (!file)
        return;

    char start[64];
    uint64_t time_ms =
        FOUNDED_NS / NS_PER_MS + random_below(&world->random, world_now_ms(world) + 999);
    uint32_t choice = random_between(&world->random, 0, 3);
    if (choice == 0 && is_informed(machine))
        snprintf(start, sizeof start, "framed,%" PRIu64, some_offset(world, file->partition->id));
    else if (choice == 1)
        snprintf(start, sizeof start, "framed,@%" PRIu64 ".%03" PRIu64, time_ms / 1000,
                 time_ms % 1000);
    else
        snprintf(start, sizeof start, "framed,%s", choice == 2 ? "start" : "end");
    viewer_open(viewer, machine, file->partition->id,
                random_percent(&world->random, 25) ? 0 : file->id, start,
                random_percent(&world->random, 70));
}

/* As a consumer does, whose cursor has reached this node through the metadata. */
static bool resume(struct viewer *viewer, struct machine *machine)
{
    const struct metadata *metadata = node_metadata(machine->node);
    if (!viewer->ledger || viewer->place.end == NEVER || viewer->place.epoch == NO_EPOCH ||
        !is_informed(machine) || !metadata_partition(metadata, viewer->ledger->id) ||
        file_filter_gone(metadata, viewer->filter))
        return false;

    char start[64];
    const struct meta_file *head = file_filter_head(metadata, viewer->filter);
    snprintf(start, sizeof start, "framed,%" PRIu64 ",%d", viewer->place.end, viewer->place.epoch);
    viewer_open(viewer, machine, viewer->ledger->id, head ? head->id : 0, start, true);
    return true;
}

static void move(struct viewer *viewer, struct world *world)
{
    if (viewer->reader)
        viewer_close(viewer);
    struct machine *machine = world->machines[random_node(&world->random, world->everyone)];
    if (machine_alive(machine) && !machine->paused &&
        !(random_percent(&world->random, 70) && resume(viewer, machine)))
        open_afresh(viewer, machine);
}

static bool can_read_on(const struct viewer *viewer)
{
    return viewer_connected(viewer) && viewer->sought && !viewer->ended &&
           (viewer->rc == 0 || viewer->rc == -EINTR || viewer->rc == -EAGAIN);
}

static void think(struct member *member, uint32_t longest_us)
{
    struct world *world = member->audience->world;
    if (!member->audience->hushed)
        timeline_hasten(&world->timeline, &member->timer,
                        1 + random_below(&world->random, longest_us));
}

static void on_answer(struct viewer *viewer)
{
    struct member *member = CONTAINER_OF(viewer, struct member, viewer);
    think(member, can_read_on(viewer) && viewer->rc == 0 ? member->think_us : 500 * US_PER_MS);
}

static void take_turn(struct timer *timer)
{
    struct member *member = CONTAINER_OF(timer, struct member, timer);
    struct viewer *viewer = &member->viewer;
    struct random *random = &member->audience->world->random;
    think(member, 2000 * US_PER_MS);
    if (viewer->reader && viewer->machine->paused)
        return;

    if (!viewer->busy && can_read_on(viewer))
        viewer_read(viewer, RANDOM_OF(random, 30, 1000, 128 * KIB, 128 * KIB),
                    random_percent(random, 90));
    else if (!viewer->busy || random_percent(random, 5))
        move(viewer, member->audience->world);
    else if (viewer_connected(viewer) && random_percent(random, 10))
        viewer_interrupt(viewer);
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
            .viewer.on_answer = on_answer,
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

static bool can_be_served(const struct viewer *viewer)
{
    const struct ledger *ledger = viewer->ledger;
    nodeset replicas = leadership_replicas(&ledger->leadership);
    bool sound = !ledger->removed && !file_filter_gone(ledger->oracle->metadata, viewer->filter);
    NODESET_FOREACH(id, replicas)
        sound &= !ledger->shadows[id].damaged;
    return sound && oracle_in_sync(ledger, replicas);
}

static void catch_up(struct viewer *viewer, struct world *world)
{
    uint64_t deadline_ms = world_now_ms(world) + CATCH_UP_MS;
    while (viewer->place.end < viewer_goal(viewer) && can_be_served(viewer)) {
        REQUIRE(world, viewer->busy || can_read_on(viewer), "a follower on node %u fails: %s",
                viewer->machine->id, viewer->problem.cause);
        if (!viewer->busy)
            viewer_read(viewer, MIB, true);
        else
            REQUIRE(world, world_step(world, deadline_ms),
                    "a follower of %s on node %u stays at offset %" PRIu64, viewer->ledger->name,
                    viewer->machine->id, viewer->place.end);
    }
}

void audience_finish(struct audience *audience)
{
    for (uint32_t i = 0; i < audience->count; i++) {
        struct viewer *viewer = &audience->members[i].viewer;
        if (viewer->follow && can_read_on(viewer))
            catch_up(viewer, audience->world);
        if (viewer->reader)
            viewer_close(viewer);
    }
    free(audience);
}
