/* A running cluster's nodes, as the answer to an order about them lists them. */
#pragma once

#include "tools/target.h"

struct member_list {
    char cluster_id[CLUSTER_ID_BYTES + 1];
    struct roster roster; /* It also has the addresses of the lost. */
    nodeset lost; /* Shut out, but still to be replaced in some partitions. */
    nodeset awaited; /* Added, and never started. */
    nodeset witnesses;
    node_id replacements[NODES_MAX + 1];
    uint32_t replica_counts[NODES_MAX + 1];
};

/* Gives an order, which it frees, and reads the answer. A refusal is returned as the problem. If
 * `answer` is not NULL, then on success the caller owns it. */
int member_list_order(const struct target *target, json_t *order, struct member_list *list,
                      json_t **answer, struct problem *problem);

int member_list_take(const struct target *target, struct member_list *list,
                     struct problem *problem);

/* Fails, and says why, unless `id` is a member or lost. */
int member_list_check_known(const struct member_list *list, node_id id, struct problem *problem);
