/* Counts the locks of each user on this mount, for flock.c and record_lock.c, so that one user can
 * fill neither the node's memory nor the cluster's table. A flock() or a range counts as one. */
#pragma once

#include "fs/request.h"

enum { USER_LOCKS_MAX = 16384 };

/* How many more the user may take. */
size_t lock_quota_room(const struct fs *fs, uid_t uid);

/* A flock() or a set of ranges that counted as `before` locks now counts as `after`. */
void lock_quota_update(struct fs *fs, uid_t uid, size_t before, size_t after);

/* Replies with ENOLCK. */
void lock_quota_refuse(struct request *request, uid_t uid);
