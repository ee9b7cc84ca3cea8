/* The client's state, for its own modules and for node/, which builds and stops it. fs/ sees only
 * client.h.
 *
 * The client calls nothing in replica/, controller/ or node/, and links without them. What it needs
 * of those is in the two tables here. It does read a local replica's log, through log.h. */
#pragma once

#include "replication/client/cluster_status.h"
#include "replication/client/inotify/append_watch.h"
#include "replication/client/inotify/notifier.h"
#include "replication/client/locks/locks.h"
#include "replication/client/saved_writes.h"
#include "replication/client/shown_sizes.h"
#include "replication/client/spool/spool.h"
#include "replication/client/streams/stream_memory.h"
#include "replication/metadata/lock_table.h"
#include "replication/runtime/runtime.h"

/* What it asks of a replica on this node. replica/repair.h and replica_log.h say what each does. */
struct replica_operations {
    void (*repair_begin)(struct replica *replica, const struct damage *damage);
    void (*repair_reset_backoff)(struct replica *replica);
    bool (*repair_worth_waiting)(const struct replica *replica);
    void (*remove_file)(struct replica *replica, uint64_t file);
    void (*set_shown_hw)(struct replica *replica, uint64_t shown_hw);
};

/* What it asks of the node as a whole. */
struct node_operations {
    /* Elects a leader for a partition that has none, and ends as client_elect() says. */
    void (*force_election)(struct local_partition *local, node_id wanted, uint32_t uid,
                           struct call *call);

    /* Someone has begun to wait for a node's removal. */
    void (*review_members)(struct client *client);

    void (*cluster_status)(const struct client *client, struct cluster_status *status);
    struct node_figures (*figures)(const struct client *client);
};

/* The strings must outlive the client. */
struct client_options {
    const char *cluster_id;
    const char *data_directory;
    const char *lost_directory;
    struct ledger *ledger; /* Or NULL. */
    uint64_t spool_bytes;

    /* Who this mount is to the leaders, and to the lock table. */
    producer_id mount_id; /* Unless the ledger has one. It is also the spool's run. */
    struct lock_holder lock_holder;
};

/* The calls that wait for this node's own removal. It does not stop between two of them. */
struct removal_watch {
    uint32_t count;
    uint64_t ended_ms; /* When one last ended; or 0. */
};

struct client {
    struct runtime *runtime;
    struct client_options options;
    const struct replica_operations *replica_operations;
    const struct node_operations *node_operations;

    struct producer_shared producer_shared;
    struct saved_writes saved_writes;
    struct spools spools;
    struct lost_found *lost_found;
    uint64_t undelivered_bytes; /* Of queued lines, which a stop has given up on. */

    struct shown_sizes shown_sizes;
    struct stream_memory stream_memory;
    struct locks locks;
    struct consumer *consumers;
    struct append_watches append_watches;
    struct notifier notifier;
    struct removal_watch removal_watch;
};

void client_init(struct client *client, struct runtime *runtime,
                 const struct client_options *options,
                 const struct replica_operations *replica_operations,
                 const struct node_operations *node_operations);

/* The node has caught up after a pause. */
void client_on_pause_end(struct client *client);

/* A stop begins: new writes fail with -ENOTCONN, and queued ones are still delivered. */
void client_refuse_writes(struct client *client);

/* For a stop that began at `since_ms`: until when it must wait for lines that acks=close has
 * accepted. They get as long as they make progress. */
uint64_t client_delivery_limit_ms(const struct client *client, uint64_t since_ms);

/* Fails all writers for good, and hands what they have queued or kept back to lost+found. The
 * spool keeps its lines. */
void client_end_writers(struct client *client);

/* Closing takes three steps. This one comes after the partitions have failed their calls: it ends
 * all others, and frees the consumers and the locks. Then the partitions are freed, and then the
 * rest. */
void client_close(struct client *client);
void client_free(struct client *client);
