#include "tests/sim/machine.h"

#include <inttypes.h>
#include <string.h>

#include "replication/metadata/membership.h"
#include "tests/sim/client.h"
#include "tests/sim/links.h"
#include "tests/sim/operator.h"
#include "tests/sim/oracle.h"
#include "tests/sim/oracle_clients.h"
#include "tests/sim/process.h"
#include "tests/sim/read_checks.h"
#include "tests/sim/uplinks.h"

static struct machine *entered;

void machine_enter(struct machine *machine)
{
    entered = machine;
}

struct machine *machine_entered(void)
{
    return entered;
}

struct machine *machine_new(struct world *world, node_id id)
{
    struct machine *machine = memory_zeroed(sizeof *machine);
    machine->world = world;
    machine->id = id;
    machine->disk = sim_disk_new(random_next(&world->random));
    machine->powered = true;
    machine->uptime_offset_ms = 1 + random_below(&world->random, 100000);
    machine->wall_offset_ns = (int64_t)random_below(&world->random, 5000) * NS_PER_MS;
    return machine;
}

void machine_free(struct machine *machine)
{
    assert(!machine->node);
    if (entered == machine)
        entered = NULL;
    sim_disk_free(machine->disk);
    free(machine->uplinks);
    free(machine);
}

static void lose_power(struct machine *machine)
{
    static const char *const fates[] = {"lost", "kept", "lost, torn or kept"};
    TRACE(machine->world, machine->id, "LOSES POWER: unsynced writes are %s", fates[machine->cut]);
    machine->world->reached[PATH_POWER_CUT]++;
    sim_keeper_give_up(machine);
    sim_disk_power_cut(machine->disk, machine->cut);
    machine->powered = false;
    machine->power_lost_us = machine->world->timeline.now_us;
    machine->boot_count++;
    read_checks_forget(machine->world->oracle, machine->id);
}

/* With a dead disk this is a crash; otherwise the process exits. */
static void end_process(struct machine *machine)
{
    struct world *world = machine->world;
    bool crashed = machine->disk->dead;
    process_end(machine);
    sim_keeper_end(machine);
    if (!crashed || !machine->keeper.wanted)
        sim_keeper_give_up(machine);
    read_checks_restart(world->oracle, machine->id);
    REQUIRE(world, machine->disk->open_count == 0, "node %u left %u descriptors open", machine->id,
            machine->disk->open_count);

    if (crashed && machine->power_cut_pending)
        lose_power(machine);
    else
        TRACE(world, machine->id, "%s", crashed ? "CRASHES" : "EXITS");
    sim_disk_revive(machine->disk);
    machine->power_cut_pending = machine->stopping = machine->paused = false;
    if (machine->client)
        uplinks_detach(machine->uplinks);
    else
        links_detach(world->links, machine->id);
}

/* Such a node stops by itself. */
static bool is_unneeded(const struct machine *machine)
{
    const struct metadata *metadata = machine->world->oracle->metadata;
    return !machine->client &&
           nodeset_has(membership_released(metadata) | ~metadata->members, machine->id);
}

/* A node may give up only when it is shut out, or its disk has given it cause. One that stops fails
 * if it leaves lines undelivered. */
static void check_failure(struct machine *machine)
{
    const struct problem *failure = &machine->failure;
    TRACE(machine->world, machine->id, "fails: %s; %s", failure->cause, failure->remedy);
    if (failure->code == -ECANCELED && (machine->stopping || is_unneeded(machine)))
        return;
    if (nodeset_has(operator_shut_out(machine->world), machine->id) ||
        oracle_clients_removed(machine)) {
        machine->world->reached[machine->client ? PATH_CLIENT_REMOVED : PATH_REMOVED_REFUSED]++;
        return;
    }
    machine->world->reached[machine->wiped ? PATH_WIPED_REFUSED : PATH_NODE_FAILED]++;
    REQUIRE(machine->world,
            machine->wiped || machine->state_damaged ||
                machine->disk->fault_count > machine->faults_at_start,
            "node %u failed without cause: %s", machine->id, failure->cause);
}

bool machine_reap(struct machine *machine)
{
    if (machine->disk->dead) {
        machine->world->reached[PATH_CRASH_BETWEEN_CALLS]++;
    } else if (!node_stopped(machine->node)) {
        return false;
    } else if (node_failure(machine->node)) {
        machine->failure = *node_failure(machine->node);
        check_failure(machine);
    } else {
        REQUIRE(machine->world, machine->stopping || is_unneeded(machine),
                "node %u stopped unasked", machine->id);
        machine->world->reached[machine->stopping ? PATH_GRACEFUL_STOP : PATH_NODE_DEPARTS]++;
    }
    end_process(machine);
    return true;
}

int machine_start(struct machine *machine)
{
    assert(!machine->node);
    TRACE(machine->world, machine->id, "STARTS");
    machine->powered = true;
    machine->start_count++;
    machine->failure.code = 0;
    machine->faults_at_start = machine->disk->fault_count;

    sim_keeper_begin(machine);
    int rc = process_begin(machine);
    if (rc == 0 && machine_alive(machine))
        sim_keeper_resume(machine);
    if (machine->disk->dead) {
        machine->world->reached[PATH_CRASH_IN_RECOVERY]++;
        machine->failure.code = 0;
        rc = -EIO;
    } else if (rc < 0) {
        check_failure(machine);
    }
    if (rc < 0) {
        end_process(machine);
        return rc;
    }
    machine->failure.code = 0;
    if (machine->client)
        machine->mount_id = client_mount_id(node_client(machine->node));
    else
        links_attach(machine->world->links, machine->id);
    return 0;
}

void machine_stop(struct machine *machine)
{
    if (!machine->node || machine->stopping)
        return;
    TRACE(machine->world, machine->id, "IS TOLD TO STOP");
    machine_pause(machine, false);
    machine->stopping = true;
    machine_enter(machine);
    node_stop(machine->node);
    machine_wake(machine, 0);
}

void machine_crash(struct machine *machine)
{
    if (!machine->node)
        return;
    machine->disk->dead = true;
    end_process(machine);
}

void machine_power_cut(struct machine *machine, enum power_cut cut)
{
    machine->cut = cut;
    machine->power_cut_pending = machine->node != NULL;
    if (machine->node)
        machine_crash(machine);
    else
        lose_power(machine);
}

void machine_crash_after(struct machine *machine, uint64_t calls)
{
    machine->power_cut_pending = false;
    sim_disk_crash_after(machine->disk, calls);
}

void machine_power_cut_after(struct machine *machine, uint64_t calls, enum power_cut cut)
{
    machine->power_cut_pending = true;
    machine->cut = cut;
    sim_disk_crash_after(machine->disk, calls);
}

void machine_wipe(struct machine *machine)
{
    machine_crash(machine);
    TRACE(machine->world, machine->id, "IS WIPED");
    sim_keeper_give_up(machine);
    sim_disk_wipe(machine->disk);
    machine->wiped = true;
    read_checks_forget(machine->world->oracle, machine->id);
}

/* A replica is in partitions/NAME.ID, and the simulator puts no dot in a name. */
static void record_damage(struct machine *machine, const char *path)
{
    static const char prefix[] = DATA_DIRECTORY "/partitions/";
    TRACE(machine->world, machine->id, "A BIT FLIPS in %s", path);
    if (strncmp(path, prefix, strlen(prefix)) == 0) {
        const char *name = path + strlen(prefix);
        oracle_damage(machine->world->oracle, machine->id, name, strcspn(name, "./"));
    } else if (strcmp(path, DATA_DIRECTORY "/ring") == 0) {
        for (const struct partition_model *partition = machine->world->oracle->partitions;
             partition; partition = partition->next)
            oracle_damage(machine->world->oracle, machine->id, partition->name,
                          strlen(partition->name));
    } else if (strncmp(path, LOST_DIRECTORY, strlen(LOST_DIRECTORY)) != 0) {
        machine->state_damaged = true;
    }
}

bool machine_flip(struct machine *machine, const char *path, uint64_t position)
{
    bool flipped = sim_disk_flip(machine->disk, path, position);
    if (flipped)
        record_damage(machine, path);
    return flipped;
}

bool machine_flip_random(struct machine *machine, const char *part)
{
    char *path = sim_disk_flip_random(machine->disk, part);
    if (!path)
        return false;
    record_damage(machine, path);
    free(path);
    return true;
}

void machine_fill_disk(struct machine *machine, uint64_t free_bytes)
{
    if (free_bytes == NEVER)
        free_bytes = (uint64_t)MIB * MIB;
    TRACE(machine->world, machine->id, "DISK has %" PRIu64 " bytes free", free_bytes);
    machine->disk->capacity_bytes = machine->disk->used_bytes + free_bytes;
}

static void set_blocked(struct machine *machine, bool *flag, bool value, const char *what)
{
    if (*flag == value)
        return;
    TRACE(machine->world, machine->id, "%s %s", what, value ? "HANGS" : "GOES ON");
    *flag = value;
    if (!value)
        process_wake(machine);
}

void machine_pause(struct machine *machine, bool paused)
{
    set_blocked(machine, &machine->paused, paused && machine->node, "PROCESS");
}

void machine_hang_workers(struct machine *machine, bool hung)
{
    set_blocked(machine, &machine->workers_hung, hung, "DISK");
}

void machine_hang_quorum(struct machine *machine, bool hung)
{
    set_blocked(machine, &machine->quorum_hung, hung, "QUORUM");
}

uint32_t machine_registered_start(const struct machine *machine)
{
    const struct meta_node *member = machine->world->oracle->metadata->nodes[machine->id];
    return member ? (uint32_t)MAX(member->certificate_expiry_s - CERTIFICATE_EXPIRY_S, 0) : 0;
}

void machine_wake(struct machine *machine, uint64_t delay_us)
{
    if (machine->node && !machine->paused)
        timeline_hasten(&machine->world->timeline, &machine->turn, delay_us);
}
