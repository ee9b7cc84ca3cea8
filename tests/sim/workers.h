/* Workers that do nothing until they are told to, so that a test decides when disk work ends. */
#pragma once

#include "replication/base/base.h"
#include "replication/base/workers.h"

struct sim_workers {
    struct workers workers; /* What the code under test is given. */
    struct job *submitted; /* Oldest first. */
    struct job *ran; /* Waiting for done(). */
};

void sim_workers_init(struct sim_workers *workers);

/* Calls run() of the oldest submitted job. False if there is none. */
bool sim_workers_run(struct sim_workers *workers);

/* Calls done() of the oldest job that has run. False if there is none. */
bool sim_workers_finish(struct sim_workers *workers);

/* Runs and finishes every job, and those submitted meanwhile. Returns how many it finished. */
size_t sim_workers_drain(struct sim_workers *workers);
