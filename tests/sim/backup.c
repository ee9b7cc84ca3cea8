#include "tests/sim/backup.h"

#include <string.h>

#include "replication/node/node.h"
#include "tests/sim/oracle.h"

#define JOINED_PATH NODE_DIRECTORY JOINED_FILE

void backup_free(struct backup *backup)
{
    buffer_free(&backup->paths);
    buffer_free(&backup->contents);
    *backup = (struct backup){0};
}

void backup_take(struct backup *backup, struct machine *machine)
{
    backup_free(backup);
    sim_disk_paths(machine->disk, &backup->paths);
    struct codec codec = codec_encoder(&backup->contents);
    for (size_t at = 0; at < backup->paths.size;) {
        const char *path = (const char *)backup->paths.data + at;
        struct slice content = sim_disk_peek(machine->disk, path);
        codec_slice(&codec, &content, UINT32_MAX);
        at += strlen(path) + 1;
    }
    if (machine->node)
        backup->chain = machine->node->versions.table.chain;
}

static void put_file(struct disk *disk, const char *path, struct slice content)
{
    const char *name = strrchr(path, '/') + 1;
    char *directory = memory_format("%.*s", (int)MAX(name - 1 - path, 1), path);
    int rc = strcmp(directory, "/") == 0 ? 0 : disk_ensure_directory(disk, directory);
    if (rc == 0)
        rc = disk_replace(disk, directory, name, content);
    assert(rc == 0);
    free(directory);
}

/* Writes either the files of the data directory, or all the others. */
static void put_files(const struct backup *backup, struct disk *disk, bool data)
{
    struct codec codec = codec_decoder(buffer_slice(&backup->contents));
    for (size_t at = 0; at < backup->paths.size;) {
        const char *path = (const char *)backup->paths.data + at;
        struct slice content;
        codec_slice(&codec, &content, UINT32_MAX);
        if (data == (strncmp(path, DATA_DIRECTORY "/", strlen(DATA_DIRECTORY "/")) == 0))
            put_file(disk, path, content);
        at += strlen(path) + 1;
    }
}

void backup_restore(const struct backup *backup, struct machine *machine, enum extent extent)
{
    struct backup present = {0};
    machine_crash(machine);
    backup_take(&present, machine);
    machine_wipe(machine);
    TRACE(machine->world, machine->id, "IS GIVEN %s, and %s node directory",
          backup->paths.size ? "AN OLD COPY" : "NO DATA",
          extent == DATA_ONLY ? "keeps its" : "that");

    /* The operator's own writes meet no faults. */
    struct sim_disk *disk = machine->disk;
    struct sim_disk_faults faults = disk->faults;
    uint64_t capacity_bytes = disk->capacity_bytes;
    disk->faults = (struct sim_disk_faults){0};
    disk->capacity_bytes = NEVER;
    put_files(backup, &disk->disk, true);
    put_files(extent == DATA_ONLY ? &present : backup, &disk->disk, false);
    disk->faults = faults;
    disk->capacity_bytes = MAX(capacity_bytes, disk->used_bytes);
    backup_free(&present);
}

static bool is_behind(const struct backup *backup, const struct storage_version *known)
{
    struct storage_version copied = storage_chain_latest(&backup->chain);
    return storage_version_supersedes(known, &copied);
}

static bool node_directory_can_tell(const struct backup *backup, struct machine *machine)
{
    struct codec codec;
    struct storage_version joined = {0};
    if (storage_envelope_open(sim_disk_peek(machine->disk, JOINED_PATH), 0, &codec) == 0)
        storage_version_code(&codec, &joined);
    return is_behind(backup, &joined);
}

bool backup_is_known_false(const struct backup *backup, struct machine *machine, enum extent extent)
{
    if (extent == DATA_ONLY)
        return node_directory_can_tell(backup, machine);

    NODESET_FOREACH(id, machine->world->everyone & ~nodeset_of(machine->id)) {
        const struct node *peer = machine->world->machines[id]->node;
        if (!peer || peer->versions.save || peer->versions.unsaved ||
            !is_behind(backup, &peer->versions.table.peers[machine->id]))
            return false;
    }
    return true;
}
