/* How `isrfs mount` comes by its mount: it resumes the one that the keeper holds if it can, and
 * makes a new one otherwise.
 *
 *     attachment_prepare(); the node starts; attachment_take(); the node serves;
 *     attachment_end() or attachment_leave(); attachment_close(). */
#pragma once

#include "fs/keeper/keeper_link.h"
#include "replication/base/ledger.h"
#include "tools/lib/mount_options.h"

struct attachment {
    /* The caller sets these, and the first fields of `keeper`. */
    const char *point;
    const struct mount_options *options;
    bool succeeding; /* This process served the mount before it was executed anew. */

    struct keeper_link keeper;
    struct ledger *ledger; /* It may be that of a mount which has ended, with lines to deliver. */
    bool inherited; /* The ledger is an earlier node's. */
    bool resuming;
    int covered; /* The directory under a new mount, or -1. */
};

/* Points inherited descriptors that are open on the mount to /dev/null. Call it first. A process
 * cannot exit before they are flushed, so a node that had one could never be killed. */
void attachment_shed_descriptors(const char *point);

/* The caller holds the node directory's lock. A new mount is made now, so that a failure to mount
 * leaves the storage as it was. One that is to be resumed stays with the keeper. */
int attachment_prepare(struct attachment *attachment, struct problem *problem);

/* Returns a descriptor of the FUSE device, which is the caller's, or a negative errno. */
int attachment_take(struct attachment *attachment, struct problem *problem);

/* Detaches the mount and ends the keeper. Call it before the directory's lock is released, so that
 * it can never detach the mount of a node that was started next. */
int attachment_end(struct attachment *attachment, struct problem *problem);

/* For a node that has failed to start: leaves an earlier one's unsent lines to the next. */
void attachment_keep_lines(struct attachment *attachment);

/* Leaves the mount to the keeper. The node may go on using the ledger until it has stopped. */
void attachment_leave(struct attachment *attachment);

void attachment_close(struct attachment *attachment);
