/* Which files have grown, for node_await_growth(). An append only puts its partition in a queue.
 * The files are found later and at a bounded rate, by walking the journal up to HW. */
#pragma once

#include "replication/log/log.h"
#include "replication/partition/call.h"

struct local;
struct node;

/* A partition's. */
struct growth {
    bool tracked;
    struct log_walk walk; /* The batches before it are in `files`, or have been told. */
    bool warmed; /* A worker was sent for the walk's next entry. */
    struct grown_file *files; /* By id, oldest first. */

    bool queued;
    struct local *prev, *next;
};

/* The node's. */
struct growths {
    struct call *call; /* Or NULL. */
    struct local *queue; /* Those that may have something to tell. */
    uint64_t due_ms; /* The queue is left alone until then. */
};

/* After the partition's protocol has been stepped. */
void growth_notice(struct local *local);
void growth_forget(struct local *local);

uint64_t growths_step(struct node *node);
