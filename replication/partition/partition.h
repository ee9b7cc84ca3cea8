/* One partition on one node. The node passes it messages and changes of metadata, and it starts
 * and stops the leader or follower role to match.
 *
 * A handler does what cannot wait, such as appending a batch or truncating the log. The rest is
 * left to partition_step(), so a burst of batches costs one acknowledgement and one move of HW.
 * All effects go through the log and the host: nothing here touches a socket, a thread or the real
 * time. */
#pragma once

#include "replication/partition/state.h"

void partition_init(struct partition *partition, struct partition_host *host, uint32_t id);

/* Copies the partition's present metadata, and changes role if that calls for it. */
void partition_update(struct partition *partition, const struct meta_partition *meta);

/* Starts or stops the replica's part in the protocol. Stop it before closing the log. */
void partition_serve(struct partition *partition, bool serving);

/* Stops for good. */
void partition_close(struct partition *partition);

/* Takes the messages between leaders and followers, MESSAGE_PRODUCE and MESSAGE_SYNC. */
void partition_on_message(struct partition *partition, node_id from, const struct message *message);

/* The data lane to a peer went up or down: nothing that was sent before will be answered. */
void partition_on_link(struct partition *partition, node_id peer);

/* Returns when it must be stepped again, if nothing else happens; NEVER for an idle partition. */
uint64_t partition_step(struct partition *partition);

/* Whether the metadata lets a write succeed, under the partition's `acks`. */
bool partition_writable(const struct partition *partition);

/* Says why the partition takes no writes, as far as this node can tell, and returns `code`.
 * `rotating` is whether the leader last refused a write because of a rotation. */
int partition_explain_outage(const struct partition *partition, bool rotating, int code,
                             struct problem *problem);
