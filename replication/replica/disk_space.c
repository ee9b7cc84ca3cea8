/* The disk is full when its free bytes or inodes are down to the reserve. That is kept for batches
 * that are already on their way, for removals and for Raft.
 *
 * Some file systems give rough figures. If those look bad, a worker first settles the disk, which
 * makes them exact. If it may be full, the node stores nothing meanwhile, and writers wait. */
#include "replication/replica/disk_space.h"

#include "replication/replica/replica.h"

enum {
    CHECK_MS = 1000,
    CHECK_WHILE_FULL_MS = 100,
    CHECK_BYTES_MAX = 16 * MIB,

    /* It pays to know before an append. A batch that is refused gives ENOSPC at once. One whose
     * write fails costs an election, and its writer cannot be told for certain that it is not
     * stored. */
    CHECK_BEFORE_APPEND_MS = 10,

    /* A full disk needs this much more than the reserve to recover. Otherwise one at the edge would
     * join and leave the ISR with every batch. */
    MARGIN_SHARE = 8,
    MARGIN_BYTES_MAX = 4 * MIB,

    RESERVE_INODES_SHARE = 16,
    RESERVE_INODES_MAX = 4096,

    /* How long a failed write overrules the figures, which show neither a quota nor that the free
     * space is too fragmented to use. */
    REFUSAL_MS = 10000,

    /* btrfs shows the room that a removal has made only after a flush. */
    SETTLE_WHILE_FULL_MS = 1000,
};

struct settling {
    struct job job;
    struct replica_manager *manager; /* NULL once that has closed. */
    struct disk *disk;
    char *path;
    uint64_t stored_bytes; /* The node's, when this began. */
};

/* What is free beyond the reserve. */
struct room {
    uint64_t bytes, inodes;
};

static uint64_t excess(uint64_t amount, uint64_t floor)
{
    return amount - MIN(amount, floor);
}

static struct room room_in(const struct replica_manager *manager, const struct disk_space *figures)
{
    uint64_t bytes = manager->runtime->options.disk_reserve_bytes;
    uint64_t inodes = MIN(figures->used_inodes / RESERVE_INODES_SHARE +
                              figures->free_inodes / RESERVE_INODES_SHARE,
                          RESERVE_INODES_MAX);
    if (manager->runtime->host.disk_full) {
        bytes += MIN(bytes / MARGIN_SHARE, MARGIN_BYTES_MAX);
        inodes += inodes / MARGIN_SHARE;
    }
    return (struct room){excess(figures->free_bytes, bytes), excess(figures->free_inodes, inodes)};
}

/* Rounded up, as df does. */
static uint32_t percent_used(uint64_t used, uint64_t available)
{
    unsigned __int128 all = (unsigned __int128)used + available;
    return all ? (uint32_t)(100 - (unsigned __int128)available * 100 / all) : 0;
}

static bool still_refusing(struct replica_manager *manager, const struct disk_space *figures)
{
    struct runtime *runtime = manager->runtime;
    struct disk_monitor *space = &manager->space;
    if (runtime->host.disk_full && !space->full) {
        space->refused = *figures;
        space->refused_until_ms = runtime_now(runtime) + REFUSAL_MS;
    }
    if (figures->free_bytes > space->refused.free_bytes + MARGIN_BYTES_MAX)
        space->refused_until_ms = 0;
    return runtime_now(runtime) < space->refused_until_ms;
}

static void accept_figures(struct replica_manager *manager, const struct disk_space *figures,
                           struct room room)
{
    struct disk_monitor *space = &manager->space;
    uint32_t bytes_percent = percent_used(figures->used_bytes, figures->free_bytes);
    uint32_t inodes_percent = percent_used(figures->used_inodes, figures->free_inodes);
    space->figures = *figures;
    space->figures_stored_bytes = manager->runtime->host.stored_bytes;
    space->percent = MAX(bytes_percent, inodes_percent);
    space->inodes = room.bytes && (!room.inodes || inodes_percent > bytes_percent);
    if (room.bytes && room.inodes)
        space->full = still_refusing(manager, figures);
    else
        space->full = true;
    manager->runtime->host.disk_full = space->full;
}

static void run_settling(struct job *job)
{
    struct settling *settling = CONTAINER_OF(job, struct settling, job);
    settling->disk->settle(settling->disk, settling->path);
}

static void measure(struct replica_manager *manager, bool settled);

static void end_settling(struct job *job)
{
    struct settling *settling = CONTAINER_OF(job, struct settling, job);
    struct replica_manager *manager = settling->manager;
    if (manager) {
        assert(manager->space.settling == settling);
        manager->space.settling = NULL;
        manager->space.settled_stored_bytes = settling->stored_bytes;
        manager->space.settled_ms = runtime_now(manager->runtime);
        measure(manager, true);
    }
    free(settling->path);
    free(settling);
}

static void settle(struct replica_manager *manager)
{
    struct runtime *runtime = manager->runtime;
    struct disk_monitor *space = &manager->space;
    if (space->settling)
        return;
    space->settling = memory_zeroed(sizeof *space->settling);
    *space->settling = (struct settling){
        .job = {.run = run_settling, .done = end_settling},
        .manager = manager,
        .disk = runtime->options.disk,
        .stored_bytes = runtime->host.stored_bytes,
        .path = memory_string(manager->storage.directory),
    };
    runtime->options.workers->submit(runtime->options.workers, &space->settling->job);
}

/* Returns the room that is sure to be there: what was stored since the last settling may not show
 * in the figures yet. */
static struct room assess_rough_figures(struct replica_manager *manager,
                                        const struct disk_space *figures, bool settled)
{
    struct runtime *runtime = manager->runtime;
    struct disk_monitor *space = &manager->space;
    uint64_t unseen_bytes = runtime->host.stored_bytes - space->settled_stored_bytes;
    struct room room = room_in(manager, figures);
    room.bytes = excess(room.bytes, unseen_bytes);

    bool exact = settled && unseen_bytes == 0;
    uint64_t warn_percent = manager->space.warn_percent;
    bool alarming = !settled && space->percent < warn_percent &&
                    percent_used(figures->used_bytes, figures->free_bytes) >= warn_percent;
    runtime->host.disk_in_doubt = !exact && !room.bytes && !runtime->host.disk_full;
    if (runtime->host.disk_in_doubt || alarming)
        settle(manager);
    else
        accept_figures(manager, figures, room);

    if (space->full && runtime_now(runtime) >= space->settled_ms + SETTLE_WHILE_FULL_MS)
        settle(manager);
    return room;
}

static void measure(struct replica_manager *manager, bool settled)
{
    struct runtime *runtime = manager->runtime;
    struct partition_host *host = &runtime->host;
    struct disk *disk = runtime->options.disk;
    struct disk_space figures;
    struct room room = {0};
    host->disk_in_doubt = false;

    /* If the disk gives no figures, only a failed write will show that it is full. */
    bool known = disk->space(disk, manager->storage.directory, &figures) == 0;
    if (known && figures.rough) {
        room = assess_rough_figures(manager, &figures, settled);
    } else if (known) {
        room = room_in(manager, &figures);
        accept_figures(manager, &figures, room);
    }

    struct disk_monitor *space = &manager->space;
    space->check_stored_bytes =
        host->stored_bytes + MIN(room.bytes ? room.bytes : NEVER, CHECK_BYTES_MAX);
    space->check_stored_inodes =
        host->stored_inodes + MIN(room.inodes ? room.inodes : NEVER, RESERVE_INODES_MAX);
    space->measured_ms = runtime_now(runtime);
}

static void propose_full_state(struct replica_manager *manager)
{
    struct runtime *runtime = manager->runtime;
    if (runtime->host.disk_full) {
        struct problem problem;
        problem_set(&problem, -ENOSPC, "the disk that holds %s is %s", manager->storage.directory,
                    manager->space.inodes ? "out of inodes" : "down to disk.reserve.bytes");
        problem_remedy(&problem, "remove files or add space; the node rejoins by itself");
        errors_add(runtime, 0, NULL, &problem);
    } else {
        errors_notice(runtime, "the disk has room again");
    }

    struct command command = {.type = COMMAND_SET_FULL, .full = runtime->host.disk_full};
    proposals_submit(runtime, &command, call_begin(&manager->space.proposal, NULL));
}

static void measure_if_due(struct replica_manager *manager, uint64_t age_max_ms)
{
    const struct disk_monitor *space = &manager->space;
    const struct partition_host *host = &manager->runtime->host;
    bool refused = host->disk_full && !space->full && !space->settling;
    if (refused || runtime_now(manager->runtime) >= space->measured_ms + age_max_ms ||
        host->stored_bytes >= space->check_stored_bytes ||
        host->stored_inodes >= space->check_stored_inodes)
        measure(manager, false);
}

void disk_space_review(struct replica_manager *manager)
{
    measure_if_due(manager, CHECK_BEFORE_APPEND_MS);
}

/* What the node can store before its disk is at disk.warn.percent, or down to the reserve. */
static uint64_t spare_bytes(const struct replica_manager *manager)
{
    const struct disk_monitor *space = &manager->space;
    const struct disk_space *figures = &space->figures;
    if (manager->runtime->host.disk_full || space->percent >= space->warn_percent)
        return 0;
    uint64_t quiet_bytes =
        (figures->used_bytes / 100 + figures->free_bytes / 100) * (space->warn_percent - 1);
    uint64_t bytes = MIN(room_in(manager, figures).bytes, excess(quiet_bytes, figures->used_bytes));
    return excess(bytes, manager->runtime->host.stored_bytes - space->figures_stored_bytes);
}

/* The leaders must hear that one copy has taken the room before they begin the next. */
static void review_offer(struct replica_manager *manager)
{
    struct disk_monitor *space = &manager->space;
    uint64_t bytes = spare_bytes(manager);
    bool outdated = bytes < space->offered_bytes;
    space->offered_bytes = MAX(bytes - bytes / MARGIN_SHARE, outdated ? 0 : space->offered_bytes);
    if (outdated)
        peers_send_heartbeats(manager->runtime);
}

static uint64_t check_interval_ms(const struct replica_manager *manager)
{
    return manager->runtime->host.disk_full ? CHECK_WHILE_FULL_MS : CHECK_MS;
}

uint64_t disk_space_step(struct replica_manager *manager)
{
    struct runtime *runtime = manager->runtime;
    struct disk_monitor *space = &manager->space;
    measure_if_due(manager, check_interval_ms(manager));
    review_offer(manager);
    if (runtime->host.registered && !runtime->client && !space->proposal.pending &&
        runtime->host.disk_full != nodeset_has(runtime->metadata->full, runtime->host.self))
        propose_full_state(manager);
    return space->measured_ms + check_interval_ms(manager);
}

void disk_space_close(struct disk_monitor *space)
{
    if (space->settling)
        space->settling->manager = NULL;
}
