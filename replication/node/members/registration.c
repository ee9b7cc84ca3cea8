/* Each start of a node registers a new incarnation. That fences the old one, and names the replicas
 * that may have lost records. Until it is applied the node neither leads, fetches nor produces. */
#include <string.h>

#include "replication/node/internal.h"

#define JOINED_MARK "joined"

static void on_registered(struct call *call, int rc)
{
    struct node *node = CONTAINER_OF(call, struct node, registration);
    if (rc < 0)
        return;

    /* If this cannot be saved, the next start is merely suspect again. */
    struct problem problem;
    if (node->storage.identity.rebooted) {
        node->storage.identity.rebooted = false;
        if (storage_save(&node->storage, &problem) < 0)
            node_report(node, 0, NULL, &problem);
    }

    node->host.registered = true;
    registration_mark_joined(node);
    for (struct local *local = node->locals; local; local = local->hh.next) {
        if (local->keeper.suspicion == SUSPICION_REGISTERING)
            keeper_on_told(local);
    }
    local_wake_all(node);
    peers_review_soon(node);
    errors_notice(node, "joined the cluster as incarnation %u", node->host.incarnation);
}

void registration_begin(struct node *node)
{
    bool rebooted = node->storage.identity.rebooted;
    struct buffer exceptions = {0};
    struct codec codec = codec_encoder(&exceptions);
    for (struct local *local = node->locals; local; local = local->hh.next) {
        if (!local->replica)
            continue;
        bool suspect = local->keeper.suspicion != SUSPICION_NONE;
        if (suspect)
            local->keeper.suspicion = SUSPICION_REGISTERING;
        else
            suspect = rebooted && !log_state(local->partition.log)->strict;
        if (suspect != rebooted)
            codec_u32(&codec, &local->partition.id);
    }

    struct command command = {
        .type = COMMAND_REGISTER,
        .storage_id = node_storage_id(node),
        .certificate_expiry_s = node->options.certificate_expiry_s,
        .rebooted = rebooted,
        .exceptions = buffer_slice(&exceptions),
    };
    node->registration = (struct call){.done = on_registered};
    proposals_submit(node, &command, &node->registration);
    buffer_free(&exceptions);
}

void registration_advise(const struct node *node, node_id id, struct problem *problem)
{
    problem_remedy(problem,
                   "start it with the data.dir that it last ran with; if that is lost, run 'isrfs "
                   "node replace %u %s MOUNTPOINT' where 'isrfs init' ran, with a working mount",
                   id, node->cluster_home[0] ? node->cluster_home : "DIR");
}

static void refuse(struct node *node, const char *what)
{
    struct problem problem;
    problem_set(&problem, -EPERM,
                "node %u is refused: its data directory %s %s, so it has forgotten its votes and "
                "its records",
                node->host.self, node->storage.directory, what);
    registration_advise(node, node->host.self, &problem);
    node_fail(node, &problem);
}

void registration_check_storage(struct node *node, uint64_t recorded_id)
{
    if (recorded_id && recorded_id != node_storage_id(node))
        refuse(node, "was wiped or replaced");
}

void registration_check(struct node *node)
{
    const struct meta_node *meta = node->metadata->nodes[node->host.self];
    if (!meta)
        return;
    registration_check_storage(node, meta->storage_id);
    if (meta->incarnation > node->host.incarnation ||
        (meta->incarnation == node->host.incarnation && !node->host.registered))
        refuse(node, "is an older copy of the one that it has run with");
}

static bool has_joined_mark(const struct node *node)
{
    struct disk *disk = node->options.disk;
    char *path = memory_format("%s/" JOINED_MARK, node->node_directory);
    int fd = disk->open(disk, path, DISK_READ);
    free(path);
    if (fd >= 0)
        disk->close(disk, fd);
    return fd >= 0;
}

void registration_mark_joined(struct node *node)
{
    static const char text[] = "This node has peers, so it does not start on an empty data.dir.\n";
    if (!node->host.registered || node->members.roster.last_id == 1 || has_joined_mark(node))
        return;
    int rc = disk_replace(node->options.disk, node->node_directory, JOINED_MARK,
                          (struct slice){(const uint8_t *)text, strlen(text)});
    if (rc < 0) {
        struct problem problem;
        problem_set(&problem, rc, "cannot write %s/" JOINED_MARK ": %s", node->node_directory,
                    strerror(-rc));
        problem_remedy(&problem, "check that disk; the next start tries again");
        node_report(node, 0, NULL, &problem);
    }
}

void registration_check_joined(struct node *node)
{
    if (!node->storage.identity.has_quorum_store && has_joined_mark(node))
        refuse(node, "was wiped or replaced");
}
