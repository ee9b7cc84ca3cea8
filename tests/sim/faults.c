#include "tests/sim/faults.h"

#include <utlist.h>

#include "tests/sim/client.h"
#include "tests/sim/fault_kinds.h"
#include "tests/sim/oracle.h"

/* A read that a fault overtakes need no longer be fresh. */
static void end_calm(struct world *world)
{
    if (!world->calm)
        return;
    world->calm = false;
    struct sim_client *client;
    DL_FOREACH(world->clients, client)
        client->floor = 0;
}

static void inject(struct timeline_entry *timer)
{
    struct faults *faults = CONTAINER_OF(timer, struct faults, inject_timer);
    faults->begun = true;
    end_calm(faults->world);
    fault_kinds_inject(faults);
}

static void burst_before_fault(struct timeline_entry *timer)
{
    struct faults *faults = CONTAINER_OF(timer, struct faults, burst_timer);
    struct timeline *timeline = &faults->world->timeline;
    workload_burst(faults->workload);
    timeline_hasten(timeline, &faults->inject_timer,
                    random_below(faults->random, 10 * faults->world->options.network_delay_us));
    timeline_hasten(timeline, timer,
                    random_below(faults->random, 2 * (uint64_t)faults->interval_ms * US_PER_MS));
}

struct faults *faults_new(struct world *world, struct workload *workload)
{
    struct faults *faults = memory_zeroed(sizeof *faults);
    struct random *random = &world->random;
    faults->world = world;
    faults->random = random;
    faults->workload = workload;
    fault_kinds_choose_mix(faults);
    faults->interval_ms = RANDOM_OF(random, 200, 500, 1000, 2000);
    faults->follow_up_percent = RANDOM_OF(random, 0, 5, 20);
    faults->crash_again_percent = RANDOM_OF(random, 0, 0, 10, 30);
    faults->victim = world->machines[random_node(random, world->everyone)];
    NODESET_FOREACH(id, world->everyone)
        world->machines[id]->disk->faults.cold = RANDOM_OF(random, 0, 0, 5, 50);

    faults->burst_timer.fire = burst_before_fault;
    faults->inject_timer.fire = inject;
    timeline_hasten(&world->timeline, &faults->burst_timer,
                    random_percent(random, 10) ? 0 : 1500 * US_PER_MS);
    return faults;
}

void faults_watch(struct faults *faults)
{
    struct world *world = faults->world;
    world->calm = world->calm || (!faults->begun && world_founded(world));
    NODESET_FOREACH(id, world_hosts(world) & ~faults->restarting) {
        if (!world->machines[id]->node) {
            faults->restarting |= nodeset_of(id);
            fault_kinds_undo_later(faults, world->machines[id], fault_kinds_restart);
        }
    }

    REQUIRE(world,
            !faults->victim->wiped ||
                machine_registered_start(faults->victim) <= faults->genuine_starts,
            "node %u has registered with a false past", faults->victim->id);

    /* The moments after an election or a change of the ISR are the delicate ones. */
    if (world->oracle->metadata->index != faults->seen_index && world->oracle->files &&
        random_percent(faults->random, faults->follow_up_percent))
        timeline_hasten(&world->timeline, &faults->burst_timer, random_below(faults->random, 3000));
    faults->seen_index = world->oracle->metadata->index;
}

void faults_end(struct faults *faults)
{
    struct world *world = faults->world;
    end_calm(world);
    timeline_cancel(&world->timeline, &faults->burst_timer);
    timeline_cancel(&world->timeline, &faults->inject_timer);
    struct active_fault *fault, *next;
    DL_FOREACH_SAFE(faults->active, fault, next) {
        timeline_cancel(&world->timeline, &fault->timer);
        if (fault->undo != fault_kinds_restart)
            fault->undo(fault);
        free(fault);
    }
    NODESET_FOREACH(id, world_hosts(world)) {
        struct machine *machine = world->machines[id];
        machine->keeper.wanted = false;
        if (machine->disk->dead)
            machine_crash(machine);
        if (!machine->node)
            sim_keeper_give_up(machine);
        machine_crash_after(machine, NEVER);
    }

    /* Users may have chosen timeouts that are shorter than a slow sync. More nodes may yet join. */
    NODESET_FOREACH(id, world->all_machines | world->client_hosts) {
        struct sync_time *time = &world->machines[id]->sync_time;
        time->sync_us = MIN(time->sync_us, 5 * US_PER_MS);
    }
    TRACE(world, 0, "THE FAULTS ARE OVER");
    backup_free(&faults->backup);
    free(faults);
}
