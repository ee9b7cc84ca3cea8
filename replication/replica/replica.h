/* The upkeep of one partition's copy on this node, around the protocol in partition/: its log,
 * repairs, rotation and retention, and the requests that it holds for other nodes. Every partition
 * has this state, which is idle unless a replica is assigned here. node/node_partition.c builds it
 * and steps its modules. */
#pragma once

#include "replication/replica/description.h"
#include "replication/replica/removed_file_end.h"
#include "replication/replica/replica_assignment.h"
#include "replication/replica/replica_log.h"
#include "replication/replica/replica_manager.h"
#include "replication/replica/retention.h"
#include "replication/replica/rotation.h"

struct replica {
    struct replica_manager *manager;
    struct runtime *runtime; /* The manager's. */
    struct local_partition *local;
    struct partition *partition; /* The local partition's. */

    struct replica_log replica_log;
    enum stray_log stray_log; /* None while a replica is assigned here. */
    struct repair_task *repair_tasks;

    /* For the leader. */
    struct rotation_state rotation;
    struct retention retention;
    struct removed_file_end removed_file_end;
    struct description description;
    struct delayed_fetch *delayed_fetches; /* Hashed by requester and id. */
    struct fetch_waiter *awake_fetches; /* Those of them that are not parked. */
    struct delayed_watch *delayed_watches;
};

/* The log is opened by replica_assignment_review(). */
void replica_init(struct replica *replica, struct replica_manager *manager,
                  struct local_partition *local, const struct meta_partition *meta);

/* Closes the log, and deletes it if the partition was removed. */
void replica_free(struct replica *replica);

/* The partition has left the metadata. Its log stays open for those who still read it. */
void replica_on_removed(struct replica *replica);

/* The protocol has cut off records below HW, after an unclean election. */
void replica_on_committed_cut(struct replica *replica);

/* Lets the replica lead or follow only while the node is registered and the log is healthy and not
 * under repair. It comes before the protocol's step. */
void replica_review_serving(struct replica *replica);

/* Whether its log is open, and may be read from. */
bool replica_readable(const struct replica *replica);
