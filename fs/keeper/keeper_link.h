/* The node's side of its keeper, for `isrfs mount`: finds or starts one, and gets from it the mount
 * that an earlier node has left, or gives it a new one. protocol.h has the messages.
 *
 *     keeper_link_open(); keeper_link_take() or keeper_link_give(); keeper_link_watch();
 *     keeper_link_close() to leave the mount to a successor, or keeper_link_end(). */
#pragma once

#include "fs/keeper/protocol.h"
#include "replication/base/problem.h"

struct event;
struct event_base;

struct keeper_link {
    /* The caller sets these. */
    const char *node_directory;
    uint64_t hold_ms;
    void (*report)(struct keeper_link *link, const struct problem *problem);

    int socket; /* -1 without a keeper. */
    bool resumable; /* The keeper holds a mount, which has no node. */
    struct kept_mount mount;
    int fds[KEEPER_FD_COUNT]; /* The link's, or -1. */

    struct event_base *events;
    struct event *lost, *retry;
    bool reported; /* That there is no keeper. */
};

#define KEEPER_LINK_NONE ((struct keeper_link){.socket = -1, .fds = {-1, -1, -1}})

/* The caller holds the node directory's lock. Afterwards the link is `resumable`, and has the
 * memory files of that mount; or else has none. It fails only if there is a keeper that cannot be
 * used. */
int keeper_link_open(struct keeper_link *link, struct problem *problem);

/* Replaces one of the memory files by an empty one. */
int keeper_link_new_file(struct keeper_link *link, enum keeper_fd which, struct problem *problem);

/* Gets the device of a resumable mount. Returns false if the keeper has given up meanwhile. */
bool keeper_link_take(struct keeper_link *link);

/* Takes over the device of the new mount that `link->mount` describes. It gives that and the memory
 * files to a keeper, which it starts if need be. The node can serve without one, so a failure is
 * only reported. */
void keeper_link_give(struct keeper_link *link, int device);

/* From now on, a keeper that dies is replaced. */
void keeper_link_watch(struct keeper_link *link, struct event_base *events);
void keeper_link_unwatch(struct keeper_link *link);

/* Whether a keeper has the mount. If none has, it tries to start one first. */
bool keeper_link_ensure(struct keeper_link *link);

/* Has the keeper unmount, and waits for it to exit. The memory files stay. */
void keeper_link_end(struct keeper_link *link);

/* Closes all. A keeper that has not been ended then holds the mount for the next node. */
void keeper_link_close(struct keeper_link *link);
