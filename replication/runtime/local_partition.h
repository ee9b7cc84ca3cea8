/* A partition as this node holds it, and the schedule on which partitions are stepped. Every node
 * has one for every partition, with or without a replica. Only those that are woken or due are
 * stepped, so an idle one costs nothing. node/node_partition.c makes, steps and frees them. */
#pragma once

#include <uthash.h>

#include "replication/base/timer.h"
#include "replication/partition/partition.h"

struct client_partition;
struct replica;
struct runtime;

struct local_partition {
    struct partition partition;
    struct runtime *runtime;
    char *name;
    bool has_replica; /* It is assigned one, whether or not the log could be opened. */
    uint64_t leader_since_ms; /* When the present leader, or the lack of one, began. */
    uint64_t changed_index; /* Of the last command that concerned this partition alone. */
    uint64_t fetch_hint; /* From the latest fetch_local(): the next is likely to go on from it. */

    /* One that has left the metadata is freed, and its log deleted, once it has no references.
     * Whatever may use it in a later turn holds one: an RPC, a proposal, an open file. */
    bool removed;
    uint32_t references;
    struct rpc *rpcs; /* Those under way. */

    /* Its state in client/ and in replica/. Each of those looks only into its own. */
    struct client_partition *client;
    struct replica *replica;

    /* Scheduling. */
    bool awake; /* It is on the awake list. */
    struct timer timer;
    struct local_partition *awake_prev, *awake_next;
    uint32_t key; /* The partition's id; 0 once a later one has taken that. */
    UT_hash_handle hh;
};

/* Adds it to the runtime, and takes it out again. The caller owns the memory. */
void local_partition_init(struct local_partition *local, struct runtime *runtime,
                          const struct meta_partition *meta);
void local_partition_free(struct local_partition *local);

/* NULL if there is none, or it has been removed. */
struct local_partition *local_partition_find(const struct runtime *runtime, uint32_t partition);

/* The same, but it also finds one that is removed and not yet freed. */
struct local_partition *local_partition_lookup(const struct runtime *runtime, uint32_t partition);

void local_partition_hold(struct local_partition *local);
void local_partition_release(struct local_partition *local);

/* These ask for a step before this turn of the loop ends. */
void local_partition_wake(struct local_partition *local);
void local_partitions_wake_all(struct runtime *runtime);

void local_partition_set_deadline(struct local_partition *local, uint64_t deadline_ms);

/* Steps those that are awake. `step` may free the one that it is given. */
void local_partitions_step(struct runtime *runtime, void (*step)(struct local_partition *local));

static inline struct local_partition *local_partition_of(struct partition *partition)
{
    return CONTAINER_OF(partition, struct local_partition, partition);
}
