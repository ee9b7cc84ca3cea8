/* The partitions' offsets and ISRs as the virtual files show them, and the RPCs that get them from
 * the leaders. */
#include <string.h>

#include "replication/client/client_partition.h"
#include "replication/log/state.h"
#include "replication/partition/leader.h"

enum {
    STATUS_TIMEOUT_MS = 400,

    /* Enough to hide a round trip, and few enough to keep the node's list of RPCs short. */
    RPCS_MAX = 64,
};

/* Asks the leaders of some partitions, a few at a time. */
struct status_poll {
    struct client *client;
    struct call *call;
    uint64_t deadline_ms; /* No RPC is begun after this. */
    struct buffer ids; /* Of those still to be asked about, each a uint32_t. */
    size_t pending; /* Slots whose RPC is under way. */
    struct poll_slot {
        struct rpc rpc;
        struct status_poll *poll;
    } slots[];
};

static bool worth_asking(const struct client_partition *partition)
{
    return partition && !partition->protocol->leader && !partition->probe.unanswered;
}

static struct client_partition *take_next(struct status_poll *poll)
{
    struct client *client = poll->client;
    while (poll->ids.size && !client->runtime->closing &&
           runtime_now(client->runtime) < poll->deadline_ms) {
        uint32_t id;
        poll->ids.size -= sizeof id;
        memcpy(&id, poll->ids.data + poll->ids.size, sizeof id);
        struct client_partition *partition = client_partition_find(client, id);
        if (worth_asking(partition))
            return partition;
    }
    return NULL;
}

static void end_if_idle(struct status_poll *poll)
{
    if (poll->pending > 0)
        return;
    struct call *call = poll->call;
    buffer_free(&poll->ids);
    free(poll);
    call_finish(call, 0);
}

static void ask_next(struct poll_slot *slot);

static void on_status(struct rpc *rpc, const struct message *reply)
{
    if (reply && reply->reply.error == ERROR_NONE)
        status_reply_decode(reply->payload, &rpc->local->client->status);
    struct poll_slot *slot = CONTAINER_OF(rpc, struct poll_slot, rpc);
    assert(slot->poll->pending > 0);
    slot->poll->pending--;
    ask_next(slot);
    end_if_idle(slot->poll);
}

static void ask_next(struct poll_slot *slot)
{
    struct client_partition *partition = take_next(slot->poll);
    if (!partition)
        return;
    slot->poll->pending++;
    slot->rpc = (struct rpc){
        .local = partition->local,
        .message = {.type = MESSAGE_STATUS, .request = {0}},
        .deadline_ms = runtime_now(partition->runtime) + STATUS_TIMEOUT_MS,
        .outage_timeout_ms = STATUS_TIMEOUT_MS,
        .done = on_status,
    };
    rpc_start(&slot->rpc);
}

/* Takes over `ids`. */
static void begin(struct client *client, struct buffer ids, struct call *call)
{
    size_t count = MIN(ids.size / sizeof(uint32_t), RPCS_MAX);
    struct status_poll *poll = memory_zeroed(sizeof *poll + count * sizeof(struct poll_slot));
    poll->client = client;
    poll->call = call;
    poll->deadline_ms = runtime_now(client->runtime) + COMMAND_TIMEOUT_MS;
    poll->ids = ids;
    for (size_t i = 0; i < count; i++) {
        poll->slots[i].poll = poll;
        ask_next(&poll->slots[i]);
    }
    end_if_idle(poll);
}

void client_refresh_status(struct client *client, uint32_t partition, struct call *call)
{
    if (!client_partition_find(client, partition)) {
        call_finish(call, -ENOENT);
        return;
    }
    struct buffer ids = {0};
    buffer_append(&ids, &partition, sizeof partition);
    begin(client, ids, call);
}

void client_refresh_statuses(struct client *client, struct call *call)
{
    nodeset up = peers_up(client->runtime);
    struct buffer ids = {0};
    for (const struct client_partition *partition = client_partition_first(client); partition;
         partition = client_partition_next(partition)) {
        if (nodeset_has(up, partition->protocol->leadership.leader))
            buffer_append(&ids, &partition->protocol->id, sizeof partition->protocol->id);
    }
    begin(client, ids, call);
}

int client_status(const struct client *client, uint32_t partition_id,
                  struct partition_status *status)
{
    static const struct epoch_cache no_epochs;
    const struct client_partition *partition = client_partition_find(client, partition_id);
    if (!partition)
        return -ENOENT;

    *status =
        (struct partition_status){.replica = partition->local->has_replica, .epochs = &no_epochs};
    if (partition->protocol->leader)
        leader_status(partition->protocol->leader, &status->leader);
    else if (partition->status.leader)
        status->leader = *partition->status.leader;

    struct log *log = partition->protocol->log;
    if (log) {
        status->leo = log_state(log)->leo;
        status->hw = log_state(log)->hw;
        status->epochs = log_epochs(log);
        status->file_bytes = log_file_bytes(log);
        status->disk_bytes = log_disk_bytes(log);
    } else if (!partition->local->has_replica) {
        status->leo = status->leader.leo;
        status->hw = status->leader.hw;
    }
    return 0;
}
