/* A whole cluster in one thread: production nodes on a simulated clock, network and disk. All
 * chance comes from the seed, so a run repeats exactly. The invariants are checked at every step.
 *
 * machine.h starts and breaks nodes, links.h cuts the network, client.h makes calls, and script.h
 * strings these together for tests. */
#pragma once

#include "replication/metadata/command.h"
#include "tests/sim/paths.h"
#include "tests/sim/random.h"
#include "tests/sim/timeline.h"

/* Nodes have the ids up to the first, and clients' hosts the rest. */
enum { MACHINES_MAX = 7, HOSTS_MAX = 12 };

/* Zero means a default that suits a script. */
struct world_options {
    uint64_t seed;
    uint32_t node_count;
    uint32_t spare_count; /* Machines for nodes that may be added. */
    uint32_t client_host_count; /* For the clients that users add: see fleet.h. */
    bool trace;
    uint32_t timeout_ms; /* node.timeout.ms */
    uint32_t lock_grace_ms; /* lock.grace.ms; by default there is none. */
    uint32_t scrub_ms; /* Likewise. */
    uint32_t segment_entries;
    uint32_t ring_bytes;
    uint32_t flush_jobs;
    uint32_t snapshot_entries;
    uint32_t descriptors_max;
    uint32_t network_delay_us; /* The usual; any one frame may take several times as long. */
    uint32_t disk_delay_us; /* Likewise, for a worker's job. */
    uint32_t frame_weight; /* What a byte counts for in a backlog, so that small logs fill one. */

    /* Partitions expire records fast and prefer an unclean election to waiting, and followers are
     * left far behind. By chance alone these would hardly ever meet. */
    bool reckless;

    bool slow_seed; /* Nothing is to break, so users leave the timeouts at their defaults. */

    /* Called after a violation has been printed. It must not return. The default is abort(). */
    void (*on_violation)(void);
};

struct world {
    struct world_options options;
    struct random random;
    struct timeline timeline;
    uint64_t step_count;
    uint64_t last_unique; /* Of the requests that the kernels have made. */
    struct cluster cluster;
    nodeset everyone; /* All that have ever been members. */
    nodeset all_machines; /* Those, and the spares. */
    nodeset client_hosts;
    struct machine *machines[HOSTS_MAX + 1]; /* By id. */
    struct links *links;
    struct client_wire *client_wires;
    uint32_t client_wire_count;
    struct oracle *oracle;
    struct sim_client *clients;
    uint64_t reached[PATH_COUNT];

    /* Whether the cluster is known to be healthy, so that every read must be fresh. */
    bool calm;

    bool only_slow; /* Nothing is broken, so the checks of liveness.h apply. */
    bool intruded; /* Otherwise every peer keeps to the protocol. */
    bool misdated; /* A script has set most clocks wrong, so times may be. */

    /* Returning true keeps a proposed command from the quorum until it is asked again. */
    bool (*holds_command)(void *context, const struct command *command);
    void *holds_context;
};

/* No node is started yet. */
struct world *world_new(const struct world_options *options);

/* Crashes what still runs, and checks that it left no descriptor open and no call unanswered. */
void world_free(struct world *world);

/* Does the next thing that is due by `limit_ms` and checks the invariants. False if none was. */
bool world_step(struct world *world, uint64_t limit_ms);
void world_run(struct world *world, uint64_t duration_ms);

/* Whether every node takes every node to be registered and up. */
bool world_founded(const struct world *world);

/* Where users may work. */
static inline nodeset world_hosts(const struct world *world)
{
    return world->everyone | world->client_hosts;
}

static inline uint64_t world_now_ms(const struct world *world)
{
    return world->timeline.now_us / US_PER_MS;
}

/* "1,2,3". No simulated node takes the place of another. */
static inline struct numbers_text text_nodes(nodeset set)
{
    return node_numbers_text(&(struct node_numbers){0}, set);
}

/* A delay that is usually up to `usual_us`, and now and then much longer. */
uint64_t world_delay_us(struct world *world, uint32_t usual_us);

/* Prints a line of the trace about a node, or about the world if `id` is 0. */
#define TRACE(world, id, ...)                                                                      \
    do {                                                                                           \
        if ((world)->options.trace)                                                                \
            world_print(world, id, __VA_ARGS__);                                                   \
    } while (0)

void world_print(const struct world *world, node_id id, const char *format, ...) PRINTF_LIKE(3, 4);

/* Reports a broken guarantee, and ends the run. */
#define REQUIRE(world, condition, ...)                                                             \
    do {                                                                                           \
        if (!(condition))                                                                          \
            world_fail(world, __VA_ARGS__);                                                        \
    } while (0)

_Noreturn void world_fail(const struct world *world, const char *format, ...) PRINTF_LIKE(2, 3);
