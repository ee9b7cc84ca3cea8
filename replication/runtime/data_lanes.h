/* Finds data lanes that are blocked: they move nothing, though heartbeats pass. A switch that drops
 * long packets does that. node/ feeds it, and fencing and health ask it.
 *
 * Each heartbeat says how many bytes its sender has put on the data lane. A receiver that is owed
 * some and gets none for a while says so in its own heartbeats, until a long probe has arrived.
 * One blocked lane does not show which end is at fault, so both ends then probe all their peers. */
#pragma once

#include "replication/wire/message.h"

struct runtime;

struct data_lanes {
    struct data_lane {
        nodeset blocked_from; /* As that node reports it. Ours is here too. */
        uint64_t received_bytes; /* From it, by its last heartbeat. */
        uint64_t heartbeat_ms; /* When that came. */
        uint64_t still_ms; /* For how long its heartbeats have come, but not the data it owes. */
    } of[NODES_MAX + 1];
    nodeset reporters; /* Those whose `blocked_from` is not empty. */
    uint64_t blocked_ms; /* Since when a lane between live nodes has been blocked; or 0. */
    uint64_t probed_ms;
};

void data_lanes_fill_heartbeat(const struct runtime *runtime, node_id peer,
                               struct heartbeat *heartbeat);
void data_lanes_on_heartbeat(struct runtime *runtime, node_id peer,
                             const struct heartbeat *heartbeat);
void data_lanes_on_probe(struct runtime *runtime, node_id peer);

/* Sends the probes that are due. Call it with each round of heartbeats. */
void data_lanes_review(struct runtime *runtime);

/* The nodes that answer, but to or from which that node's data does not pass. */
nodeset data_lanes_blocked(const struct runtime *runtime, node_id id);

/* Whether a node should be fenced, or stay so, for its blocked lanes. */
bool data_lanes_at_fault(const struct runtime *runtime, node_id id);
