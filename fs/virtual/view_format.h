/* Formatting that several views share, so that they all show a thing in the same way. */
#pragma once

#include <jansson.h>

#include "fs/virtual/view.h"

/* "2,3,1": the assigned replicas, in order of preference. */
void view_format_nodes(struct buffer *text, const struct metadata *metadata, const node_id *nodes,
                       uint32_t count);

/* A line with a node's id, or "none". */
void view_format_node(struct buffer *text, node_number number);

/* "leader", "follower" or "out-of-sync" */
const char *view_role_of(const struct leadership *leadership, node_id id);

/* What the leader last said of a replica, or NULL if it knows nothing. */
const struct replica_status *view_progress_of(const struct leader_status *leader, node_id id);

/* An array of ids. */
json_t *view_nodes_as_json(const struct metadata *metadata, nodeset set);

/* On one line. It frees the value. */
void view_format_json(struct buffer *text, json_t *value);

/* The higher of this replica's HW and the leader's. A replica that lags may not have reached what
 * a consumer on another node has. */
uint64_t view_highest_hw(const struct partition_status *status);
