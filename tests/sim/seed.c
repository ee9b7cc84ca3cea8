#include "tests/sim/seed.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "tests/sim/crowd.h"
#include "tests/sim/faults.h"
#include "tests/sim/final_check.h"
#include "tests/sim/liveness.h"
#include "tests/sim/machine.h"
#include "tests/sim/stream_readers.h"

struct run {
    uint64_t seed;
    bool trace;
    struct seed_result *result;
};

static struct world *some_world(uint64_t seed, bool trace)
{
    struct random random = {~seed};
    struct world_options options = {.seed = seed, .trace = trace};
    options.node_count = RANDOM_OF(&random, 3, 3, 3, 3, 3, 4, 4, 5, 5, 6, 7);
    if (seed % 3 == 0) {
        options.node_count = RANDOM_OF(&random, 1, 2, 3, 3, 3, 4, 5, 6);
        options.spare_count = MACHINES_MAX - options.node_count;
    }
    options.timeout_ms = RANDOM_OF(&random, 500, 1000, 2000);
    options.reckless = seed % 8 == 7;
    options.slow_seed = seed % 8 == 2;
    options.segment_entries = options.reckless ? 16 : RANDOM_OF(&random, 4, 16, 64, 0);
    options.snapshot_entries = RANDOM_OF(&random, 4, 8, 32, 0);
    if (crowd_of_seed(seed) != CROWD_NONE)
        options.snapshot_entries *= 100; /* Each is a hundred times as large. */
    options.descriptors_max = RANDOM_OF(&random, 8, 16, 256);
    options.network_delay_us = RANDOM_OF(&random, 100, 500, 3000);
    options.disk_delay_us = RANDOM_OF(&random, 100, 1000, 8000);
    options.frame_weight = RANDOM_OF(&random, 1, 1, 200, 2000);
    options.ring_bytes = RANDOM_OF(&random, 32, 64, 256) * KIB;
    options.flush_jobs = RANDOM_OF(&random, 1, 0);
    options.lock_grace_ms = RANDOM_OF(&random, 0, 1000, 5000, 5000);
    options.scrub_ms = RANDOM_OF(&random, 0, 0, 3000, 20000);
    if (crowd_of_seed(seed) == CROWD_NONE)
        options.client_host_count = RANDOM_OF(&random, 0, 0, 0, 0, 1, 2, 3);
    options.descriptors_max += 4 * options.client_host_count; /* Clients get only a share. */

    struct world *world = world_new(&options);
    TRACE(world, 0,
          "seed %" PRIu64 ": %u nodes, timeout %u ms, %u entries a segment, %u a snapshot, "
          "delays of %u us on the network and %u us on disk",
          seed, options.node_count, options.timeout_ms, options.segment_entries,
          options.snapshot_entries, options.network_delay_us, options.disk_delay_us);
    return world;
}

static void run_with_faults(struct world *world, struct workload *workload, uint64_t end_ms)
{
    struct faults *faults = faults_new(world, workload);
    while (world_step(world, end_ms))
        faults_watch(faults);
    faults_end(faults);
}

static void *simulate(void *argument)
{
    const struct run *run = argument;
    struct world *world = some_world(run->seed, run->trace);
    liveness_slow_disks(world);
    liveness_slow_links(world);
    NODESET_FOREACH(id, world->everyone) {
        world->machines[id]->keeper.wanted = run->seed % 5 < 3 && !world->options.slow_seed;
        machine_start(world->machines[id]);
    }
    if (world->options.slow_seed)
        liveness_found(world);
    crowd_gather(world, crowd_of_seed(run->seed));

    struct workload *workload = workload_new(world);
    struct stream_readers *stream_readers = stream_readers_new(world);
    uint64_t duration_ms = random_between(&world->random, 4000, 24000);
    if (world->options.slow_seed)
        liveness_run(world, 2 * duration_ms);
    else
        run_with_faults(world, workload, duration_ms);
    stream_readers_stop_calls(stream_readers);
    final_check_run(world, workload);
    stream_readers_finish(stream_readers);
    workload_free(workload);

    run->result->step_count = world->step_count;
    run->result->simulated_ms = world_now_ms(world);
    memcpy(run->result->reached, world->reached, sizeof world->reached);
    world_free(world);
    return NULL;
}

/* The C library allocates some things once, and keeps them. */
static void *warm_up(void *argument)
{
    (void)argument;
    tzset();
    free(memory_format("%s", strerror(EIO)));
    return NULL;
}

/* Returns the bytes in use afterwards. Only when a thread ends does malloc give up its cache of
 * freed blocks, and make that figure exact. */
static size_t run_on_a_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, argument) != 0 || pthread_join(thread, NULL) != 0)
        abort();
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

void seed_run(uint64_t seed, bool trace, struct seed_result *result)
{
    size_t before = run_on_a_thread(warm_up, NULL);
    size_t after = run_on_a_thread(simulate, &(struct run){seed, trace, result});
    if (after > before) {
        printf("VIOLATION in seed %" PRIu64 ": %zu bytes leak; a sanitized build says from where\n",
               seed, after - before);
        fflush(stdout);
        abort();
    }
}
