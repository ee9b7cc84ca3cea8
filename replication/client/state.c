#include "replication/client/state.h"

#include "replication/client/appender_failure.h"
#include "replication/client/client_partition.h"
#include "replication/client/cursors/consumer.h"
#include "replication/client/ledger_kinds.h"
#include "replication/client/lost_found.h"

void client_init(struct client *client, struct runtime *runtime,
                 const struct client_options *options,
                 const struct replica_operations *replica_operations,
                 const struct node_operations *node_operations)
{
    *client = (struct client){
        .runtime = runtime,
        .options = *options,
        .replica_operations = replica_operations,
        .node_operations = node_operations,
    };
    saved_commands_open(&runtime->proposals.saved, options->ledger, SAVED_COMMAND);
    stream_memory_init(&client->stream_memory);
    producer_shared_init(&client->producer_shared,
                         saved_writes_mount_id(options->ledger, options->mount_id), options->ledger,
                         &appender_callbacks);
    client->lost_found = lost_found_open(client);
}

/* RPCs that timed out in the pause say nothing of whether a leader answers now. */
void client_on_pause_end(struct client *client)
{
    for (struct client_partition *partition = client_partition_first(client); partition;
         partition = client_partition_next(partition))
        leader_probe_cancel(partition);
}

void client_refuse_writes(struct client *client)
{
    for (struct client_partition *partition = client_partition_first(client); partition;
         partition = client_partition_next(partition)) {
        if (!partition->local->removed)
            partition->producer.closed = -ENOTCONN;
        if (partition->producer.blocked)
            local_partition_wake(partition->local);
    }
}

uint64_t client_delivery_limit_ms(const struct client *client, uint64_t since_ms)
{
    uint64_t limit_ms = 0;
    for (struct client_partition *partition = client_partition_first(client); partition;
         partition = client_partition_next(partition))
        limit_ms = MAX(limit_ms, producer_stop_deadline_ms(&partition->producer, since_ms));
    return limit_ms;
}

void client_end_writers(struct client *client)
{
    struct problem problem;
    errors_explain_stop(&problem);
    for (struct client_partition *partition = client_partition_first(client); partition;
         partition = client_partition_next(partition)) {
        if (!partition->local->removed)
            appenders_fail(partition, &problem);
    }
    spools_stop(client);
}

void client_close(struct client *client)
{
    saved_writes_finish(client);
    spools_end_calls(client);
    locks_end_calls(client);
    notifier_step(client);
    runtime_end_calls(client->runtime);
    consumers_free(client);
    locks_free(client);
}

void client_free(struct client *client)
{
    lost_found_close(client->lost_found);
    spools_close(client);
    producer_shared_free(&client->producer_shared);
    stream_memory_free(&client->stream_memory);
    saved_commands_free(&client->runtime->proposals.saved);
    notifier_free(&client->notifier);
    shown_sizes_close(&client->shown_sizes);
}
