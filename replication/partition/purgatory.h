/* Keeps the fetches that wait for a quiet file out of the partition's steps. As in Kafka, such a
 * fetch is parked under keys, here the ids of its files' rotation chains and of its cursor. It is
 * woken when a batch is stored under one of them, and is then tried at every step until it is
 * answered or parked again. client/streams/ and replica/delayed_fetch.c park their fetches. */
#pragma once

#include "replication/base/multimap.h"
#include "replication/wire/message.h"

struct partition;
struct local_fetch;

/* It is on its owner's `awake` list, or else parked. */
struct fetch_waiter {
    struct fetch_waiter *prev, *next;
    struct fetch_waiter **awake;
    struct local_fetch *local_fetch;
    struct purgatory_key *keys; /* NULL unless it is parked. */
    size_t key_count;
};

struct purgatory {
    struct fetch_waiter *parked;
    struct multimap keys;

    /* As of the last review. No parked fetch selects a record between its place and `hw`. */
    struct log_point hw;
    uint64_t partition_epoch;
    bool serving;
    bool has_log;
};

/* It begins awake. */
void purgatory_add(struct fetch_waiter *waiter, struct fetch_waiter **awake,
                   struct local_fetch *local_fetch);
void purgatory_remove(struct partition *partition, struct fetch_waiter *waiter);

/* For an awake fetch that has found nothing. It stays awake if this node's log has records for it
 * above HW, or if it selects every file. */
void purgatory_park(struct partition *partition, struct fetch_waiter *waiter);

static inline bool purgatory_holds(const struct fetch_waiter *waiter)
{
    return waiter->keys;
}

/* Each asks for a step if it finds a fetch that is parked. `key` is the id of a file, a rotation
 * chain or a cursor that has changed. */
void purgatory_wake(struct partition *partition, struct fetch_waiter *waiter);
void purgatory_wake_key(struct partition *partition, uint64_t key);
void purgatory_wake_all(struct partition *partition);

void purgatory_on_store(struct partition *partition, uint64_t file);

/* Comes before the awake fetches are tried. It wakes all if the replica's role has changed. */
void purgatory_review(struct partition *partition);
