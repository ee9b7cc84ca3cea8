#include "replication/base/cluster.h"

void cluster_roster(const struct cluster *cluster, struct roster *roster)
{
    *roster = (struct roster){0};
    for (node_id id = 1; id <= cluster->node_count; id++)
        roster_add(roster, id, cluster->address[id]);
    roster_merge(roster, &cluster->joined);
}
