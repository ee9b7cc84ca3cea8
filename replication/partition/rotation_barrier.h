/* A leader's gate keeps appends out of a file that is being rotated, so that the file is complete
 * by the time it gets its new name. Batches that arrive meanwhile wait here, in order, and then go
 * into the successor. The gate finds which files are due; replica/rotation.c rotates them. */
#pragma once

#include "replication/wire/message.h"

struct leader;
struct meta_file;

struct rotation_barrier {
    uint64_t file; /* The one that is shut, or 0. */
    uint64_t chain; /* That file's, since its successor stays shut until the gate opens. */
    uint64_t shut_ms;
    uint64_t proposed_ms; /* Since when the controller has owed an answer about it; or 0. */
    bool listed; /* It came from `due`, rather than from a batch that it barred. */
    bool suspended; /* No rotation is possible for now, so files grow past their limits. */

    struct buffer due; /* The ids of more files to rotate, each a uint64_t. */
    int64_t period_end_ms; /* The wall time at which rotate.ms makes a file due; or 0. */
    uint64_t rotate_bytes, rotate_ms; /* The settings for which those two were found. */

    struct held_batch *held;
    size_t held_bytes;
};

static inline bool rotation_barrier_enabled(const struct rotation_barrier *barrier)
{
    return barrier->rotate_bytes || barrier->rotate_ms;
}

/* Takes up the partition's settings. */
void rotation_barrier_update(struct leader *leader);

/* Hands a batch to the intake, now or when its turn comes. */
void rotation_barrier_on_produce(struct leader *leader, node_id from,
                                 const struct message *message);

/* Whether `size` more bytes must stay out of a live file. If it is due, this shuts it. */
bool rotation_barrier_bars(struct leader *leader, const struct meta_file *file, size_t size);

void rotation_barrier_on_append(struct leader *leader, const struct batch *batch);

/* Shuts the next file that is due, if there is one. The gate must be open. */
void rotation_barrier_shut_next(struct leader *leader);

/* It may shut again at once, for the next file that is due. */
void rotation_barrier_open(struct leader *leader);

/* Opens the gate with its file still due, and shuts none until `suspended` is cleared. */
void rotation_barrier_suspend(struct leader *leader);

/* Drops the batches that these nodes have waiting. */
void rotation_barrier_forget(struct leader *leader, nodeset nodes);

void rotation_barrier_free(struct leader *leader);
uint64_t rotation_barrier_step(struct leader *leader);
