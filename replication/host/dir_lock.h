/* One process's exclusive use of a node directory and its data directory. host.c takes it, as do
 * commands that change a node that is not running.
 *
 * Each directory is held with flock(), which outlasts the fork into the background and ends with
 * the process. Two record locks on isrfs.pid tell a newcomer who the holder is, and whether it is
 * leaving. A stale isrfs.pid has no locks, and so misleads nobody. */
#pragma once

#include "replication/base/problem.h"

#define PID_FILE "isrfs.pid"

/* Descriptors, or -1. */
struct dir_lock {
    int node_directory;
    int data_directory;
    int pid_file;
};

#define DIR_LOCK_NONE ((struct dir_lock){-1, -1, -1})

/* Waits for a holder that is exiting. Any other gives -EBUSY. */
int dir_lock_acquire(struct dir_lock *dir_lock, const char *path, struct problem *problem);

/* Makes the data directory if it is missing, and locks it too. */
int dir_lock_acquire_data(struct dir_lock *dir_lock, const char *path, struct problem *problem);

/* Writes isrfs.pid. Record locks are not inherited, so this comes after any fork. */
int dir_lock_publish(struct dir_lock *dir_lock, const char *path, struct problem *problem);

void dir_lock_announce_exit(struct dir_lock *dir_lock);

/* Removes isrfs.pid and lets go. */
void dir_lock_release(struct dir_lock *dir_lock);
