#include "replication/replica/periodic_scrub.h"

#include "replication/log/entry.h"
#include "replication/replica/replica.h"
#include "replication/replica/scrub_file.h"

enum {
    /* A write that meets a turn this small is hardly delayed, by the loop or by the disk. */
    TURN_WEIGHT = 128 * KIB,

    /* For so long after it has stored something, a node rests between turns even if it is late. */
    BUSY_MS = 1000,
    BUSY_REST_MS_MIN = 10,

    /* A partition that is removed cannot be freed during a rest. */
    REST_MS_MAX = 1000,

    RECOUNT_MS_MAX = 10000,
    CLOCK_CHECK_MS = 60000, /* Between passes, since the clock may be set. */
};

static int64_t wall_ms(const struct replica_manager *manager)
{
    return cluster_clock_ms(&manager->runtime->host.cluster_clock);
}

static bool is_running(const struct runtime *runtime)
{
    return runtime->host.registered && runtime->phase == PHASE_RUNNING && !runtime->closing;
}

uint64_t periodic_scrub_age_ms(const struct replica_manager *manager)
{
    int64_t now_ms = wall_ms(manager);
    int64_t began_ms = manager->scrub.bookmark.began_ms;
    return manager->scrub.loaded && began_ms < now_ms ? (uint64_t)now_ms - (uint64_t)began_ms : 0;
}

/* A clock that was wrong must not slow a pass down, or put the next off, for years. */
static bool correct_date(struct replica_manager *manager)
{
    int64_t now_ms = wall_ms(manager);
    bool misdated = manager->scrub.bookmark.began_ms > now_ms;
    if (misdated)
        manager->scrub.bookmark.began_ms = now_ms;
    return misdated;
}

/* Replicas */

/* The first that the pass has yet to check. */
static const struct meta_partition *present_partition(const struct replica_manager *manager)
{
    const struct metadata *metadata = manager->runtime->metadata;
    uint32_t id = manager->scrub.bookmark.partition;
    const struct meta_partition *partition = metadata_partition(metadata, id);
    if (partition)
        return partition;
    for (partition = metadata->partitions; partition && partition->id < id;)
        partition = partition->by_id.next;
    return partition;
}

/* NULL if this node has nothing of that partition to check. */
static struct replica *replica_of(const struct replica_manager *manager,
                                  const struct meta_partition *partition)
{
    const struct local_partition *local = local_partition_find(manager->runtime, partition->id);
    bool wanted = local && replica_readable(local->replica) && log_state(local->partition.log)->hw;
    return wanted ? local->replica : NULL;
}

static void move_bookmark(struct replica_manager *manager, uint32_t partition)
{
    struct scrub_bookmark *bookmark = &manager->scrub.bookmark;
    if (partition != bookmark->partition)
        *bookmark = (struct scrub_bookmark){bookmark->began_ms, bookmark->finished_ms,
                                            .partition = partition};
}

/* The pace */

static void count_left(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    uint64_t bytes = 0;
    for (const struct meta_partition *each = present_partition(manager); each;
         each = each->by_id.next) {
        const struct replica *replica = replica_of(manager, each);
        bytes += replica ? log_disk_bytes(replica->partition->log) : 0;
    }
    periodic->left_bytes = bytes - MIN(bytes, periodic->bookmark.checked_bytes);
    periodic->counted_ms = runtime_now(manager->runtime);
}

/* Moves what the scrub has done into the totals and the bookmark, and returns the bytes that earn a
 * rest. After a repair none do: more damage is likely to follow, as when a whole file is lost. */
static uint64_t take_progress(struct periodic_scrub *periodic)
{
    struct scrub *scrub = &periodic->scrub;
    uint64_t bytes = scrub->state.bytes + scrub->entry_count * ENTRY_BYTES;
    periodic->total_bytes += bytes;
    periodic->left_bytes -= MIN(bytes, periodic->left_bytes);
    periodic->mended_count += scrub->state.mended;
    periodic->unmended_count += scrub->state.unmended;
    periodic->bookmark.checked_bytes += bytes;
    periodic->bookmark.file = scrub->state.file;
    periodic->bookmark.position = scrub->state.position;
    uint64_t sound_bytes = scrub->state.mended ? 0 : bytes;
    scrub->state.bytes = scrub->state.mended = scrub->state.unmended = scrub->entry_count = 0;
    return sound_bytes;
}

/* A turn of `bytes` earns its share of the time that is left. */
static uint64_t earned_rest_ms(struct replica_manager *manager, uint64_t bytes)
{
    struct periodic_scrub *periodic = &manager->scrub;
    uint64_t now_ms = runtime_now(manager->runtime);
    if (now_ms >= periodic->counted_ms + MIN(periodic->period_ms / 16, RECOUNT_MS_MAX))
        count_left(manager);
    uint64_t allowed_ms = periodic->period_ms / 2;
    uint64_t left_ms = allowed_ms - MIN(periodic_scrub_age_ms(manager), allowed_ms);
    double share = (double)bytes / (double)MAX(periodic->left_bytes + bytes, 1);
    return MIN((uint64_t)(share * (double)left_ms), REST_MS_MAX);
}

static bool is_busy(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    uint64_t now_ms = runtime_now(manager->runtime);
    if (periodic->stored_bytes != manager->runtime->host.stored_bytes)
        periodic->stored_ms = now_ms;
    periodic->stored_bytes = manager->runtime->host.stored_bytes;
    return periodic->stored_ms && now_ms < periodic->stored_ms + BUSY_MS;
}

/* Returns the length of the rest. A pass that is late takes large turns, if nobody writes. */
static uint64_t plan_next_turn(struct replica_manager *manager, uint64_t bytes)
{
    uint64_t earned_ms = earned_rest_ms(manager, bytes);
    bool busy = is_busy(manager);
    manager->scrub.scrub.walk.turn_weight = busy || earned_ms ? TURN_WEIGHT : MIB;
    return MAX(earned_ms, busy ? BUSY_REST_MS_MIN : 1);
}

/* The walk of one replica */

static int check_next(struct replica_walk *walk)
{
    return is_running(walk->replica->runtime) ? scrub_next(CONTAINER_OF(walk, struct scrub, walk))
                                              : -ENOTCONN;
}

static uint64_t rest(struct replica_walk *walk)
{
    struct replica_manager *manager = walk->replica->manager;
    uint64_t bytes = take_progress(&manager->scrub);
    correct_date(manager);
    scrub_file_save(manager);
    return plan_next_turn(manager, bytes);
}

/* A log that has failed may be open again after a while. */
static void end_walk(struct replica_walk *walk, int rc)
{
    struct replica_manager *manager = walk->replica->manager;
    struct periodic_scrub *periodic = &manager->scrub;
    uint64_t bytes = take_progress(periodic);
    scrub_free(&periodic->scrub);
    periodic->walking = false;
    periodic->due_ms = runtime_now(manager->runtime) + REST_MS_MAX;
    if (rc != WALK_DONE)
        return;
    move_bookmark(manager, periodic->bookmark.partition + 1);
    scrub_file_save(manager);
    periodic->due_ms = runtime_now(manager->runtime) + plan_next_turn(manager, bytes);
}

static void begin_walk(struct periodic_scrub *periodic, struct replica *replica)
{
    periodic->scrub = (struct scrub){
        .walk = {.replica = replica,
                 .turn_weight = TURN_WEIGHT,
                 .next = check_next,
                 .end = end_walk,
                 .rest = rest},
        .state = {.file = periodic->bookmark.file, .position = periodic->bookmark.position},
    };
    periodic->walking = true;
    scrub_start(&periodic->scrub);
}

/* Places that nobody could mend */

static int check_once(struct replica_walk *walk)
{
    int rc = check_next(walk);
    return rc == 0 ? WALK_DONE : rc;
}

/* If the place is still damaged, its repair has noted it again. */
static void end_recheck(struct replica_walk *walk, int rc)
{
    struct replica_manager *manager = walk->replica->manager;
    scrub_free(&manager->scrub.scrub);
    manager->scrub.walking = false;
    manager->scrub.due_ms = 0;
    if (rc == WALK_DONE)
        scrub_file_save(manager);
}

/* Returns whether it has begun to check one. */
static bool recheck_place(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    while (periodic->unchecked_count) {
        struct unmended_place place = scrub_file_take_place(periodic, 0);
        const struct meta_partition *partition =
            metadata_partition(manager->runtime->metadata, place.partition);
        struct replica *replica = partition ? replica_of(manager, partition) : NULL;
        if (!replica)
            continue;
        periodic->scrub = (struct scrub){
            .walk = {.replica = replica,
                     .turn_weight = TURN_WEIGHT,
                     .next = check_once,
                     .end = end_recheck},
            .state = {.file = place.file, .position = place.position},
        };
        periodic->walking = true;
        scrub_start(&periodic->scrub);
        return true;
    }
    return false;
}

/* Passes */

static void continue_pass(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    const struct meta_partition *partition = present_partition(manager);
    while (partition && !replica_of(manager, partition))
        partition = partition->by_id.next;
    move_bookmark(manager, partition ? partition->id : 0);
    if (partition) {
        if (!periodic->left_bytes)
            count_left(manager);
        begin_walk(periodic, replica_of(manager, partition));
    } else {
        periodic->bookmark.finished_ms = wall_ms(manager);
        periodic->left_bytes = 0;
    }
}

static void review(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    struct scrub_bookmark *bookmark = &periodic->bookmark;
    scrub_file_load(manager);
    if (recheck_place(manager))
        return;

    if (!bookmark->partition && periodic_scrub_age_ms(manager) >= periodic->period_ms) {
        bookmark->began_ms = wall_ms(manager);
        move_bookmark(manager, 1);
    }
    bool changed = correct_date(manager) || bookmark->partition;
    if (bookmark->partition)
        continue_pass(manager);
    if (changed)
        scrub_file_save(manager);
}

uint64_t periodic_scrub_step(struct replica_manager *manager)
{
    struct periodic_scrub *periodic = &manager->scrub;
    if (!periodic->period_ms || periodic->walking || !is_running(manager->runtime))
        return NEVER;
    uint64_t now_ms = runtime_now(manager->runtime);
    if (now_ms < periodic->due_ms)
        return periodic->due_ms;

    review(manager);
    uint64_t age_ms = MIN(periodic_scrub_age_ms(manager), periodic->period_ms);
    periodic->due_ms = now_ms + MIN(periodic->period_ms - age_ms, CLOCK_CHECK_MS);
    return periodic->walking ? NEVER : periodic->due_ms;
}

void periodic_scrub_close(struct replica_manager *manager)
{
    if (manager->scrub.loaded && manager->scrub.fd >= 0)
        manager->storage.disk->close(manager->storage.disk, manager->scrub.fd);
}
