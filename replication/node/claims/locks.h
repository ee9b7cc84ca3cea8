/* Locks across the cluster, with the rules of flock(2). A node that is fenced, or restarts, loses
 * its locks although their owners may still be running. */
#pragma once

#include "replication/node/node.h"

/* One owner's hold on one subject, at first LOCK_NONE. The subject of a file is its lineage. */
struct lock;

struct lock *lock_open(struct node *node, uint64_t subject);

/* Lets go, in the background. Calls under way end with -EBADF. A node that is closed frees its
 * locks. */
void lock_close(struct lock *lock);

/* Going from shared to exclusive lets go first, also if it then fails. With `block` it waits for as
 * long as it takes, and an interruption ends it with -EINTR. Without, it fails with -EWOULDBLOCK,
 * or with -ENOLCK after 5 s without a controller. Giving way never fails, and ends when the cluster
 * knows or after a second. */
void lock_set(struct lock *lock, enum lock_mode mode, bool block, struct call *call);

/* As far as this node has heard. */
enum lock_mode lock_held(const struct lock *lock);

/* Has `changed` called whenever a command may have affected the subject while `lock` held it. It
 * must not call into the node. */
void lock_watch(struct lock *lock, void (*changed)(void *context), void *context);
