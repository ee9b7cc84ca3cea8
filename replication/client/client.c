#include "replication/client/client.h"

#include "replication/client/state.h"
#include "replication/metadata/rights.h"
#include "replication/runtime/clocks.h"

node_number client_own_number(const struct client *client)
{
    return runtime_own_number(client->runtime);
}

node_id client_self(const struct client *client)
{
    return client->runtime->host.self;
}

client_id client_own_id(const struct client *client)
{
    return client->runtime->client;
}

int client_check_rights(const struct client *client, uint32_t partition, uint32_t rights,
                        struct problem *problem)
{
    const struct runtime *runtime = client->runtime;
    const struct metadata *metadata = runtime->metadata;
    if (!runtime->client || rights & rights_on(client_table_find(metadata, runtime->client),
                                               metadata_partition(metadata, partition)))
        return 0;
    return refusal_explain(REFUSAL_DENIED, problem);
}

uint64_t client_mount_id(const struct client *client)
{
    return client->producer_shared.id;
}

int64_t client_time_ns(const struct client *client)
{
    return clocks_time_ns(client->runtime);
}

node_id client_controller(const struct client *client)
{
    return client->runtime->controller;
}

nodeset client_up(const struct client *client)
{
    return peers_up(client->runtime);
}

const struct metadata *client_metadata(const struct client *client)
{
    return client->runtime->metadata;
}

void client_report(struct client *client, uint32_t partition, const char *name,
                   const struct problem *problem)
{
    errors_add(client->runtime, partition, name, problem);
}

const struct node_error *client_error_at(const struct client *client, size_t index)
{
    return errors_at(client->runtime, index);
}
