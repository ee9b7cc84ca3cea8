#include "replication/client/cluster_status.h"

#include <stdio.h>

#include "replication/base/text.h"
#include "replication/client/client_partition.h"

void cluster_status_explain_covered_files(node_number number, const struct covered_files *files,
                                          struct problem *problem)
{
    struct escaped_text example = text_escape(files->example);
    char host[16] = "this client";
    if (number)
        snprintf(host, sizeof host, "node %u", number);
    if (files->count == 1)
        problem_set(problem, -EEXIST, "%s hides a file under its mount point: %s", host,
                    example.text);
    else
        problem_set(problem, -EEXIST, "%s hides %s%u files under its mount point, such as %s", host,
                    files->count >= COVERED_FILES_MAX ? "at least " : "", files->count,
                    example.text);
    problem_remedy(problem, "what is there is on that host alone; reach it with 'mount --bind' of "
                            "the parent directory, keep what matters, and remove it");
}

void client_cluster_status(const struct client *client, struct cluster_status *cluster_status)
{
    client->node_operations->cluster_status(client, cluster_status);
}

struct node_figures client_figures(const struct client *client)
{
    return client->node_operations->figures(client);
}

const struct partition_stats *client_partition_stats(const struct client *client,
                                                     uint32_t partition_id)
{
    const struct client_partition *partition = client_partition_find(client, partition_id);
    return partition ? &partition->protocol->stats : NULL;
}
