/* The workloads, which are the same for every client. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "tests/bench/lines.h"

struct job {
    char **places; /* Writer N uses the Nth, in a circle. Readers use the last. */
    size_t place_count;
    size_t writers;
    double seconds;
    uint64_t lines; /* Of a bulk load. */
    size_t write_bytes; /* Of a bulk load. */
    pid_t victim;
    int signal;
    bool discarded; /* The system keeps nothing, so nothing is read. */

    atomic_bool interrupted; /* Ends a timed workload early. */
    uint64_t sent[WRITERS_MAX];
    json_t *figures;
};

/* Each fills in `sent`, and adds to `figures`. load.c says what they do. */
void workload_line(struct job *job);
void workload_echo(struct job *job);
void workload_sync(struct job *job);
void workload_stall(struct job *job);
void workload_bulk(struct job *job);
void workload_visible(struct job *job);
void workload_followers(struct job *job);

/* Reads the whole log, and says whether it holds exactly what was sent. */
bool workload_check(const struct job *job);
