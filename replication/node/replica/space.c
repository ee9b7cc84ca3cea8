/* Watches the disk's free space, and tells the cluster when it is down to the reserve and when it
 * has recovered. The reserve is for batches already on their way, for removals and for Raft. */
#include "replication/node/internal.h"

enum {
    CHECK_MS = 1000,
    CHECK_WHILE_FULL_MS = 100,
    CHECK_BYTES_MAX = 16 * MIB,

    /* So that a disk at the edge does not join and leave the ISR with every batch. */
    MARGIN_BYTES_MAX = 4 * MIB,
};

static void measure(struct node *node, uint64_t now_ms)
{
    struct disk *disk = node->options.disk;
    int64_t free_bytes = disk->free_bytes(disk, node->storage.directory);
    uint64_t floor = node->options.disk_reserve_bytes;
    if (node->host.disk_full)
        floor += MIN(floor / 8, MARGIN_BYTES_MAX);

    /* A disk that cannot even say is left to fail by its writes. */
    uint64_t room = CHECK_BYTES_MAX;
    if (free_bytes >= 0) {
        int64_t used_bytes = disk->used_bytes(disk, node->storage.directory);
        node->space.used_bytes = (uint64_t)MAX(used_bytes, 0);
        node->space.free_bytes = (uint64_t)free_bytes;
        node->host.disk_full = (uint64_t)free_bytes <= floor;
        room = node->host.disk_full ? room : MIN(room, (uint64_t)free_bytes - floor);
    }
    node->space.check_stored_bytes = node->host.stored_bytes + room;
    node->space.check_ms = now_ms + (node->host.disk_full ? CHECK_WHILE_FULL_MS : CHECK_MS);
}

static void on_proposal_end(struct call *call, int rc)
{
    (void)rc;
    CONTAINER_OF(call, struct space, proposal)->proposing = false;
}

static void tell(struct node *node)
{
    if (node->host.disk_full) {
        struct problem problem;
        problem_set(&problem, -ENOSPC, "the disk that holds %s is down to disk.reserve.bytes",
                    node->storage.directory);
        problem_remedy(&problem, "remove files or add space; the node rejoins by itself");
        node_report(node, 0, NULL, &problem);
    } else {
        errors_notice(node, "the disk has room again");
    }

    struct command command = {.type = COMMAND_SET_FULL, .full = node->host.disk_full};
    node->space.proposing = true;
    node->space.proposal = (struct call){.done = on_proposal_end};
    proposals_submit(node, &command, &node->space.proposal);
}

uint64_t space_step(struct node *node)
{
    struct space *space = &node->space;
    uint64_t now_ms = node_now(node);
    if (now_ms >= space->check_ms || node->host.stored_bytes >= space->check_stored_bytes)
        measure(node, now_ms);
    if (node->host.registered && !space->proposing &&
        node->host.disk_full != nodeset_has(node->metadata->full, node->host.self))
        tell(node);
    return space->check_ms;
}
