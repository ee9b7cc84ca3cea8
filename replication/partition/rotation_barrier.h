/* Keeps a leader's appends out of a file that is being rotated, so that the file is complete by
 * the time it gets its new name. Batches that arrive meanwhile wait in leader_append.c, and then go
 * into the successor. The barrier finds which files are due; replica/rotation.c rotates them. */
#pragma once

#include "replication/wire/message.h"

/* A rotation takes milliseconds. If it takes longer than this, batches are refused instead of held:
 * their producers then know that they are not stored, and send them again. */
enum { ROTATION_WAIT_MS_MAX = 1000 };

struct leader;
struct meta_file;

struct rotation_barrier {
    uint64_t file; /* The one that is shut, or 0. Only one is, at a time. */
    uint64_t chain; /* That file's, since its successor stays shut until the barrier opens. */
    uint64_t shut_ms;
    uint64_t proposed_ms; /* When its rotation was proposed, until that is answered; or 0. */
    bool listed; /* It came from `due`, rather than from a batch that it barred. */
    bool suspended; /* No rotation is possible for now, so files grow past their limits. */

    struct buffer due; /* The ids of more files to rotate, each a uint64_t. */
    int64_t period_end_ms; /* The wall time at which rotate.ms makes a file due; or 0. */
    uint64_t rotate_bytes, rotate_ms; /* The settings for which those two were found. */
};

static inline bool rotation_barrier_enabled(const struct rotation_barrier *barrier)
{
    return barrier->rotate_bytes || barrier->rotate_ms;
}

/* Reads the partition's settings again. */
void rotation_barrier_update(struct leader *leader);

/* Whether `size` more bytes must stay out of a live file. If it is due, this shuts it. */
bool rotation_barrier_bars(struct leader *leader, const struct meta_file *file, size_t size);

void rotation_barrier_on_append(struct leader *leader, const struct batch *batch);

/* Shuts the next file that is due, if there is one. The barrier must be open. */
void rotation_barrier_shut_next(struct leader *leader);

/* After a rotation. The barrier may shut again at once, for the next file that is due. */
void rotation_barrier_open(struct leader *leader);

/* Opens the barrier with its file still due, and shuts none until `suspended` is cleared. */
void rotation_barrier_suspend(struct leader *leader);

void rotation_barrier_free(struct leader *leader);

/* Finds the files whose period has ended. Returns when the next one ends, or NEVER. */
uint64_t rotation_barrier_step(struct leader *leader);
