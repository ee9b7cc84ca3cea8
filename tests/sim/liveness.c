#include "tests/sim/liveness.h"

#include <inttypes.h>

#include "tests/sim/links.h"

enum { FOUNDING_MS_MAX = 60000, SETTLING_MS = 300 };

void liveness_slow_disks(struct world *world)
{
    struct random *random = &world->random;

    /* Among other faults, very slow disks would leave a seed little time to do anything. */
    uint32_t slow_us = world->options.slow_seed || random_percent(random, 10)
                           ? RANDOM_OF(random, 100, 20000, 100000, 300000, 1000000, 1000000)
                           : RANDOM_OF(random, 100, 100, 1000, 5000);
    uint32_t slow_percent = RANDOM_OF(random, 30, 100);
    NODESET_FOREACH(id, world->all_machines | world->client_hosts) {
        uint32_t sync_us = random_percent(random, slow_percent) ? slow_us : 100;
        world->machines[id]->sync_time.sync_us = sync_us;
        TRACE(world, id, "A SYNC TAKES up to %u us", sync_us);
    }
}

void liveness_slow_links(struct world *world)
{
    struct random *random = &world->random;
    uint32_t bytes_per_s = RANDOM_OF(random, 20000, 100000, 1000000);
    uint32_t slow_percent =
        world->options.slow_seed ? RANDOM_OF(random, 0, 50, 100) : RANDOM_OF(random, 0, 0, 0, 50);
    NODESET_FOREACH(id, world->all_machines)
        links_throttle(world->links, id, random_percent(random, slow_percent) ? bytes_per_s : 0);
}

void liveness_found(struct world *world)
{
    uint64_t limit_ms = world_now_ms(world) + FOUNDING_MS_MAX;
    while (!world_founded(world))
        REQUIRE(world, world_step(world, limit_ms), "the cluster is never founded");
    world_run(world, SETTLING_MS);
    world->calm = world->only_slow = true;
    TRACE(world, 0, "THE CLUSTER IS FOUNDED");
}

static void start_new_hosts(struct world *world)
{
    NODESET_FOREACH(id, world->client_hosts) {
        struct machine *host = world->machines[id];
        if (host->start_count == 0)
            machine_start(host);
    }
}

void liveness_run(struct world *world, uint64_t duration_ms)
{
    uint32_t spells = RANDOM_OF(&world->random, 1, 2, 4);
    for (uint32_t spell = 0; spell < spells; spell++) {
        if (spell > 0) {
            liveness_slow_disks(world);
            liveness_slow_links(world);
        }
        for (uint64_t end_ms = world_now_ms(world) + duration_ms / spells;
             world_step(world, end_ms);)
            start_new_hosts(world);
    }
}

void liveness_check_answer(const struct sim_client *client)
{
    const struct world *world = client->machine->world;
    bool outage = client->rc == -ETIMEDOUT || client->rc == -EROFS || client->rc == -EIO;
    REQUIRE(world, !world->only_slow || !outage || client->interrupted,
            "a call on node %u fails after %" PRIu64 " ms, although nothing is broken: %s",
            client->machine->id, world_now_ms(world) - client->began_ms, client->problem.cause);
}

void liveness_check_command(const struct world *world, const struct command *command)
{
    REQUIRE(world, !world->only_slow || command->type != COMMAND_SET_NODE_STATE,
            "node %u is fenced, although it is only slow", command->node);
    REQUIRE(world, !world->only_slow || command->type != COMMAND_END_SESSION,
            "a session is ended, although nothing is broken");
}

void liveness_check_quorum_event(const struct machine *machine, const struct quorum_event *event)
{
    REQUIRE(machine->world, !machine->world->only_slow || event->kind != QUORUM_LEADER,
            "node %u gives up its controller, although that is only slow", machine->id);
}

void liveness_check_turn(const struct machine *machine)
{
    REQUIRE(machine->world, !machine->world->only_slow || !sync_time_owed(machine),
            "the loop of node %u waits for a sync", machine->id);
}
