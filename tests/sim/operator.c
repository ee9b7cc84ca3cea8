#include "tests/sim/operator.h"

#include <stdio.h>

#include "replication/metadata/membership.h"
#include "tests/sim/oracle.h"

static struct sim_client *submit(struct world *world, node_id through,
                                 const struct command *command)
{
    struct sim_client *client = sim_client_new(world, through);
    sim_client_submit(client, command);
    return client;
}

static struct sim_client *add(struct world *world, node_id through, node_id replaced, bool witness)
{
    struct command command = {
        .type = COMMAND_ADD_NODE,
        .node = world->oracle->metadata->last_node_id + 1,
        .replaced = replaced,
        .witness = witness,
    };
    assert(nodeset_has(world->all_machines, command.node));
    snprintf(command.address, sizeof command.address, "node%u.invalid:7420", command.node);
    return submit(world, through, &command);
}

struct sim_client *operator_add(struct world *world, node_id through, node_id replaced)
{
    return add(world, through, replaced, false);
}

struct sim_client *operator_remove(struct world *world, node_id through, node_id id)
{
    return submit(world, through, &(struct command){.type = COMMAND_REMOVE_NODE, .node = id});
}

void operator_act(struct world *world, nodeset dispensable)
{
    const struct metadata *metadata = world->oracle->metadata;
    node_id through = random_node(&world->random, metadata->members);
    if (!machine_alive(world->machines[through]) || world->machines[through]->paused)
        return;

    node_id dead = random_node(&world->random, dispensable & metadata->members & ~metadata->live);
    node_id any = random_node(&world->random, dispensable & metadata->members);
    bool witness = random_percent(&world->random, 30);
    if (world->all_machines != world->everyone && random_percent(&world->random, 60))
        add(world, through, random_percent(&world->random, 50) ? dead : 0, witness);
    else if (any)
        operator_remove(world, through, any);
}

void operator_follow(struct world *world)
{
    const struct metadata *metadata = world->oracle->metadata;
    if (nodeset_has(world->everyone, metadata->last_node_id))
        return;
    membership_roster(metadata, &world->machines[metadata->last_node_id]->joined);
    world->everyone |= nodeset_of(metadata->last_node_id);
}

nodeset operator_shut_out(const struct world *world)
{
    const struct metadata *metadata = world->oracle->metadata;
    return world->everyone & (~metadata->members | metadata->lost);
}

bool operator_at_rest(const struct world *world)
{
    const struct metadata *metadata = world->oracle->metadata;
    return metadata->voters == membership_plan(metadata).voters && !membership_released(metadata);
}
