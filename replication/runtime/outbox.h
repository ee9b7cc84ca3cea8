/* The one place through which every message leaves. One for a peer goes to the network, or is
 * dropped if that link is down; on the data lane, link_scheduler.c decides when. One for this node
 * itself is queued until node_step() delivers it. */
#pragma once

#include "replication/runtime/link_scheduler.h"

struct runtime;

struct outbox {
    struct loopback *loopback; /* Messages to this node, oldest first. */
    struct buffer scratch; /* For encoding. */
    struct link_scheduler links[NODES_MAX + 1]; /* By peer. */
    struct commit_meter commits;
    nodeset queued; /* The peers whose scheduler may hold something. */
};

void outbox_init(struct runtime *runtime);

/* Fills in the metadata index. A MESSAGE_PRODUCE or MESSAGE_PROPOSE to this node is not queued, but
 * handled before this returns. */
void outbox_send(struct runtime *runtime, node_id peer, struct message *message);

/* As link_scheduler_congested(). */
bool outbox_congested(struct runtime *runtime, node_id peer, uint32_t partition,
                      enum traffic traffic, size_t size);

/* Starts sending what is queued, without waiting for the end of this turn of the loop. */
void outbox_send_now(struct runtime *runtime);

/* Gives each link what it has room for. Call it after the partitions have been stepped. */
uint64_t outbox_step(struct runtime *runtime);

/* The data lane to a peer went up or down, so what is queued for it is dropped. */
void outbox_on_link(struct runtime *runtime, node_id peer);

/* Delivers what this node has sent to itself. */
void outbox_deliver(struct runtime *runtime);

void outbox_free(struct runtime *runtime);
