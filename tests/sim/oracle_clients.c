#include "tests/sim/oracle_clients.h"

#include <inttypes.h>

#include "replication/metadata/rights.h"
#include "replication/metadata/snapshot.h"
#include "tests/sim/fleet.h"

void oracle_clients_follow(struct oracle *oracle, const struct command *command, client_id changed)
{
    struct world *world = oracle->world;
    if (!changed)
        return;
    NODESET_FOREACH(id, world->client_hosts) {
        if (world->machines[id]->client == changed)
            world->machines[id]->rights_index = oracle->metadata->index;
    }
    if (command->type == COMMAND_ADD_CLIENT)
        fleet_follow(world, changed);
}

const struct meta_session *oracle_clients_session(const struct machine *host)
{
    return client_table_session(host->world->oracle->metadata, host->client, host->mount_id);
}

bool oracle_clients_removed(const struct machine *host)
{
    return host->client && client_table_find(host->world->oracle->metadata, host->client)->removed;
}

/* A leader goes by its own metadata, which may be behind. */
void oracle_clients_check_append(const struct replica_model *leader, uint32_t origin)
{
    const struct metadata *metadata = node_metadata(leader->machine->node);
    const struct meta_partition *partition = metadata_partition(metadata, leader->partition->id);
    REQUIRE(leader->machine->world,
            origin < CLIENT_ID_MIN ||
                rights_on(client_table_find(metadata, origin), partition) & RIGHT_APPEND,
            "node %u appends to %s for a client that may not", leader->machine->id,
            leader->partition->name);
}

/* A view does not hear of what hidden things do to the ids and the root's times, or of other
 * mounts' certificates. */
static struct metadata *expected_view(const struct machine *host)
{
    const struct metadata *truth = host->world->oracle->metadata;
    const struct metadata *view = node_metadata(host->node);
    struct buffer bytes = {0};
    struct metadata *expected;
    snapshot_encode_seen(truth, client_table_find(truth, host->client), &bytes);
    REQUIRE(host->world, snapshot_decode(buffer_slice(&bytes), &expected) == 0,
            "a client's snapshot is malformed");
    buffer_free(&bytes);

    expected->next_file_id = view->next_file_id;
    expected->next_partition_id = view->next_partition_id;
    expected->root.mtime_ns = view->root.mtime_ns;
    expected->root.ctime_ns = view->root.ctime_ns;
    for (struct meta_client *each = expected->clients; each; each = each->hh.next) {
        const struct meta_client *seen = client_table_find(view, each->id);
        each->certificate_expiry_s = seen ? seen->certificate_expiry_s : 0;
        each->removed &= each->id == host->client || (seen && seen->removed);
    }
    return expected;
}

void oracle_clients_check_view(struct machine *host)
{
    const struct metadata *truth = host->world->oracle->metadata;
    const struct metadata *view = node_metadata(host->node);
    if (view->index != truth->index || view->index == host->checked_index)
        return;
    host->checked_index = view->index;
    host->world->reached[PATH_VIEW_CHECKED]++;
    for (const struct meta_partition *each = view->partitions; each; each = each->by_id.next)
        REQUIRE(host->world, rights_on(client_table_find(truth, host->client), each),
                "host %u knows of %s without a right", host->id, each->name);

    struct metadata *expected = expected_view(host);
    struct buffer wanted = {0}, got = {0};
    snapshot_encode_seen(expected, client_table_find(expected, host->client), &wanted);
    snapshot_encode_seen(view, client_table_find(view, host->client), &got);
    size_t same = 0;
    while (same < MIN(got.size, wanted.size) && got.data[same] == wanted.data[same])
        same++;
    REQUIRE(host->world, same == MAX(got.size, wanted.size),
            "host %u has a wrong view at index %" PRIu64 ", from byte %zu of %zu", host->id,
            view->index, same, wanted.size);
    buffer_free(&wanted);
    buffer_free(&got);
    metadata_free(expected);
}
