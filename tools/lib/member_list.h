/* A running cluster's nodes, for `isrfs node`. The answer to every control request about nodes
 * lists them. */
#pragma once

#include "tools/lib/target.h"

struct member_list {
    char cluster_id[CLUSTER_ID_BYTES + 1];
    struct roster roster; /* It also has the addresses of the lost. */
    nodeset lost; /* Shut out, but still to be replaced in some partitions. */
    nodeset awaited; /* Added, and never started. */
    nodeset witnesses;
    node_number last_number;
    node_id replacements[NODES_MAX + 1];
    uint32_t replica_counts[NODES_MAX + 1];
};

/* Sends a control request, which it frees, and reads the answer. A refusal is returned as the
 * problem. If `answer` is not NULL, then on success the caller owns it. */
int member_list_request(const struct target *target, json_t *request, struct member_list *list,
                        json_t **answer, struct problem *problem);

int member_list_fetch(const struct target *target, struct member_list *list,
                      struct problem *problem);

/* The member at that address, or at a name for the same, other than `except`; or 0. */
node_id member_list_find(const struct member_list *list, const char *address, node_id except);

/* Fails, and says why, unless that node is a member or lost. */
int member_list_check_known(const struct member_list *list, node_number number,
                            struct problem *problem);

/* Fails unless the cluster that was read from `path` is the one that is mounted at `target`. */
int member_list_check_cluster(const struct member_list *list, const struct target *target,
                              const struct cluster *cluster, const char *path,
                              struct problem *problem);
