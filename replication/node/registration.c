/* The registration fences the last incarnation, and names the replicas that may have lost records.
 * Until it is applied, the node neither leads, fetches nor produces.
 *
 * After a reboot most replicas are suspect, and otherwise few. So the command carries `rebooted` as
 * the rule, and lists only the partitions that are exceptions to it. */
#include "replication/node/registration.h"

#include "replication/node/node.h"
#include "replication/replica/replica.h"

static void on_registered(struct call *call, int rc)
{
    struct node *node = CONTAINER_OF(call, struct node, registration);
    if (rc < 0)
        return;

    /* If this cannot be saved, the next start is merely suspect again. */
    if (node->replicas.storage.identity.rebooted) {
        node->replicas.storage.identity.rebooted = false;
        storage_sync_identity(&node->replicas);
    }

    assert(!node->runtime.host.registered);
    node->runtime.host.registered = true;
    storage_versions_mark_joined(node);
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        if (local->replica->replica_log.suspicion == SUSPICION_REGISTERING)
            replica_log_clear_suspect(local->replica);
    }
    local_partitions_wake_all(&node->runtime);
    peers_review_soon(&node->runtime);
    errors_notice(&node->runtime, "joined the cluster as incarnation %u",
                  node->runtime.host.incarnation);
}

static void begin(struct node *node)
{
    committed_points_mark_lacking(node);
    bool rebooted = node->replicas.storage.identity.rebooted;
    struct buffer exceptions = {0};
    struct codec codec = codec_encoder(&exceptions);
    for (struct local_partition *local = node->runtime.partitions; local; local = local->hh.next) {
        if (!local->has_replica)
            continue;
        bool suspect = local->replica->replica_log.suspicion != SUSPICION_NONE;
        if (suspect)
            local->replica->replica_log.suspicion = SUSPICION_REGISTERING;
        else
            suspect =
                local->replica->replica_log.lacks_committed ||
                (rebooted && !(local->partition.log && log_state(local->partition.log)->strict));
        if (suspect != rebooted)
            codec_u32(&codec, &local->partition.id);
    }

    struct command command = {
        .type = COMMAND_REGISTER,
        .storage_id = node->replicas.storage.identity.storage_id,
        .mount_id = client_mount_id(&node->client),
        .lock_grace_ms = node->options.lock_grace_ms,
        .certificate_expiry_s = node->options.certificate_expiry_s,
        .rebooted = rebooted,
        .exceptions = buffer_slice(&exceptions),
    };
    node->registration = (struct call){.done = on_registered};
    proposals_submit(&node->runtime, &command, &node->registration);
    buffer_free(&exceptions);
}

void registration_step(struct node *node)
{
    /* By the time that there is a controller, the peers that elected it have sent their points. */
    const struct runtime *runtime = &node->runtime;
    if (!node->registration.done && runtime->replicas_open && node->identity_check.passed &&
        runtime->controller)
        begin(node);
}
