/* Whatever places and dates a node's file `scrub` holds, under a right checksum, the node starts
 * and its scrub finds damage within two periods. */
#include "replication/base/storage_envelope.h"
#include "replication/client/cluster_status.h"
#include "replication/log/disk_file.h"
#include "tests/sim/script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { PERIOD_MS = 2000, FIELDS_BYTES_MAX = 512 };

static void forge_bookmark(struct machine *machine, struct slice fields)
{
    struct buffer envelope = {0};
    storage_envelope_begin(&envelope);
    buffer_append(&envelope, fields.data, fields.size);
    storage_envelope_finish(&envelope);
    int rc = disk_replace(&machine->disk->disk, DATA_DIRECTORY, "scrub", buffer_slice(&envelope));
    assert(rc == 0);
    buffer_free(&envelope);
}

static void damage(struct machine *machine, uint32_t partition, uint64_t file)
{
    char *directory = log_dir_path(DATA_DIRECTORY "/partitions", "p", partition);
    char *path = disk_file_path(directory, disk_file_of(DISK_FILE_DATA, file));
    bool flipped = machine_flip(machine, path, 0);
    assert(flipped);
    free(path);
    free(directory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct world *world = script_begin_with(
        (struct world_options){.seed = 1, .node_count = 1, .scrub_ms = PERIOD_MS});
    struct machine *machine = world->machines[1];
    uint32_t partition = script_partition(world, "p", "1", "");
    uint64_t file = script_file(world, partition, "f");
    struct sim_client *writer = script_open(world, 1, file);
    sim_client_write_lines(writer, 16, KIB, false);
    script_wait(writer);
    sim_client_close(writer);

    script_stop(world, 1);
    forge_bookmark(machine, (struct slice){data, MIN(size, FIELDS_BYTES_MAX)});
    script_restart(world, 1);
    damage(machine, partition, file);
    world_run(world, UINT64_C(2) * PERIOD_MS);
    assert(client_figures(node_client(machine->node)).scrub.unmended_count > 0);
    world_free(world);
    return 0;
}
