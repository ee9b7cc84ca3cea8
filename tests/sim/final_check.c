#include "tests/sim/final_check.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "replication/metadata/automatic_move.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/node/node.h"
#include "tests/sim/client.h"
#include "tests/sim/crowd.h"
#include "tests/sim/fleet.h"
#include "tests/sim/lines.h"
#include "tests/sim/links.h"
#include "tests/sim/operator.h"
#include "tests/sim/oracle_clients.h"
#include "tests/sim/rotation_chains.h"

enum { POLL_MS = 50, SYNCS_MAX = 200, BATCH_OVERHEAD_BYTES = 100 };

struct final_check {
    struct world *world;
    nodeset gone; /* Nodes that refuse to run, having lost their own state or their place. */
    uint64_t deadline_ms;
};

/* How long it takes to send all that is committed to every node, over the slowest link. */
static uint64_t copying_ms(const struct world *world)
{
    uint64_t bytes_per_s = links_slowest(world->links), bytes = 0;
    for (const struct file_model *file = bytes_per_s ? world->oracle->files : NULL; file;
         file = file->hh.next)
        bytes += file->content.size + file->committed.count * BATCH_OVERHEAD_BYTES;
    return bytes ? bytes * nodeset_count(world->everyone) * 1000 / bytes_per_s : 0;
}

/* What spools have delivered since the last look had to cross the slow links too. */
static uint64_t more_copying_ms(const struct world *world, uint64_t *allowed_ms)
{
    uint64_t before_ms = *allowed_ms;
    *allowed_ms = MAX(copying_ms(world), before_ms);
    return *allowed_ms - before_ms;
}

/* A replica that catches up syncs at least once for each epoch that it has missed. */
static void reset_deadline(struct final_check *check)
{
    uint64_t sync_us = 0;
    NODESET_FOREACH(id, check->world->everyone)
        sync_us = MAX(sync_us, check->world->machines[id]->sync_time.sync_us);
    check->deadline_ms = world_now_ms(check->world) + FINAL_CHECK_TIMEOUT_MS +
                         SYNCS_MAX * sync_us / US_PER_MS + copying_ms(check->world);
}

/* Whether it was removed or is a client, and knows of no member that could tell it anything. */
static bool is_stranded(const struct final_check *check, const struct machine *machine)
{
    nodeset shut_out = operator_shut_out(check->world);
    nodeset known = node_metadata(machine->node)->members | machine->joined.members;
    return (machine->client || nodeset_has(shut_out, machine->id)) &&
           !(known & ~shut_out & ~check->gone);
}

/* Does what a supervisor would: restarts any node that exits, unless it says that it cannot run. */
static void supervise(struct final_check *check)
{
    NODESET_FOREACH(id, world_hosts(check->world) & ~check->gone) {
        struct machine *machine = check->world->machines[id];
        if (machine->node && is_stranded(check, machine)) {
            machine_stop(machine);
            check->gone |= machine->client ? nodeset_of(id) : 0;
        }
        if (machine->node)
            continue;
        if (nodeset_has(operator_shut_out(check->world), id) || oracle_clients_removed(machine)) {
            check->gone |= nodeset_of(id);
            continue;
        }
        bool ruined = machine->wiped || machine->state_damaged;
        bool failed_on_a_sound_disk =
            machine->failure.code && machine->faults_at_start == machine->disk->fault_count;
        if (ruined && failed_on_a_sound_disk) {
            REQUIRE(check->world, machine->failure.remedy[0], "node %u names no remedy for: %s", id,
                    machine->failure.cause);
            check->gone |= nodeset_of(id);
        } else {
            machine_start(machine);
        }
    }
}

/* Returns false once it is too late. */
static bool wait_a_little(struct final_check *check)
{
    supervise(check);
    world_run(check->world, POLL_MS);
    return world_now_ms(check->world) < check->deadline_ms;
}

static int answer(struct sim_client *client)
{
    struct world *world = client->machine->world;
    uint64_t limit_ms = world_now_ms(world) + FINAL_CHECK_TIMEOUT_MS;
    uint64_t allowed_ms = copying_ms(world);
    while (client->busy) {
        if (world_step(world, limit_ms))
            continue;
        uint64_t more_ms = more_copying_ms(world, &allowed_ms);
        REQUIRE(world, more_ms > 0, "node %u never answers", client->machine->id);
        limit_ms += more_ms;
    }
    return client->rc;
}

static nodeset running(const struct world *world)
{
    nodeset nodes = 0;
    NODESET_FOREACH(id, world->everyone)
        nodes |= world->machines[id]->node ? nodeset_of(id) : 0;
    return nodes;
}

/* Recovery */

static nodeset survivors_of(const struct final_check *check,
                            const struct partition_model *partition)
{
    return partition->removed ? 0 : leadership_replicas(&partition->leadership) & ~check->gone;
}

/* Whether the leader may have a damaged record of which no other replica has a sound copy. Nobody
 * can then copy its log. */
static bool is_beyond_repair(const struct final_check *check, struct partition_model *partition)
{
    const struct replica_model *leader = &partition->replicas[partition->leadership.leader];
    if (!leader->damaged)
        return false;
    NODESET_FOREACH(id, survivors_of(check, partition)) {
        struct replica_model *other = &partition->replicas[id];
        if (!other->damaged && other->committed >= MIN(leader->damaged_count, leader->committed))
            return false;
    }
    return true;
}

/* Does what the error messages advise when no replica but `survivors` will ever be in sync. */
static void operate(struct final_check *check, const struct partition_model *partition,
                    nodeset survivors)
{
    struct world *world = check->world;
    const struct leadership *leadership = &partition->leadership;
    node_id id = random_node(&world->random, survivors & running(world));
    if (!id || survivors == leadership_replicas(leadership))
        return;

    struct sim_client *client = sim_client_new(world, id);
    struct command command = {
        .type = COMMAND_CONFIGURE,
        .partition = partition->id,
        .patch = {.given = 1U << SETTING_MIN_ISR, .value[SETTING_MIN_ISR] = 1},
    };
    if (!leadership->leader && ((leadership->elr | leadership->last_known) & check->gone))
        sim_client_elect(client, partition->id, 0, true);
    answer(client);
    if (partition->settings.value[SETTING_MIN_ISR] > nodeset_count(survivors) &&
        sim_client_ready(client))
        sim_client_submit(client, &command);
    answer(client);
    sim_client_free(client);
}

/* Whether the partition has got where it is going, as far as it can without the nodes that are
 * gone. */
static bool is_settled(const struct final_check *check, const struct partition_model *partition)
{
    const struct leadership *leadership = &partition->leadership;
    if (leadership->target.count)
        return placement_set(&leadership->target) & check->gone;
    const struct metadata *metadata = check->world->oracle->metadata;
    if ((leadership_replicas(leadership) & metadata->leaving) &&
        !(metadata_staying(metadata) & check->gone))
        return false;
    bool wanting = automatic_move_lacks_replicas(metadata, leadership) ||
                   (partition->settings.value[SETTING_REPLACE_MS] &&
                    partition->settings.value[SETTING_REPLACE_MS] < FINAL_CHECK_TIMEOUT_MS / 2 &&
                    automatic_move_absent(metadata, leadership));
    if (wanting && automatic_move_candidates(metadata, leadership))
        return false;
    node_id first = leadership->replicas[0];
    uint64_t return_ms = partition->settings.value[SETTING_LEADER_RETURN_MS];
    return leadership->leader == first || leadership->leader == leadership->chosen ||
           nodeset_has(check->gone, first) || !return_ms || return_ms > FINAL_CHECK_TIMEOUT_MS / 2;
}

/* Lines may wait for room under a quota. */
static void lift_quotas(struct final_check *check)
{
    struct world *world = check->world;
    for (const struct partition_model *partition = world->oracle->partitions; partition;
         partition = partition->next) {
        if (partition->removed || !partition->settings.value[SETTING_QUOTA_BYTES] ||
            !running(world))
            continue;
        struct sim_client *client =
            sim_client_new(world, random_node(&world->random, running(world)));
        sim_client_submit(client, &(struct command){.type = COMMAND_CONFIGURE,
                                                    .partition = partition->id,
                                                    .patch.given = 1U << SETTING_QUOTA_BYTES});
        answer(client);
        sim_client_free(client);
    }
}

static struct partition_model *find_unhealthy(struct final_check *check)
{
    for (struct partition_model *partition = check->world->oracle->partitions; partition;
         partition = partition->next) {
        nodeset survivors = survivors_of(check, partition);
        if (survivors)
            operate(check, partition, survivors);
        survivors = survivors_of(check, partition);
        bool healthy = oracle_in_sync(partition, survivors) && is_settled(check, partition);
        if (survivors && !healthy && !is_beyond_repair(check, partition))
            return partition;
    }
    return NULL;
}

/* Each mount has its session, and those that have ended have left none. */
static bool are_clients_in_touch(const struct final_check *check)
{
    const struct world *world = check->world;
    nodeset present = world->client_hosts & ~check->gone;
    NODESET_FOREACH(id, present) {
        const struct machine *host = world->machines[id];
        if (!host->node || host->stopping || !oracle_clients_session(host) ||
            !host->node->runtime.host.registered ||
            host->uplinks->announced != (world->everyone & ~check->gone) ||
            node_metadata(host->node)->index < host->rights_index)
            return false;
    }
    return HASH_COUNT(world->oracle->metadata->sessions) == nodeset_count(present);
}

static bool are_all_in_touch(const struct final_check *check)
{
    const struct world *world = check->world;
    nodeset present = world->everyone & ~check->gone;
    NODESET_FOREACH(id, present) {
        const struct machine *machine = world->machines[id];
        if (!machine->node || machine->stopping || machine->wiped ||
            client_up(node_client(machine->node)) != present ||
            machine_registered_start(machine) != machine->start_count ||
            node_metadata(machine->node)->index != world->oracle->metadata->index)
            return false;
    }
    const struct metadata *metadata = world->oracle->metadata;
    return metadata->live == present && !(metadata->full & present) && operator_at_rest(world) &&
           are_clients_in_touch(check);
}

static void await_health(struct final_check *check)
{
    struct world *world = check->world;
    reset_deadline(check);
    for (;;) {
        bool in_touch = are_all_in_touch(check);
        const struct partition_model *partition = in_touch ? find_unhealthy(check) : NULL;
        if (in_touch && !partition && are_all_in_touch(check))
            return;
        if (wait_a_little(check))
            continue;
        REQUIRE(world, partition, "the nodes never get back in touch: %s are live",
                text_nodes(world->oracle->metadata->live).text);
        world_fail(world, "%s never gets back in sync: its ISR is {%s}", partition->name,
                   text_nodes(partition->leadership.isr).text);
    }
}

/* Writing and reading */

static bool is_usable(const struct final_check *check, const struct partition_model *partition)
{
    nodeset survivors = survivors_of(check, partition);
    return survivors && oracle_in_sync(partition, survivors);
}

static bool try_writing(struct sim_client *client, uint64_t chain)
{
    const struct meta_file *file =
        rotation_chain_live(client->machine->world->oracle->metadata, chain);
    if (!sim_client_ready(client) || sim_client_open(client, file->id) < 0)
        return false;
    sim_client_write_lines(client, 1, 5, false);
    if (answer(client) == 0)
        sim_client_sync(client);
    bool done = answer(client) == 0;
    if (done)
        lines_check_spooled(client->machine->world->oracle, client->machine, chain);
    if (client->handle)
        sim_client_close(client);
    return done;
}

static void grant_all_rights(struct final_check *check)
{
    struct world *world = check->world;
    NODESET_FOREACH(id, world->client_hosts) {
        for (bool asked = true; asked; await_health(check)) {
            struct sim_client *client = sim_client_new(world, nodeset_first(running(world)));
            asked = fleet_grant_all(client, world->machines[id]);
            world->calm &= !asked;
            answer(client);
            sim_client_free(client);
        }
    }
}

static void write_everywhere(struct final_check *check, const struct file_model *file)
{
    struct world *world = check->world;
    NODESET_FOREACH(id, world_hosts(world) & ~check->gone) {
        struct sim_client *client = sim_client_new(world, id);
        reset_deadline(check);
        while (!try_writing(client, file->chain) && !is_beyond_repair(check, file->partition) &&
               !nodeset_has(check->gone, id)) {
            lift_quotas(check);
            if (client->rc == -EACCES)
                grant_all_rights(check); /* A change that was given up has come late. */
            REQUIRE(world, wait_a_little(check), "node %u never writes again: %s", id,
                    client->problem.cause);
        }
        sim_client_free(client);
    }
}

/* Waits for rotation and retention to catch up, and then has the files stay as they are. */
static void end_rotation(struct final_check *check, const struct partition_model *partition)
{
    struct world *world = check->world;
    reset_deadline(check);
    while (is_usable(check, partition) && !rotation_chains_within_limits(partition))
        REQUIRE(world, wait_a_little(check), "%s stays over its limits", partition->name);

    struct command command = {.type = COMMAND_CONFIGURE, .partition = partition->id};
    for (enum setting each = SETTING_ROTATE_BYTES; each <= SETTING_RETENTION_MS; each++)
        command.patch.given |= partition->settings.value[each] ? 1U << each : 0;
    for (bool done = partition->removed || !command.patch.given; !done;) {
        await_health(check);
        struct sim_client *client = sim_client_new(world, nodeset_first(running(world)));
        sim_client_submit(client, &command);
        done = answer(client) == 0;
        sim_client_free(client);
    }
    await_health(check);
}

/* Whether every replica was damaged, or has been copied from one that was. */
static bool may_be_unreadable(const struct final_check *check, const struct file_model *file)
{
    NODESET_FOREACH(id, survivors_of(check, file->partition)) {
        if (!file->partition->replicas[id].damaged)
            return false;
    }
    return true;
}

/* A removal may end during the last reads. */
static bool has_just_left(struct final_check *check, node_id id)
{
    check->gone |= operator_shut_out(check->world) & nodeset_of(id);
    return nodeset_has(check->gone, id);
}

static void read_through_mount(struct final_check *check, const struct file_model *file, node_id id)
{
    struct world *world = check->world;
    if (has_just_left(check, id))
        return;
    struct sim_client *client = sim_client_new(world, id);
    if (client->machine->client) {
        sim_client_await_names(client);
        answer(client);
    }
    REQUIRE(world, sim_client_open(client, file->id) == 0, "node %u lacks file %" PRIu64, id,
            file->id);
    uint64_t position = 0;
    do {
        sim_client_read(client, position, READ_BYTES_MAX);
        if (answer(client) == -EIO && may_be_unreadable(check, file))
            break;
        if (client->rc == -ENOTCONN && has_just_left(check, id))
            break;
        size_t size = MIN(file->content.size - position, READ_BYTES_MAX);
        REQUIRE(world,
                client->rc == 0 && client->bytes.size == size &&
                    (!size || memcmp(client->bytes.data, file->content.data + position, size) == 0),
                "node %u does not end up with file %" PRIu64 " as committed. %s", id, file->id,
                client->problem.cause);
        position += size;
    } while (position < file->content.size);
    if (client->handle)
        sim_client_close(client);
    sim_client_free(client);
}

/* The mount may have answered from a peer. By now it must also have mended its own copy. */
static bool has_own_copy(const struct replica_model *replica, const struct file_model *file)
{
    for (uint64_t position = 0; position < file->content.size;) {
        struct slice bytes;
        struct damage damage;
        if (!replica->log ||
            log_read(replica->log, file->id, position, READ_BYTES_MAX, true, &bytes, &damage) < 0 ||
            bytes.size == 0 || bytes.size > file->content.size - position ||
            memcmp(bytes.data, file->content.data + position, bytes.size) != 0)
            return false;
        position += bytes.size;
    }
    return true;
}

static void read_everywhere(struct final_check *check, const struct file_model *file)
{
    struct world *world = check->world;
    NODESET_FOREACH(id, world->client_hosts & ~check->gone)
        read_through_mount(check, file, id);
    NODESET_FOREACH(id, world->everyone & ~check->gone) {
        const struct replica_model *replica = &file->partition->replicas[id];
        read_through_mount(check, file, id);
        if (!nodeset_has(survivors_of(check, file->partition) & ~check->gone, id) ||
            may_be_unreadable(check, file))
            continue;
        reset_deadline(check);
        while (machine_enter(replica->machine), !has_own_copy(replica, file)) {
            REQUIRE(world, replica->damaged && wait_a_little(check),
                    "node %u's own copy of file %" PRIu64 " is wrong", id, file->id);
            read_through_mount(check, file, id);
        }
        if (replica->damaged) {
            world->calm = false;
            await_health(check);
            world->calm = true;
        }
    }
}

/* A cluster that was shut down loses nothing when its hosts are switched off. */
static void switch_off_and_on(struct final_check *check)
{
    struct world *world = check->world;
    NODESET_FOREACH(id, world->everyone)
        machine_stop(world->machines[id]);
    reset_deadline(check);
    while (running(world))
        REQUIRE(world, world_step(world, check->deadline_ms), "nodes %s never stop",
                text_nodes(running(world)).text);

    for (struct partition_model *partition = world->oracle->partitions; partition;
         partition = partition->next) {
        for (size_t i = 0; i < partition->history.count; i++)
            partition->history.items[i]->synced = true;
    }
    NODESET_FOREACH(id, world->everyone)
        machine_power_cut(world->machines[id], POWER_CUT_DROP);
    await_health(check);
}

/* A lock is kept until the lines that were written under it are committed. Where a replica is gone
 * for good, or cannot catch up past damage, the operator elects a leader or lowers the minimum ISR,
 * or with no replica left restarts the writers' nodes. */
static void wind_down(struct final_check *check, struct workload *workload)
{
    struct world *world = check->world;
    bool restarted = false;
    uint64_t allowed_ms = copying_ms(world);
    reset_deadline(check);
    while (!workload_wind_down(workload)) {
        check->deadline_ms += more_copying_ms(world, &allowed_ms);
        lift_quotas(check);
        REQUIRE(world, wait_a_little(check), "a call never ends");
        if (world_now_ms(world) + FINAL_CHECK_TIMEOUT_MS / 2 < check->deadline_ms)
            continue;

        bool no_replica_left = false;
        for (struct partition_model *partition = world->oracle->partitions; partition;
             partition = partition->next) {
            if (partition->removed)
                continue;
            bool stuck = partition->leadership.leader && is_beyond_repair(check, partition);
            operate(check, partition,
                    stuck ? partition->leadership.isr : survivors_of(check, partition));
            no_replica_left |= !partition->leadership.leader && !survivors_of(check, partition);
        }
        NODESET_FOREACH(id, no_replica_left && !restarted ? world_hosts(world) : 0)
            machine_stop(world->machines[id]);
        if (no_replica_left && !restarted)
            reset_deadline(check); /* A stop may take all of delivery.timeout.ms. */
        restarted |= no_replica_left;
    }
}

void final_check_run(struct world *world, struct workload *workload)
{
    struct final_check check = {.world = world};
    wind_down(&check, workload);
    world->only_slow = false;
    await_health(&check);
    grant_all_rights(&check);

    /* Of a crowd's files only some are written again, though all are read. */
    uint32_t stride = crowd_of_seed(world->options.seed) == CROWD_NONE
                          ? 1
                          : 1 + HASH_COUNT(world->oracle->files) / 50;
    for (const struct file_model *file = world->oracle->files; file; file = file->hh.next) {
        if (file->id % stride != 0)
            continue;
        if (file->id == file->chain && !file->ended && is_usable(&check, file->partition))
            write_everywhere(&check, file);
        await_health(&check);
    }
    for (const struct partition_model *partition = world->oracle->partitions; partition;
         partition = partition->next)
        end_rotation(&check, partition);
    if (random_percent(&world->random, 15))
        switch_off_and_on(&check);

    world->calm = true;
    for (const struct file_model *file = world->oracle->files; file; file = file->hh.next) {
        if (!file->removed && is_usable(&check, file->partition))
            read_everywhere(&check, file);
    }
}
