#include "tests/sim/process.h"

#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "tests/sim/links.h"
#include "tests/sim/liveness.h"
#include "tests/sim/oracle.h"
#include "tests/sim/oracle_clients.h"
#include "tests/sim/oracle_metadata.h"
#include "tests/sim/uplinks.h"

enum { HANDOFF_US = 40, SPINS_MAX = 5000 };

/* An event on its way between the loop and the quorum. */
struct queued_event {
    struct quorum_event event;
    struct queued_event *prev, *next;
};

static uint64_t monotonic_ms(struct clock *clock)
{
    const struct machine *machine = CONTAINER_OF(clock, struct machine, clock);
    return machine->uptime_offset_ms + world_now_ms(machine->world);
}

static int64_t wall_ns(struct clock *clock)
{
    const struct machine *machine = CONTAINER_OF(clock, struct machine, clock);
    return FOUNDED_NS + machine->wall_offset_ns + (int64_t)machine->world->timeline.now_us * 1000;
}

static void set_soon(struct machine *machine, struct timeline_entry *timer, uint32_t usual_us)
{
    if (!timer->prev || timer->due_us > machine->world->timeline.now_us + usual_us)
        timeline_hasten(&machine->world->timeline, timer, world_delay_us(machine->world, usual_us));
}

/* Returns whether the deadline has passed already. */
static bool set_deadline(struct machine *machine, struct timeline_entry *timer,
                         uint64_t deadline_ms)
{
    if (deadline_ms == NEVER)
        return false;
    uint64_t left_ms = deadline_ms - MIN(deadline_ms, monotonic_ms(&machine->clock));
    timeline_hasten(&machine->world->timeline, timer, left_ms * US_PER_MS + HANDOFF_US);
    return left_ms == 0;
}

/* Returns whether that time has yet to come, and if so sets the timer for it. */
static bool put_off(struct machine *machine, struct timeline_entry *timer, uint64_t until_us)
{
    struct timeline *timeline = &machine->world->timeline;
    if (until_us > timeline->now_us)
        timeline_hasten(timeline, timer, until_us - timeline->now_us);
    return until_us > timeline->now_us;
}

/* A mount's calls run outside the turns. So any syncs that no other thread has paid for are the
 * loop's, and this makes it wait for them. In a seed that is only slow there must be none. */
static void charge_loop(struct machine *machine)
{
    liveness_check_turn(machine);
    machine->loop_busy_us = sync_time_pay(machine, machine->loop_busy_us);
}

/* Queues */

static void enqueue(struct queued_event **queue, const struct quorum_event *event)
{
    struct queued_event *queued = memory_zeroed(sizeof *queued);
    queued->event = *event;
    if (event->bytes.size > 0)
        queued->event.bytes.data = memory_copy(event->bytes.data, event->bytes.size);
    else
        queued->event.bytes.data = NULL;
    if (event->problem)
        queued->event.problem = memory_copy(event->problem, sizeof *event->problem);
    DL_APPEND(*queue, queued);
}

static void discard(struct queued_event **queue, struct queued_event *queued)
{
    DL_DELETE(*queue, queued);
    free((void *)queued->event.bytes.data);
    free((void *)queued->event.problem);
    free(queued);
}

static void post_to_quorum(void *context, const struct quorum_event *event)
{
    struct machine *machine = context;
    enqueue(&machine->to_quorum, event);
    set_soon(machine, &machine->quorum_turn, machine->world->options.disk_delay_us / 2);
}

static void post_to_node(void *context, const struct quorum_event *event)
{
    struct machine *machine = context;
    if (!machine_alive(machine))
        return;
    paths_quorum_event(machine, event);
    if (event->kind == QUORUM_APPLY)
        oracle_metadata_apply(machine->world->oracle, machine->id, event);
    liveness_check_quorum_event(machine, event);
    enqueue(&machine->to_node, event);
    set_soon(machine, &machine->turn, HANDOFF_US);
}

static void deliver_to_node(struct machine *machine)
{
    while (machine->to_node && machine_alive(machine)) {
        const struct quorum_event *event = &machine->to_node->event;
        node_on_quorum(machine->node, event);
        if ((event->kind == QUORUM_APPLY || event->kind == QUORUM_RESTORE) &&
            machine_alive(machine))
            oracle_metadata_compare(machine->world->oracle, machine->id,
                                    node_metadata(machine->node));
        discard(&machine->to_node, machine->to_node);
    }
}

static bool is_held(const struct world *world, const struct quorum_event *event)
{
    struct command command;
    return world->holds_command && event->kind == QUORUM_PROPOSE &&
           command_decode(event->bytes, &command) == 0 &&
           world->holds_command(world->holds_context, &command);
}

/* Turns */

static void step_quorum(struct machine *machine)
{
    uint64_t now_ms = monotonic_ms(&machine->clock);
    struct queued_event *queued, *next;
    DL_FOREACH_SAFE(machine->to_quorum, queued, next) {
        if (is_held(machine->world, &queued->event))
            continue;
        quorum_receive(machine->quorum, &queued->event, now_ms);
        discard(&machine->to_quorum, queued);
    }
    set_deadline(machine, &machine->quorum_turn, quorum_step(machine->quorum, now_ms));
    if (quorum_must_sync(machine->quorum))
        set_soon(machine, &machine->quorum_turn, machine->world->options.disk_delay_us / 2);
}

/* A sync has a turn of its own, so that the power can fail after what was sent before it. */
static void take_quorum_turn(struct timeline_entry *timer)
{
    struct machine *machine = CONTAINER_OF(timer, struct machine, quorum_turn);
    if (machine->paused || machine->quorum_hung)
        return;
    charge_loop(machine);
    if (quorum_must_sync(machine->quorum)) {
        quorum_sync(machine->quorum);
        machine->quorum_busy_us = sync_time_pay(machine, 0);
    }
    if (!put_off(machine, timer, machine->quorum_busy_us))
        step_quorum(machine);
    if (machine->disk->dead)
        machine_reap(machine);
}

/* Ends the syncs whose time is up, and returns a thread that is free, or NULL. */
static struct worker_thread *review_threads(struct machine *machine)
{
    struct worker_thread *idle = NULL;
    for (size_t i = 0; i < WORKER_THREADS; i++) {
        struct worker_thread *thread = &machine->threads[i];
        if (thread->job && put_off(machine, &machine->worker_turn, thread->busy_us))
            continue;
        if (thread->job)
            DL_APPEND(machine->workers.ran, thread->job);
        thread->job = NULL;
        idle = thread;
    }
    return idle;
}

static void schedule_workers(struct machine *machine)
{
    if (review_threads(machine) && machine->workers.submitted && !machine->workers_hung)
        set_soon(machine, &machine->worker_turn, machine->world->options.disk_delay_us);
    if (machine->workers.ran)
        set_soon(machine, &machine->turn, 4 * HANDOFF_US);
}

/* Runs one of the jobs that wait. */
static void run_job(struct machine *machine, struct worker_thread *thread)
{
    struct job *job = machine->workers.submitted;
    while (job->next && random_percent(&machine->world->random, 40))
        job = job->next;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list of one is its own `prev`. */
    DL_DELETE(machine->workers.submitted, job);
    charge_loop(machine);
    job->run(job);
    *thread = (struct worker_thread){job, sync_time_pay(machine, 0)};
}

static void take_worker_turn(struct timeline_entry *timer)
{
    struct machine *machine = CONTAINER_OF(timer, struct machine, worker_turn);
    if (machine->paused)
        return;
    struct worker_thread *thread = review_threads(machine);
    if (thread && machine->workers.submitted && !machine->workers_hung)
        run_job(machine, thread);
    schedule_workers(machine);
    if (machine->disk->dead)
        machine_reap(machine);
}

static void take_turn(struct timeline_entry *timer)
{
    struct machine *machine = CONTAINER_OF(timer, struct machine, turn);
    struct world *world = machine->world;
    if (machine->paused || machine_reap(machine) || put_off(machine, timer, machine->loop_busy_us))
        return;
    machine_enter(machine);
    deliver_to_node(machine);
    if (machine->client)
        uplinks_review(machine->uplinks);
    else
        links_deliver(world->links, machine->id);
    while (machine->workers.ran && random_percent(&world->random, 80))
        sim_workers_finish(&machine->workers);

    bool overdue = set_deadline(machine, timer, node_step(machine->node));
    machine->spin_count = overdue ? machine->spin_count + 1 : 0;
    REQUIRE(world, machine->spin_count < SPINS_MAX, "node %u spins", machine->id);
    charge_loop(machine);
    if (machine->client && machine_alive(machine))
        oracle_clients_check_view(machine);
    if (machine->client)
        uplinks_push(machine->uplinks);
    else
        links_push(world->links, machine->id);
    schedule_workers(machine);
    machine_reap(machine);
}

void process_wake(struct machine *machine)
{
    if (!machine->node)
        return;
    set_soon(machine, &machine->turn, HANDOFF_US);
    if (machine->quorum)
        set_soon(machine, &machine->quorum_turn, HANDOFF_US);
    schedule_workers(machine);
}

/* Beginning and end */

static void write_log_line(void *context, enum severity severity, const char *line)
{
    const struct machine *machine = context;
    if (!machine->disk->dead)
        TRACE(machine->world, machine->id, "%s: %s",
              severity == SEVERITY_WARNING ? "warns" : "says", line);
    REQUIRE(machine->world, machine->world->intruded || !strstr(line, "and was disconnected"),
            "node %u turns an honest peer away: %s", machine->id, line);
}

static int open_node(struct machine *machine)
{
    struct world *world = machine->world;
    char boot_id[40];
    snprintf(boot_id, sizeof boot_id, "boot-%u-%u", machine->id, machine->boot_count);
    struct cluster cluster = world->cluster;
    cluster.joined = machine->joined;
    struct node_options options = {
        .cluster = &cluster,
        .self = machine->client ? 0 : machine->id,
        .client = machine->client,
        .node_directory = NODE_DIRECTORY,
        .data_directory = DATA_DIRECTORY,
        .lost_directory = LOST_DIRECTORY,
        .boot_id = boot_id,
        .timeout_ms = world->options.timeout_ms,
        .lock_grace_ms = world->options.lock_grace_ms,
        .disk_reserve_bytes = DISK_RESERVE_BYTES,
        .disk_warn_percent = 90,
        .scrub_ms = world->options.scrub_ms,
        .spool_bytes = SPOOL_BYTES,
        .descriptors_max = world->options.descriptors_max,
        .segment_entries = world->options.segment_entries,
        .ring_bytes = world->options.ring_bytes,
        .flush_jobs = world->options.flush_jobs,
        .certificate_expiry_s = CERTIFICATE_EXPIRY_S + machine->start_count,
        .random = random_next(&world->random),
        .ledger = machine->keeper.ledger,
        .clock = &machine->clock,
        .disk = &machine->disk->disk,
        .workers = &machine->workers.workers,
        .network =
            machine->client ? &machine->uplinks->network : links_network(world->links, machine->id),
        .quorum = {machine, post_to_quorum},
        .logger = {machine, write_log_line},
    };
    struct node *node;
    int rc = node_open(&options, &node, &machine->failure);
    if (rc == 0)
        machine->node = node;
    return rc;
}

static int open_quorum(struct machine *machine)
{
    struct quorum_options options = {0};
    node_quorum_options(machine->node, &options);
    options.snapshot_entries = machine->world->options.snapshot_entries;
    options.output = (struct quorum_mailbox){machine, post_to_node};
    struct quorum *quorum;
    int rc = quorum_open(&options, monotonic_ms(&machine->clock), &quorum, &machine->failure);
    if (rc == 0) {
        machine->quorum = quorum;
        deliver_to_node(machine);
    }
    return rc;
}

int process_begin(struct machine *machine)
{
    machine->clock = (struct clock){monotonic_ms, wall_ns};
    machine->turn.fire = take_turn;
    machine->quorum_turn.fire = take_quorum_turn;
    machine->worker_turn.fire = take_worker_turn;
    machine->spin_count = 0;
    machine->loop_busy_us = machine->quorum_busy_us = 0;
    machine->disk->disk.pace = sync_time_pace;
    sim_workers_init(&machine->workers);
    machine_enter(machine);

    int rc = open_node(machine);
    if (rc == 0 && !machine->client)
        rc = open_quorum(machine);
    if (rc == 0 && machine_alive(machine))
        rc = node_start(machine->node, &machine->failure);
    sync_time_reset(machine);
    if (rc == 0)
        process_wake(machine);
    return rc;
}

void process_end(struct machine *machine)
{
    machine_enter(machine);
    if (machine->quorum)
        quorum_close(machine->quorum);
    if (machine->node)
        node_close(machine->node);
    machine->quorum = NULL;
    machine->node = NULL;
    for (size_t i = 0; i < WORKER_THREADS; i++)
        machine->threads[i].busy_us = 0;
    review_threads(machine);
    sim_workers_drain(&machine->workers);

    while (machine->to_node)
        discard(&machine->to_node, machine->to_node);
    while (machine->to_quorum)
        discard(&machine->to_quorum, machine->to_quorum);
    timeline_cancel(&machine->world->timeline, &machine->turn);
    timeline_cancel(&machine->world->timeline, &machine->quorum_turn);
    timeline_cancel(&machine->world->timeline, &machine->worker_turn);
}
