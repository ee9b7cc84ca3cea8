/* The workloads, which are the same for every client. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "tests/bench/lines.h"

struct job {
    char **places; /* Writer N uses the Nth, in a circle. Readers use the last. */
    size_t place_count;
    size_t writers;
    bool separate_logs; /* Each place is a log of its own, with one writer. */
    size_t lines_at_once;
    double seconds;
    uint64_t lines; /* Of a bulk load. */
    size_t write_bytes; /* Of a bulk load. */
    pid_t victim;
    int signal;
    bool discarded; /* Nothing is read back. */

    atomic_bool interrupted; /* Ends a timed workload early. */
    uint64_t sent[WRITERS_MAX];
};

/* Whether a timed workload that began at `start` has time left. */
bool job_goes_on(const struct job *job, double start);

/* Each fills in `sent`, and adds to the figures. load.c says what they do. */
void workload_line(struct job *job);
void workload_echo(struct job *job);
void workload_sync(struct job *job);
void workload_stall(struct job *job);
void workload_bulk(struct job *job);
void workload_read(struct job *job);
void workload_visible(struct job *job);
void workload_followers(struct job *job);

/* These take paths for places, and wait for the quorum and not for a partition's replicas. */
void workload_create(struct job *job);
void workload_lock(struct job *job);
void workload_consume(struct job *job);

/* Reads the whole log, and says whether it holds exactly what was sent. */
bool workload_check(const struct job *job);
