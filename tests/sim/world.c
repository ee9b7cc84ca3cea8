#include "tests/sim/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "tests/sim/client.h"
#include "tests/sim/links.h"
#include "tests/sim/machine.h"
#include "tests/sim/oracle.h"

static void default_to(uint32_t *option, uint32_t value)
{
    if (*option == 0)
        *option = value;
}

static void found_cluster(struct cluster *cluster, uint32_t node_count)
{
    *cluster = (struct cluster){
        .id = "0123456789abcdef0123456789abcdef",
        .founded_ns = FOUNDED_NS,
        .node_count = node_count,
    };
    for (node_id id = 1; id <= node_count; id++)
        snprintf(cluster->address[id], sizeof cluster->address[id], "node%u.invalid:7420", id);
}

struct world *world_new(const struct world_options *options)
{
    struct world *world = memory_zeroed(sizeof *world);
    world->options = *options;
    default_to(&world->options.node_count, 3);
    default_to(&world->options.timeout_ms, 2000);
    default_to(&world->options.ring_bytes, 256 * KIB);
    default_to(&world->options.descriptors_max, 64);
    default_to(&world->options.network_delay_us, 200);
    default_to(&world->options.disk_delay_us, 1000);
    default_to(&world->options.frame_weight, 1);
    assert(world->options.node_count + world->options.spare_count <= MACHINES_MAX);

    world->random.state = options->seed;
    found_cluster(&world->cluster, world->options.node_count);
    world->everyone = roster_ids(world->options.node_count);
    world->all_machines = roster_ids(world->options.node_count + world->options.spare_count);
    world->oracle = oracle_new(world);
    world->links = links_new(world);
    NODESET_FOREACH(id, world->all_machines)
        world->machines[id] = machine_new(world, id);
    return world;
}

void world_free(struct world *world)
{
    NODESET_FOREACH(id, world_hosts(world)) {
        machine_crash(world->machines[id]);
        sim_keeper_give_up(world->machines[id]);
    }
    while (world->clients)
        sim_client_free(world->clients);
    NODESET_FOREACH(id, world->all_machines | world->client_hosts)
        machine_free(world->machines[id]);
    links_free(world->links);
    oracle_free(world->oracle);
    free(world);
}

bool world_step(struct world *world, uint64_t limit_ms)
{
    if (!timeline_advance(&world->timeline, limit_ms * US_PER_MS))
        return false;
    world->step_count++;
    oracle_check(world->oracle);
    return true;
}

void world_run(struct world *world, uint64_t duration_ms)
{
    uint64_t limit_ms = world_now_ms(world) + duration_ms;
    while (world_step(world, limit_ms))
        continue;
}

bool world_founded(const struct world *world)
{
    NODESET_FOREACH(id, world->everyone) {
        struct node *node = world->machines[id]->node;
        if (!node || node_metadata(node)->live != world->everyone ||
            client_up(node_client(node)) != world->everyone)
            return false;
    }
    return true;
}

uint64_t world_delay_us(struct world *world, uint32_t usual_us)
{
    uint32_t longest_us = random_percent(&world->random, 3) ? 8 * usual_us : usual_us;
    return random_between(&world->random, usual_us / 4 + 1, longest_us + 1);
}

PRINTF_LIKE(4, 0)
static void print_line(const struct world *world, const char *who, const char *label,
                       const char *format, va_list list)
{
    uint64_t now_us = world->timeline.now_us;
    printf("%3" PRIu64 ".%06" PRIu64 " %-3s %s", now_us / 1000000, now_us % 1000000, who, label);
    vprintf(format, list);
    putchar('\n');
    fflush(stdout); /* An assertion may come next. */
}

void world_print(const struct world *world, node_id id, const char *format, ...)
{
    char who[16] = "";
    if (id)
        snprintf(who, sizeof who, "%c%u", id > MACHINES_MAX ? 'h' : 'n', id);
    va_list list;
    va_start(list, format);
    print_line(world, who, "", format, list);
    va_end(list);
}

void world_fail(const struct world *world, const char *format, ...)
{
    char label[64];
    snprintf(label, sizeof label, "VIOLATION in seed %" PRIu64 ": ", world->options.seed);
    va_list list;
    va_start(list, format);
    print_line(world, "", label, format, list);
    va_end(list);

    if (world->options.on_violation)
        world->options.on_violation();
    abort();
}
