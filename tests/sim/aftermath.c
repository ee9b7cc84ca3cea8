#include "tests/sim/aftermath.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "replication/metadata/rotation_chain.h"
#include "tests/sim/client.h"
#include "tests/sim/operator.h"
#include "tests/sim/rotation_chains.h"

enum { POLL_MS = 50 };

struct aftermath {
    struct world *world;
    nodeset gone; /* Nodes that refuse to run, having lost their own state or their place. */
    uint64_t deadline_ms;
};

static void be_patient(struct aftermath *aftermath)
{
    aftermath->deadline_ms = world_now_ms(aftermath->world) + AFTERMATH_PATIENCE_MS;
}

/* Whether it was removed, and knows of no member that could tell it so. */
static bool is_stranded(const struct aftermath *aftermath, const struct machine *machine)
{
    nodeset shut_out = operator_shut_out(aftermath->world);
    nodeset known = node_metadata(machine->node)->members | machine->joined.members;
    return nodeset_has(shut_out, machine->id) && !(known & ~shut_out & ~aftermath->gone);
}

/* Does what a supervisor would: restarts any node that exits, unless it says that it cannot run. */
static void supervise(struct aftermath *aftermath)
{
    NODESET_FOREACH(id, aftermath->world->everyone & ~aftermath->gone) {
        struct machine *machine = aftermath->world->machines[id];
        if (machine->node && is_stranded(aftermath, machine))
            machine_stop(machine);
        if (machine->node)
            continue;
        if (nodeset_has(operator_shut_out(aftermath->world), id)) {
            aftermath->gone |= nodeset_of(id);
            continue;
        }
        bool ruined = machine->wiped || machine->state_damaged;
        bool failed_on_a_sound_disk =
            machine->failure.code && machine->faults_at_start == machine->disk->fault_count;
        if (ruined && failed_on_a_sound_disk) {
            REQUIRE(aftermath->world, machine->failure.remedy[0], "node %u names no remedy for: %s",
                    id, machine->failure.cause);
            aftermath->gone |= nodeset_of(id);
        } else {
            machine_start(machine);
        }
    }
}

/* Returns false once it is too late. */
static bool wait_a_little(struct aftermath *aftermath)
{
    supervise(aftermath);
    world_run(aftermath->world, POLL_MS);
    return world_now_ms(aftermath->world) < aftermath->deadline_ms;
}

static int answer(struct client *client)
{
    struct world *world = client->machine->world;
    uint64_t limit_ms = world_now_ms(world) + AFTERMATH_PATIENCE_MS;
    while (client->busy)
        REQUIRE(world, world_step(world, limit_ms), "node %u never answers", client->machine->id);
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

static nodeset survivors_of(const struct aftermath *aftermath, const struct ledger *ledger)
{
    return ledger->removed ? 0 : leadership_replicas(&ledger->leadership) & ~aftermath->gone;
}

/* Whether the leader may have a damaged record of which no other replica has a sound copy. Nobody
 * can then copy its log. */
static bool is_beyond_repair(const struct aftermath *aftermath, struct ledger *ledger)
{
    const struct shadow *leader = &ledger->shadows[ledger->leadership.leader];
    if (!leader->damaged)
        return false;
    NODESET_FOREACH(id, survivors_of(aftermath, ledger)) {
        struct shadow *other = &ledger->shadows[id];
        if (!other->damaged && other->committed >= MIN(leader->damaged_count, leader->committed))
            return false;
    }
    return true;
}

/* Does what the error messages advise when a replica will never return. */
static void operate(struct aftermath *aftermath, const struct ledger *ledger)
{
    struct world *world = aftermath->world;
    const struct leadership *leadership = &ledger->leadership;
    nodeset survivors = survivors_of(aftermath, ledger);
    node_id id = random_node(&world->random, survivors & running(world));
    if (!id || survivors == leadership_replicas(leadership))
        return;

    struct client *client = client_new(world, id);
    struct command command = {
        .type = COMMAND_CONFIGURE,
        .partition = ledger->id,
        .patch = {.given = 1U << SETTING_MIN_ISR, .value[SETTING_MIN_ISR] = 1},
    };
    if (!leadership->leader && ((leadership->elr | leadership->last_known) & aftermath->gone))
        client_elect(client, ledger->id, 0, true);
    answer(client);
    if (ledger->settings.value[SETTING_MIN_ISR] > nodeset_count(survivors) && client_ready(client))
        client_submit(client, &command);
    answer(client);
    client_free(client);
}

/* Whether the partition has got where it is going, as far as it can without the nodes that are
 * gone. */
static bool is_settled(const struct aftermath *aftermath, const struct ledger *ledger)
{
    const struct leadership *leadership = &ledger->leadership;
    if (leadership->target.count)
        return placement_set(&leadership->target) & aftermath->gone;
    const struct metadata *metadata = aftermath->world->oracle->metadata;
    if ((leadership_replicas(leadership) & metadata->leaving) &&
        !(metadata_staying(metadata) & aftermath->gone))
        return false;
    node_id first = leadership->replicas[0];
    uint64_t return_ms = ledger->settings.value[SETTING_LEADER_RETURN_MS];
    return leadership->leader == first || leadership->leader == leadership->chosen ||
           nodeset_has(aftermath->gone, first) || !return_ms ||
           return_ms > AFTERMATH_PATIENCE_MS / 2;
}

static struct ledger *find_unhealthy(struct aftermath *aftermath)
{
    for (struct ledger *ledger = aftermath->world->oracle->ledgers; ledger; ledger = ledger->next) {
        nodeset survivors = survivors_of(aftermath, ledger);
        if (survivors)
            operate(aftermath, ledger);
        survivors = survivors_of(aftermath, ledger);
        bool healthy = oracle_in_sync(ledger, survivors) && is_settled(aftermath, ledger);
        if (survivors && !healthy && !is_beyond_repair(aftermath, ledger))
            return ledger;
    }
    return NULL;
}

static bool are_all_in_touch(const struct aftermath *aftermath)
{
    const struct world *world = aftermath->world;
    nodeset present = world->everyone & ~aftermath->gone;
    NODESET_FOREACH(id, present) {
        const struct machine *machine = world->machines[id];
        if (!machine->node || machine->stopping || machine->wiped ||
            node_up(machine->node) != present ||
            machine_registered_start(machine) != machine->start_count ||
            node_metadata(machine->node)->index != world->oracle->metadata->index)
            return false;
    }
    const struct metadata *metadata = world->oracle->metadata;
    return metadata->live == present && !(metadata->full & present) && operator_at_rest(world);
}

static void await_health(struct aftermath *aftermath)
{
    struct world *world = aftermath->world;
    be_patient(aftermath);
    for (;;) {
        bool in_touch = are_all_in_touch(aftermath);
        const struct ledger *ledger = in_touch ? find_unhealthy(aftermath) : NULL;
        if (in_touch && !ledger && are_all_in_touch(aftermath))
            return;
        if (wait_a_little(aftermath))
            continue;
        REQUIRE(world, ledger, "the nodes never get back in touch: %s are live",
                text_nodes(world->oracle->metadata->live).text);
        world_fail(world, "%s never gets back in sync: its ISR is {%s}", ledger->name,
                   text_nodes(ledger->leadership.isr).text);
    }
}

/* Writing and reading */

static bool is_usable(const struct aftermath *aftermath, const struct ledger *ledger)
{
    nodeset survivors = survivors_of(aftermath, ledger);
    return survivors && oracle_in_sync(ledger, survivors);
}

static bool try_writing(struct client *client, uint64_t chain)
{
    const struct meta_file *file =
        rotation_chain_live(client->machine->world->oracle->metadata, chain);
    if (!client_ready(client) || client_open(client, file->id) < 0)
        return false;
    client_write_lines(client, 1, 5, false);
    if (answer(client) == 0)
        client_sync(client);
    bool done = answer(client) == 0;
    if (client->handle)
        client_close(client);
    return done;
}

static void write_everywhere(struct aftermath *aftermath, const struct file_truth *file)
{
    struct world *world = aftermath->world;
    NODESET_FOREACH(id, world->everyone & ~aftermath->gone) {
        struct client *client = client_new(world, id);
        be_patient(aftermath);
        while (!try_writing(client, file->chain) && !is_beyond_repair(aftermath, file->ledger) &&
               !nodeset_has(aftermath->gone, id))
            REQUIRE(world, wait_a_little(aftermath), "node %u never writes again: %s", id,
                    client->problem.cause);
        client_free(client);
    }
}

/* Waits for rotation and retention to catch up, and then has the files stay as they are. */
static void end_rotation(struct aftermath *aftermath, const struct ledger *ledger)
{
    struct world *world = aftermath->world;
    be_patient(aftermath);
    while (is_usable(aftermath, ledger) && !rotation_chains_within_limits(ledger))
        REQUIRE(world, wait_a_little(aftermath), "%s stays over its limits", ledger->name);

    struct command command = {.type = COMMAND_CONFIGURE, .partition = ledger->id};
    for (enum setting each = SETTING_ROTATE_BYTES; each <= SETTING_RETENTION_MS; each++)
        command.patch.given |= ledger->settings.value[each] ? 1U << each : 0;
    for (bool done = ledger->removed || !command.patch.given; !done;) {
        await_health(aftermath);
        struct client *client = client_new(world, nodeset_first(running(world)));
        client_submit(client, &command);
        done = answer(client) == 0;
        client_free(client);
    }
    await_health(aftermath);
}

/* Whether every replica was damaged, or has been copied from one that was. */
static bool may_be_unreadable(const struct aftermath *aftermath, const struct file_truth *file)
{
    NODESET_FOREACH(id, survivors_of(aftermath, file->ledger)) {
        if (!file->ledger->shadows[id].damaged)
            return false;
    }
    return true;
}

static void read_through_mount(struct aftermath *aftermath, const struct file_truth *file,
                               node_id id)
{
    struct world *world = aftermath->world;
    struct client *client = client_new(world, id);
    REQUIRE(world, client_open(client, file->id) == 0, "node %u lacks file %" PRIu64, id, file->id);
    uint64_t position = 0;
    do {
        client_read(client, position, READ_BYTES_MAX);
        if (answer(client) == -EIO && may_be_unreadable(aftermath, file))
            break;
        size_t size = MIN(file->content.size - position, READ_BYTES_MAX);
        REQUIRE(world,
                client->rc == 0 && client->bytes.size == size &&
                    (!size || memcmp(client->bytes.data, file->content.data + position, size) == 0),
                "node %u does not end up with file %" PRIu64 " as committed. %s", id, file->id,
                client->problem.cause);
        position += size;
    } while (position < file->content.size);
    client_close(client);
    client_free(client);
}

/* The mount may have answered from a peer. By now it must also have mended its own copy. */
static bool has_own_copy(const struct shadow *shadow, const struct file_truth *file)
{
    for (uint64_t position = 0; position < file->content.size;) {
        struct slice bytes;
        struct damage damage;
        if (!shadow->log ||
            log_read(shadow->log, file->id, position, READ_BYTES_MAX, true, &bytes, &damage) < 0 ||
            bytes.size == 0 || bytes.size > file->content.size - position ||
            memcmp(bytes.data, file->content.data + position, bytes.size) != 0)
            return false;
        position += bytes.size;
    }
    return true;
}

static void read_everywhere(struct aftermath *aftermath, const struct file_truth *file)
{
    struct world *world = aftermath->world;
    NODESET_FOREACH(id, world->everyone & ~aftermath->gone) {
        const struct shadow *shadow = &file->ledger->shadows[id];
        read_through_mount(aftermath, file, id);
        if (!nodeset_has(survivors_of(aftermath, file->ledger), id) ||
            may_be_unreadable(aftermath, file))
            continue;
        be_patient(aftermath);
        while (machine_enter(shadow->machine), !has_own_copy(shadow, file)) {
            REQUIRE(world, shadow->damaged && wait_a_little(aftermath),
                    "node %u's own copy of file %" PRIu64 " is wrong", id, file->id);
            read_through_mount(aftermath, file, id);
        }
        if (shadow->damaged) {
            world->calm = false;
            await_health(aftermath);
            world->calm = true;
        }
    }
}

/* A cluster that was shut down loses nothing when its hosts are switched off. */
static void switch_off_and_on(struct aftermath *aftermath)
{
    struct world *world = aftermath->world;
    NODESET_FOREACH(id, world->everyone)
        machine_stop(world->machines[id]);
    be_patient(aftermath);
    while (running(world))
        REQUIRE(world, world_step(world, aftermath->deadline_ms), "nodes %s never stop",
                text_nodes(running(world)).text);

    for (struct ledger *ledger = world->oracle->ledgers; ledger; ledger = ledger->next) {
        for (size_t i = 0; i < ledger->history.count; i++)
            ledger->history.records[i]->synced = true;
    }
    NODESET_FOREACH(id, world->everyone)
        machine_power_cut(world->machines[id], POWER_CUT_DROP);
    await_health(aftermath);
}

/* A lock is kept until the lines that were written under it have a leader. Where the last one is
 * gone for good, the operator elects another, or with no replica left restarts the writers' nodes.
 */
static void wind_down(struct aftermath *aftermath, struct workload *workload)
{
    struct world *world = aftermath->world;
    bool restarted = false;
    be_patient(aftermath);
    while (!workload_wind_down(workload)) {
        REQUIRE(world, wait_a_little(aftermath), "a call never ends");
        if (world_now_ms(world) + AFTERMATH_PATIENCE_MS / 2 < aftermath->deadline_ms)
            continue;

        bool hopeless = false;
        for (struct ledger *ledger = world->oracle->ledgers; ledger; ledger = ledger->next) {
            if (ledger->removed || ledger->leadership.leader)
                continue;
            operate(aftermath, ledger);
            hopeless |= !survivors_of(aftermath, ledger);
        }
        NODESET_FOREACH(id, hopeless && !restarted ? running(world) : 0)
            machine_stop(world->machines[id]);
        restarted |= hopeless;
    }
}

void aftermath_check(struct world *world, struct workload *workload)
{
    struct aftermath aftermath = {.world = world};
    wind_down(&aftermath, workload);
    await_health(&aftermath);

    for (const struct file_truth *file = world->oracle->files; file; file = file->hh.next) {
        if (file->id == file->chain && !file->ended && is_usable(&aftermath, file->ledger))
            write_everywhere(&aftermath, file);
        await_health(&aftermath);
    }
    for (const struct ledger *ledger = world->oracle->ledgers; ledger; ledger = ledger->next)
        end_rotation(&aftermath, ledger);
    if (random_percent(&world->random, 15))
        switch_off_and_on(&aftermath);

    world->calm = true;
    for (const struct file_truth *file = world->oracle->files; file; file = file->hh.next) {
        if (!file->removed && is_usable(&aftermath, file->ledger))
            read_everywhere(&aftermath, file);
    }
}
