/* struct workers on threads, which start as they are needed. host.c makes one for its node. */
#pragma once

#include "replication/base/base.h"
#include "replication/base/workers.h"

struct event_base;
struct pool;

/* Only urgent jobs get the threads beyond the first count. */
enum { POOL_ORDINARY_JOBS_MAX = 16, POOL_THREADS_MAX = 36 };

/* Returns 0 or a negative errno. */
int pool_open(struct event_base *events, struct pool **out);

struct workers *pool_workers(struct pool *pool);

/* Finishes every job, without the loop, and frees the pool. If that takes beyond the deadline, it
 * returns false and leaves the pool to the threads that are stuck in it. */
bool pool_close(struct pool *pool, uint64_t deadline_ms);
