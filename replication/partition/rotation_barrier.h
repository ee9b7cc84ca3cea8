/* Keeps a leader's appends out of a file that is being rotated, so that the file is complete by
 * the time it gets its new name. Batches that arrive meanwhile wait in leader_append.c, and then go
 * into the successor. The barrier finds which files are due; replica/rotation.c rotates them.
 *
 * Files are shut in groups, one group at a time. So the many files that fall due at midnight need
 * few rounds, and the files that writers wait for go first. */
#pragma once

#include "replication/metadata/metadata.h"
#include "replication/wire/message.h"

/* A rotation takes milliseconds. If it stands still for longer than this, batches are refused
 * instead of held: their producers then know that they are not stored, and send them again. */
enum { ROTATION_WAIT_MS_MAX = 1000 };

struct leader;

/* The most that are shut together. Half of the node's slots stay free for other commands. */
enum { ROTATION_FILES_MAX = COMMAND_SLOTS / 2 };

struct shut_file {
    uint64_t id;
    uint64_t chain; /* Its successor stays shut too, until the barrier opens. */
    UT_hash_handle hh;
};

struct rotation_barrier {
    struct shut_file *files; /* Hashed by chain. NULL while the barrier is open. */
    bool gathering; /* A batch has just shut it, and other files may still join. */
    uint64_t end_offset; /* Their records lie below this. */
    uint64_t shut_ms;
    uint64_t moved_ms; /* When their rotation last took a step. */
    uint64_t proposed_ms; /* When their rotations were proposed, until all are answered; or 0. */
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

/* Whether `size` more bytes must stay out of a live file. If it is due, this shuts it, unless
 * an earlier group is still shut. */
bool rotation_barrier_bars(struct leader *leader, const struct meta_file *file, size_t size);

/* While it is shut: from when on batches are refused, unless the rotation moves on. */
uint64_t rotation_barrier_wait_deadline_ms(const struct leader *leader);

void rotation_barrier_on_append(struct leader *leader, const struct batch *batch);

/* Fills the group with files from `due`, if there are any, and ends the gathering. */
void rotation_barrier_shut_due(struct leader *leader);

/* A file that has not been rotated stays due. */
void rotation_barrier_open(struct leader *leader);

void rotation_barrier_free(struct leader *leader);

/* Finds the files whose period has ended. Returns when the next one ends, or NEVER. */
uint64_t rotation_barrier_step(struct leader *leader);
