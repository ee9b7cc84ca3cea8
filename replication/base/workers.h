/* Slow disk work, done off the event loop: on threads, or later in simulated time. */
#pragma once

#include <stdbool.h>

struct job {
    /* Runs on any thread, in any order with other jobs. It touches only the job and the disk. */
    void (*run)(struct job *job);

    /* Runs on the loop afterwards, never from within submit(), and may free the job. Every job
     * gets both calls, even if its owner has closed by then. */
    void (*done)(struct job *job);

    /* Commits wait for it, so it waits behind no other job. Its owner keeps such jobs few. */
    bool urgent;

    struct job *prev, *next; /* For the workers' own use. */
};

struct workers {
    void (*submit)(struct workers *workers, struct job *job);
};
