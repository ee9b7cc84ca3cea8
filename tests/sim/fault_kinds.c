#include "tests/sim/fault_kinds.h"

#include <utlist.h>

#include "tests/sim/clocks.h"
#include "tests/sim/describe.h"
#include "tests/sim/fleet.h"
#include "tests/sim/operator.h"
#include "tests/sim/oracle.h"

/* Choices */

static const struct leadership *some_leadership(struct faults *faults)
{
    const struct leadership *chosen = NULL;
    uint64_t count = 0;
    for (struct partition_model *partition = faults->world->oracle->partitions; partition;
         partition = partition->next) {
        if (!partition->removed && random_below(faults->random, ++count) == 0)
            chosen = &partition->leadership;
    }
    return chosen;
}

/* Mostly one that matters just now. */
static struct machine *some_machine(struct faults *faults)
{
    struct world *world = faults->world;
    const struct leadership *leadership = some_leadership(faults);
    node_id id = random_node(faults->random, world->everyone), better = 0;
    uint64_t roll = random_below(faults->random, 100);
    if (leadership && roll < 35)
        better = leadership->leader;
    else if (leadership && roll < 70)
        better = random_node(faults->random, leadership->isr | leadership->elr);
    else if (world->machines[id]->node && roll < 80)
        better = client_controller(node_client(world->machines[id]->node));
    return world->machines[better ? better : id];
}

static nodeset some_group(struct faults *faults)
{
    const struct leadership *leadership = some_leadership(faults);
    uint64_t roll = random_below(faults->random, 3);
    if (leadership && roll == 0)
        return leadership->isr | leadership->elr;
    return faults->world->everyone & (roll == 1 ? ~(nodeset)0 : random_next(faults->random));
}

/* From a blink to well past the time in which a silent node is fenced. */
static uint64_t some_duration_us(struct faults *faults)
{
    uint32_t timeout_ms = faults->world->options.timeout_ms;
    uint32_t longest_ms = RANDOM_OF(faults->random, 20, 300, timeout_ms, 2 * timeout_ms, 5000);
    return random_below(faults->random, (uint64_t)longest_ms * US_PER_MS);
}

static enum power_cut some_cut(struct faults *faults)
{
    return RANDOM_OF(faults->random, POWER_CUT_DROP, POWER_CUT_RANDOM, POWER_CUT_RANDOM);
}

static uint64_t some_calls(struct faults *faults)
{
    return random_below(faults->random, RANDOM_OF(faults->random, 4, 20, 100));
}

/* Faults that last */

static void end_fault(struct timeline_entry *timer)
{
    struct active_fault *fault = CONTAINER_OF(timer, struct active_fault, timer);
    DL_DELETE(fault->faults->active, fault);
    fault->undo(fault);
    free(fault);
}

struct active_fault *fault_kinds_undo_later(struct faults *faults, struct machine *machine,
                                            void (*undo)(struct active_fault *fault))
{
    struct active_fault *fault = memory_zeroed(sizeof *fault);
    *fault = (struct active_fault){
        .timer.fire = end_fault, .faults = faults, .undo = undo, .machine = machine};
    DL_APPEND(faults->active, fault);
    timeline_hasten(&faults->world->timeline, &fault->timer, some_duration_us(faults));
    return fault;
}

/* Processes and hosts */

static void crash(struct faults *faults, struct machine *machine)
{
    if (random_percent(faults->random, 30))
        machine_crash(machine);
    else
        machine_crash_after(machine, some_calls(faults));
}

static void cut_power(struct faults *faults, struct machine *machine)
{
    enum power_cut cut = some_cut(faults);
    if (random_percent(faults->random, 50))
        machine_power_cut(machine, cut);
    else
        machine_power_cut_after(machine, some_calls(faults), cut);
}

static void black_out(struct faults *faults, struct machine *machine)
{
    nodeset group = some_group(faults) | nodeset_of(machine->id);
    NODESET_FOREACH(id, group)
        machine_power_cut(faults->world->machines[id], some_cut(faults));
}

static void reboot_if_down(struct active_fault *fault)
{
    if (!fault->machine->node)
        machine_power_cut(fault->machine, some_cut(fault->faults));
}

static void stop(struct faults *faults, struct machine *machine)
{
    nodeset group = nodeset_of(machine->id);
    if (random_percent(faults->random, 20))
        group |= some_group(faults);
    NODESET_FOREACH(id, group) {
        machine_stop(faults->world->machines[id]);
        if (random_percent(faults->random, 40))
            fault_kinds_undo_later(faults, faults->world->machines[id], reboot_if_down);
    }
}

static void resume(struct active_fault *fault)
{
    machine_pause(fault->machine, false);
}

static void freeze(struct faults *faults, struct machine *machine)
{
    machine_pause(machine, true);
    fault_kinds_undo_later(faults, machine, resume);
}

void fault_kinds_restart(struct active_fault *fault)
{
    struct faults *faults = fault->faults;
    faults->restarting &= ~nodeset_of(fault->machine->id);
    if (random_percent(faults->random, faults->crash_again_percent)) {
        uint64_t calls = random_below(faults->random, 200);
        if (random_percent(faults->random, 50))
            machine_crash_after(fault->machine, calls);
        else
            machine_power_cut_after(fault->machine, calls, some_cut(faults));
    }
    machine_start(fault->machine);
}

/* The network */

static void mend(struct active_fault *fault)
{
    links_mend(fault->faults->world->links, fault->from, fault->to);
    links_mend(fault->faults->world->links, fault->to, fault->from);
}

static struct active_fault *cut(struct faults *faults, nodeset from, nodeset to, bool both_ways)
{
    links_cut(faults->world->links, from, to);
    if (both_ways)
        links_cut(faults->world->links, to, from);
    struct active_fault *fault = fault_kinds_undo_later(faults, NULL, mend);
    fault->from = from;
    fault->to = to;
    return fault;
}

static void split(struct faults *faults, struct machine *machine)
{
    nodeset side = nodeset_of(machine->id);
    if (random_percent(faults->random, 30))
        side |= faults->world->everyone & random_next(faults->random);
    cut(faults, side, faults->world->everyone & ~side, true);
}

static void leave_alone(struct active_fault *fault)
{
    mend(fault);
    const struct oracle *oracle = fault->faults->world->oracle;
    for (const struct partition_model *partition = oracle->partitions; partition;
         partition = partition->next) {
        if (partition->leadership.leader &&
            (leadership_replicas(&partition->leadership) & fault->from))
            machine_crash(fault->faults->world->machines[partition->leadership.leader]);
    }
}

/* A follower is cut off for long, and its leaders die just as it returns. */
static void strand(struct faults *faults, struct machine *machine)
{
    const struct leadership *leadership = some_leadership(faults);
    nodeset followers =
        leadership && leadership->leader ? leadership->isr & ~nodeset_of(leadership->leader) : 0;
    nodeset one = nodeset_of(followers ? random_node(faults->random, followers) : machine->id);
    struct active_fault *fault = cut(faults, one, faults->world->everyone & ~one, true);
    fault->undo = leave_alone;
    timeline_cancel(&faults->world->timeline, &fault->timer);
    timeline_hasten(&faults->world->timeline, &fault->timer,
                    random_between(faults->random, 3000, 6000) * US_PER_MS);
}

static void cut_some_links(struct faults *faults, struct machine *machine)
{
    nodeset one = nodeset_of(machine->id), others = some_group(faults) & ~one;
    uint64_t way = random_below(faults->random, 3);
    cut(faults, way == 0 ? others : one, way == 0 ? one : others, way == 2);
}

static void drop_connections(struct faults *faults, struct machine *machine)
{
    nodeset peers = some_group(faults) & ~nodeset_of(machine->id);
    NODESET_FOREACH(id, peers)
        links_drop(faults->world->links, machine->id, id,
                   RANDOM_OF(faults->random, LANE_CONTROL, LANE_DATA, LANE_DATA));
}

static void speed_up(struct active_fault *fault)
{
    links_slow(fault->faults->world->links, fault->machine->id, 0);
}

static void slow_down(struct faults *faults, struct machine *machine)
{
    links_slow(faults->world->links, machine->id, RANDOM_OF(faults->random, 5000, 50000, 400000));
    fault_kinds_undo_later(faults, machine, speed_up);
}

/* It often outlasts other faults, since a node takes seconds to be sure of it. */
static void block_data(struct faults *faults, struct machine *machine)
{
    struct active_fault *fault = fault_kinds_undo_later(faults, NULL, mend);
    fault->from = nodeset_of(machine->id);
    fault->to = some_group(faults) & ~fault->from;
    links_block(faults->world->links, fault->to, fault->from);
    if (random_percent(faults->random, 50))
        links_block(faults->world->links, fault->from, fault->to);
    timeline_cancel(&faults->world->timeline, &fault->timer);
    timeline_hasten(&faults->world->timeline, &fault->timer,
                    random_between(faults->random, 1000, 12000) * US_PER_MS);
}

static enum fate hold_by_rule(void *context, const struct delivery *delivery)
{
    const struct held_messages *rule = context;
    return delivery->message->type == rule->type && (!rule->to || delivery->to == rule->to)
               ? FATE_HOLD
               : FATE_PASS;
}

static void release_messages(struct active_fault *fault)
{
    TRACE(fault->faults->world, 0, "HELD MESSAGES go on");
    links_set_filter(fault->faults->world->links, NULL, NULL);
}

static void hold_messages(struct faults *faults, struct machine *machine)
{
    struct held_messages *rule = &faults->held_messages;
    rule->to = random_percent(faults->random, 70) ? machine->id : 0;
    rule->type = random_between(faults->random, MESSAGE_PROPOSE, MESSAGE_TYPE_COUNT - 1);
    if (random_percent(faults->random, 50))
        rule->type = RANDOM_OF(faults->random, MESSAGE_APPEND, MESSAGE_ACK, MESSAGE_PRODUCED);
    TRACE(faults->world, rule->to, "MESSAGES of type %u are held", rule->type);
    links_set_filter(faults->world->links, hold_by_rule, rule);
    fault_kinds_undo_later(faults, machine, release_messages);
}

static bool holds_command(void *context, const struct command *command)
{
    const struct faults *faults = context;
    return command->type == faults->held_commands;
}

static void release_commands(struct active_fault *fault)
{
    TRACE(fault->faults->world, 0, "HELD COMMANDS go on");
    fault->faults->world->holds_command = NULL;
}

static void hold_commands(struct faults *faults, struct machine *machine)
{
    faults->held_commands = random_between(faults->random, COMMAND_REGISTER, COMMAND_EXPIRE_FILE);
    TRACE(faults->world, 0, "COMMANDS %s are held", describe_command_type(faults->held_commands));
    faults->world->holds_command = holds_command;
    faults->world->holds_context = faults;
    fault_kinds_undo_later(faults, machine, release_commands);
}

/* Disks */

static void unhang(struct active_fault *fault)
{
    machine_hang_workers(fault->machine, false);
    machine_hang_quorum(fault->machine, false);
}

static void hang_disk(struct faults *faults, struct machine *machine)
{
    machine_hang_workers(machine, true);
    machine_hang_quorum(machine, random_percent(faults->random, 50));
    fault_kinds_undo_later(faults, machine, unhang);
}

static void hang_quorum(struct faults *faults, struct machine *machine)
{
    machine_hang_quorum(machine, true);
    fault_kinds_undo_later(faults, machine, unhang);
}

static void make_room(struct active_fault *fault)
{
    machine_fill_disk(fault->machine, NEVER);
}

static void fill_disks(struct faults *faults, struct machine *machine)
{
    nodeset group = nodeset_of(machine->id);
    if (random_percent(faults->random, 40))
        group |= some_group(faults);
    NODESET_FOREACH(id, group) {
        machine_fill_disk(faults->world->machines[id],
                          RANDOM_OF(faults->random, 0, 300, 5000, DISK_RESERVE_BYTES / 2,
                                    DISK_RESERVE_BYTES / 2, DISK_RESERVE_BYTES + 500));
        fault_kinds_undo_later(faults, faults->world->machines[id], make_room);
    }
}

static void cure_disk(struct active_fault *fault)
{
    TRACE(fault->faults->world, fault->machine->id, "DISK works again");
    struct sim_disk_faults *rates = &fault->machine->disk->faults;
    *rates = (struct sim_disk_faults){.cold = rates->cold};
}

static void fail_disk(struct faults *faults, struct machine *machine)
{
    struct sim_disk_faults *rates = &machine->disk->faults;
    rates->read = RANDOM_OF(faults->random, 0, 0, 0, 10, 100);
    rates->write = RANDOM_OF(faults->random, 0, 0, 3, 20, 100);
    rates->sync = RANDOM_OF(faults->random, 0, 10, 40, 100);
    TRACE(faults->world, machine->id, "DISK fails %u%% of reads, %u%% of writes, %u%% of syncs",
          rates->read, rates->write, rates->sync);
    fault_kinds_undo_later(faults, machine, cure_disk);
}

static void damage_log(struct faults *faults, struct machine *machine)
{
    machine_flip_random(random_percent(faults->random, 70) ? faults->victim : machine,
                        "/partitions/");
}

static void damage_anything(struct faults *faults, struct machine *machine)
{
    (void)machine;
    /* Once it runs on an old copy, a flip could only destroy the evidence of that. */
    if (faults->world->oracle->metadata->live == faults->world->everyone && !faults->victim->wiped)
        machine_flip_random(faults->victim, RANDOM_OF(faults->random, 0, 1) ? "" : "/quorum/");
    if (random_percent(faults->random, 50))
        machine_crash(faults->victim);
}

/* The node directory goes too, half the time, if the peers can tell without it. */
static void restore_old_copy(struct faults *faults, const struct backup *backup)
{
    struct machine *victim = faults->victim;
    bool whole =
        random_percent(faults->random, 50) && backup_is_known_false(backup, victim, WHOLE_HOST);
    if (victim->wiped || !(whole || backup_is_known_false(backup, victim, DATA_ONLY)))
        return;
    faults->genuine_starts = victim->start_count;
    backup_restore(backup, victim, whole ? WHOLE_HOST : DATA_ONLY);
}

static void wipe(struct faults *faults, struct machine *machine)
{
    (void)machine;
    restore_old_copy(faults, &(struct backup){0});
}

static void restore(struct faults *faults, struct machine *machine)
{
    (void)machine;
    if (faults->backup.paths.size)
        restore_old_copy(faults, &faults->backup);
    else if (faults->victim->node)
        backup_take(&faults->backup, faults->victim);
}

/* Clocks */

static void correct_clock(struct active_fault *fault)
{
    clocks_set(fault->machine, 0);
}

/* Only the victim's: nodes remember the clocks of those that are down. A cluster that has shrunk to
 * one node has no other to go by. */
static void step_clock(struct faults *faults, struct machine *machine)
{
    (void)machine;
    const struct world_options *options = &faults->world->options;
    if (options->node_count < 3 || options->spare_count)
        return;
    int64_t error_ms = RANDOM_OF(faults->random, 10000, 3600000, 20 * (uint32_t)DAY_MS);
    clocks_set(faults->victim, random_percent(faults->random, 60) ? error_ms : -error_ms);
    fault_kinds_undo_later(faults, faults->victim, correct_clock);
}

/* Operators */

static void change_members(struct faults *faults, struct machine *machine)
{
    (void)machine;
    operator_act(faults->world, faults->destructive ? nodeset_of(faults->victim->id) : ~(nodeset)0);
}

/* Clients */

static void mend_client(struct active_fault *fault)
{
    uplinks_cut(fault->machine->uplinks, fault->to, false);
}

/* Often for long enough to end its session. */
static void cut_client(struct faults *faults, struct machine *host)
{
    struct active_fault *fault = fault_kinds_undo_later(faults, host, mend_client);
    fault->to = some_group(faults);
    uplinks_cut(host->uplinks, fault->to, true);
    timeline_cancel(&faults->world->timeline, &fault->timer);
    timeline_hasten(&faults->world->timeline, &fault->timer, 3 * some_duration_us(faults));
}

static void drop_client(struct faults *faults, struct machine *host)
{
    uplinks_drop(host->uplinks, some_group(faults));
}

static void damage_client(struct faults *faults, struct machine *host)
{
    if (machine_flip_random(host, ""))
        crash(faults, host);
}

static struct machine *some_client_host(struct faults *faults)
{
    return faults->world->machines[random_node(faults->random, faults->world->client_hosts)];
}

static void strike_client(struct faults *faults, struct machine *machine)
{
    static void (*const strikes[])(struct faults *, struct machine *) = {
        crash,      crash,       cut_power,   stop,      freeze,     cut_client,    cut_client,
        cut_client, drop_client, drop_client, hang_disk, fill_disks, damage_client, fail_disk,
    };
    machine = some_client_host(faults);
    if (machine)
        strikes[random_below(faults->random, COUNT_OF(strikes))](faults, machine);
}

static void change_rights(struct faults *faults, struct machine *machine)
{
    machine = some_client_host(faults);
    if (machine)
        fleet_change_rights(machine);
}

/* The mix */

static const struct kind {
    void (*strike)(struct faults *faults, struct machine *machine);
    uint32_t weight;
    uint32_t seeds_percent; /* How many seeds have it at all. */
} kinds[] = {
    {crash, 12, 60},          {cut_power, 12, 60},
    {black_out, 4, 40},       {stop, 6, 40},
    {freeze, 8, 45},          {split, 10, 50},
    {cut_some_links, 10, 50}, {drop_connections, 10, 50},
    {slow_down, 6, 40},       {hold_messages, 8, 40},
    {hold_commands, 6, 40},   {hang_disk, 6, 35},
    {hang_quorum, 6, 35},     {fill_disks, 6, 25},
    {fail_disk, 8, 30},       {damage_log, 8, 25},
    {damage_anything, 3, 10}, {wipe, 2, 8},
    {restore, 8, 10},         {change_members, 20, 100},
    {strand, 12, 100},        {step_clock, 10, 40},
    {block_data, 4, 20},      {strike_client, 25, 90},
    {change_rights, 12, 50},
};

_Static_assert(COUNT_OF(kinds) == KIND_COUNT, "each kind has a weight");

void fault_kinds_choose_mix(struct faults *faults)
{
    const struct world_options *options = &faults->world->options;
    for (size_t i = 0; i < KIND_COUNT; i++) {
        bool destructive = kinds[i].strike == wipe || kinds[i].strike == restore ||
                           kinds[i].strike == damage_anything;
        bool of_clients = kinds[i].strike == strike_client || kinds[i].strike == change_rights;
        if ((of_clients && !options->client_host_count) ||
            (destructive && options->node_count < 3) ||
            (kinds[i].strike == change_members && !options->spare_count) ||
            (kinds[i].strike == strand && !options->reckless) ||
            !random_percent(faults->random, kinds[i].seeds_percent))
            continue;
        faults->weights[i] = kinds[i].weight * random_between(faults->random, 1, 4);
        faults->destructive |= destructive;
    }
}

void fault_kinds_inject(struct faults *faults)
{
    size_t kind = random_weighted(faults->random, faults->weights, KIND_COUNT);
    if (kind < KIND_COUNT)
        kinds[kind].strike(faults, some_machine(faults));
}
