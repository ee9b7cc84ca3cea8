#include "tests/sim/stream_readers.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/crowd.h"
#include "tests/sim/stream_client.h"

enum { MEMBERS_MAX = 4, CATCH_UP_MS = 60000 };

struct member {
    struct stream_readers *readers;
    struct stream_client client;
    struct timeline_entry timer;
    uint32_t think_us;
    bool squeezes; /* Before each of its turns. */
};

struct stream_readers {
    struct world *world;
    struct member *members;
    uint32_t count;
    bool stopped;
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
static uint64_t some_offset(struct world *world, uint32_t partition_id)
{
    const struct batch_list *history = &oracle_partition(world->oracle, partition_id)->history;
    uint64_t end = history->count ? batch_end(&history->items[history->count / 2]->batch) : 0;
    return random_below(&world->random, end + 1);
}

static void open_afresh(struct stream_client *client, struct machine *machine)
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
    stream_client_open(client, machine, file->partition->id,
                       random_percent(&world->random, 25) ? 0 : file->id, start,
                       random_percent(&world->random, 70));
}

/* As a consumer does, whose cursor has reached this node through the metadata. */
static bool resume(struct stream_client *client, struct machine *machine)
{
    const struct metadata *metadata = node_metadata(machine->node);
    if (!client->partition || client->place.end == NEVER || client->place.epoch == NO_EPOCH ||
        !is_informed(machine) || !metadata_partition(metadata, client->partition->id) ||
        file_filter_gone(metadata, client->filter))
        return false;

    char start[64];
    const struct meta_file *head = file_filter_head(metadata, client->filter);
    snprintf(start, sizeof start, "framed,%" PRIu64 ",%d", client->place.end, client->place.epoch);
    stream_client_open(client, machine, client->partition->id, head ? head->id : 0, start, true);
    return true;
}

static void move(struct stream_client *client, struct world *world)
{
    if (client->reader)
        stream_client_close(client);
    struct machine *machine = world->machines[random_node(&world->random, world_hosts(world))];
    if (machine_alive(machine) && !machine->paused &&
        !(random_percent(&world->random, 70) && resume(client, machine)))
        open_afresh(client, machine);
}

static bool can_read_on(const struct stream_client *client)
{
    return stream_client_connected(client) && client->sought && !client->ended &&
           (client->rc == 0 || client->rc == -EINTR || client->rc == -EAGAIN);
}

static void think(struct member *member, uint32_t longest_us)
{
    struct world *world = member->readers->world;
    if (!member->readers->stopped)
        timeline_hasten(&world->timeline, &member->timer,
                        1 + random_below(&world->random, longest_us));
}

static void on_answer(struct stream_client *client)
{
    struct member *member = CONTAINER_OF(client, struct member, client);
    think(member, can_read_on(client) && client->rc == 0 ? member->think_us : 500 * US_PER_MS);
}

static void take_turn(struct timeline_entry *timer)
{
    struct member *member = CONTAINER_OF(timer, struct member, timer);
    struct stream_client *client = &member->client;
    struct random *random = &member->readers->world->random;
    think(member, 2000 * US_PER_MS);
    if (client->reader && (client->machine->paused || stream_client_parked(client)))
        return;

    if (member->squeezes && stream_client_connected(client))
        stream_client_squeeze(client);
    if (!client->busy && can_read_on(client))
        stream_client_read(client, RANDOM_OF(random, 30, 1000, 128 * KIB, 128 * KIB),
                           random_percent(random, 90));
    else if (!client->busy || random_percent(random, 5))
        move(client, member->readers->world);
    else if (stream_client_connected(client) && random_percent(random, 10))
        stream_client_interrupt(client);
}

struct stream_readers *stream_readers_new(struct world *world)
{
    struct stream_readers *readers = memory_zeroed(sizeof *readers);
    readers->world = world;
    readers->count = crowd_of_seed(world->options.seed) == CROWD_READERS
                         ? CROWD_SIZE
                         : random_between(&world->random, 0, MEMBERS_MAX);
    readers->members = memory_zeroed(readers->count * sizeof *readers->members);
    for (uint32_t i = 0; i < readers->count; i++) {
        struct member *member = &readers->members[i];
        *member = (struct member){
            .readers = readers,
            .client.on_answer = on_answer,
            .timer.fire = take_turn,
            .think_us = RANDOM_OF(&world->random, 100, 10000, 2000000),
            .squeezes = readers->count == MEMBERS_MAX && i == MEMBERS_MAX - 1,
        };
        think(member, 2000 * US_PER_MS);
    }
    return readers;
}

void stream_readers_stop_calls(struct stream_readers *readers)
{
    readers->stopped = true;
    for (uint32_t i = 0; i < readers->count; i++)
        timeline_cancel(&readers->world->timeline, &readers->members[i].timer);
}

static bool can_be_served(const struct stream_client *client)
{
    const struct partition_model *partition = client->partition;
    nodeset replicas = leadership_replicas(&partition->leadership);
    bool sound =
        !partition->removed && !file_filter_gone(partition->oracle->metadata, client->filter);
    sound &= client->machine->rights_index <= client->opened_index;
    NODESET_FOREACH(id, replicas)
        sound &= !partition->replicas[id].damaged;
    return sound && oracle_in_sync(partition, replicas);
}

static void catch_up(struct stream_client *client, struct world *world, bool squeezed)
{
    uint64_t deadline_ms = world_now_ms(world) + CATCH_UP_MS;
    while (client->place.end < stream_client_goal(client) && can_be_served(client)) {
        if ((squeezed || client->refetched) && !client->busy && client->rc == -ESTALE)
            return; /* The batch that it had to drop is gone. */
        REQUIRE(world, client->busy || can_read_on(client), "a follower on node %u fails: %s",
                client->machine->id, client->problem.cause);
        if (!client->busy)
            stream_client_read(client, MIB, true);
        else
            REQUIRE(world, world_step(world, deadline_ms),
                    "a follower of %s on node %u stays at offset %" PRIu64, client->partition->name,
                    client->machine->id, client->place.end);
    }
}

void stream_readers_finish(struct stream_readers *readers)
{
    for (uint32_t i = 0; i < readers->count; i++) {
        struct stream_client *client = &readers->members[i].client;
        if (client->follow && can_read_on(client))
            catch_up(client, readers->world, readers->count == MEMBERS_MAX);
        if (client->reader)
            stream_client_close(client);
    }
    free(readers->members);
    free(readers);
}
