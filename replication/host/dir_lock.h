/* One process's exclusive use of a node directory and its data directory.
 *
 * Each directory is held with flock(), which outlasts the fork into the background and ends with
 * the process. Two record locks on isrfs.pid tell a newcomer who the holder is, and whether it is
 * leaving. A stale isrfs.pid has no locks, and so misleads nobody. */
#pragma once

#include "replication/base/problem.h"

#define PID_FILE "isrfs.pid"

/* Descriptors, or -1. */
struct tenancy {
    int node_directory;
    int data_directory;
    int pid_file;
};

#define TENANCY_NONE ((struct tenancy){-1, -1, -1})

/* Waits for a holder that is exiting. Any other gives -EBUSY. */
int tenancy_claim(struct tenancy *tenancy, const char *path, struct problem *problem);

/* Makes the data directory if it is missing, and locks it too. */
int tenancy_claim_data(struct tenancy *tenancy, const char *path, struct problem *problem);

/* Writes isrfs.pid. Record locks are not inherited, so this comes after any fork. */
int tenancy_publish(struct tenancy *tenancy, const char *path, struct problem *problem);

void tenancy_announce_exit(struct tenancy *tenancy);

/* Removes isrfs.pid and lets go. */
void tenancy_release(struct tenancy *tenancy);
