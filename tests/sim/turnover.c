#include "tests/sim/turnover.h"

#include "replication/log/state.h"
#include "replication/metadata/snapshot.h"
#include "tests/sim/fleet.h"
#include "tests/sim/script.h"

enum { KINDS = 2, SETTLE_MS = 1000 };

static void come_and_go(struct world *world, client_id client, uint64_t file)
{
    struct machine *host = fleet_mount(world, client);
    struct handle *handle;
    struct call call = {0};
    REQUIRE(world, handle_open(fleet_enter(host), file, &handle) == 0, "the file does not open");
    handle_write(handle, 0, 0, (struct slice){(const uint8_t *)"line\n", 5},
                 call_begin(&call, NULL));
    AWAIT(world, !call.pending);
    machine_stop(host);
    AWAIT(world, !host->node);
    fleet_free(host);
}

static struct turnover measure(struct world *world, const uint32_t partitions[KINDS])
{
    struct buffer snapshot = {0};
    world_run(world, SETTLE_MS);
    snapshot_encode(world->oracle->metadata, &snapshot);
    struct turnover held = {.metadata_bytes = (int64_t)snapshot.size};
    buffer_free(&snapshot);
    NODESET_FOREACH(id, world->everyone) {
        for (size_t kind = 0; kind < KINDS; kind++) {
            const struct log *log = script_log(world, id, partitions[kind]);
            held.producers = MAX(held.producers, HASH_COUNT(log->summary.producers));
        }
    }
    return held;
}

struct turnover turnover_run(uint32_t session_count)
{
    struct world *world = script_begin(3);
    world->oracle->free_text = true;
    uint32_t partitions[KINDS] = {script_partition(world, "direct", "1,2,3", ""),
                                  script_partition(world, "spooled", "1,2,3", "acks=local")};
    uint64_t files[KINDS] = {script_file(world, partitions[0], "f"),
                             script_file(world, partitions[1], "f")};
    client_id client = fleet_add_client(world, "web", "*:append");

    struct turnover before = measure(world, partitions);
    for (uint32_t i = 0; i < session_count; i++)
        come_and_go(world, client, files[i % KINDS]);
    struct turnover after = measure(world, partitions);
    uint64_t lines =
        script_state(world, 1, partitions[0])->hw + script_state(world, 1, partitions[1])->hw;
    REQUIRE(world, lines == session_count, "%ju lines have arrived", (uintmax_t)lines);
    world_free(world);
    return (struct turnover){after.metadata_bytes - before.metadata_bytes,
                             after.producers - before.producers};
}
