/* A partition's streams on this node.
 *
 *     reader --.                  .-- gather() from this node's log
 *     reader ---+-- inquiry -----+
 *     reader --'                  '-- MESSAGE_CONSUMER_FETCH -- vigil -- gather() from the leader's
 *
 * Readers at the same place share one inquiry, and its excerpt. Nothing is read ahead but the next
 * excerpt, so a reader that stops costs two of them and no further work. */
#pragma once

#include "replication/partition/fetch_local.h"
#include "replication/runtime/rpc.h"

struct client_partition;

struct streams {
    struct reader *readers;
    struct reader *due; /* Those whose inquiry has ended, until their turn in this step. */
    struct shared_fetch *shared_fetches;

    bool stepping;
    bool begun; /* An inquiry was begun in this step, and waits for the next turn of the loop. */
    bool ended; /* One has ended since the readers were last looked at. */

    /* The highest HW that a leader has given, and the partition's unclean epoch at the time. */
    struct log_point heard;
};

/* reader.c */

/* Ends every reader's call with `problem`, as the partition or the node goes. */
void readers_fail(struct client_partition *partition, const struct problem *problem);
void readers_free(struct client_partition *partition);
uint64_t readers_step(struct client_partition *partition);

/* shared_fetch.c: a query, from its asker's side */

struct shared_fetch {
    struct fetch_request fetch;
    bool ended;
    int rc; /* 0, -ESTALE (its file was removed), -EBADMSG, or -EIO (no leader answers). */
    struct fetch_result result;
    bool unconfirmed; /* No leader answered a seek, so this node's own HW stands in. */
    bool outdated; /* A reader has found that a file in the excerpt was removed. */

    /* Private. */
    struct shared_fetch *prev, *next;
    struct client_partition *partition;
    uint32_t references;
    int32_t unclean_epoch; /* The partition's, when it began. */
    struct local_fetch local_fetch;
    bool spoilt; /* This node's own copy is damaged. */
    bool watching; /* Its last request was for HW alone, */
    bool watched; /* and has been answered. */
    bool asking;
    struct rpc request;
    struct buffer payload;
};

/* Begins an inquiry, or shares one that gives the same. None of these calls back into a reader. */
struct shared_fetch *shared_fetch_join(struct client_partition *partition,
                                       const struct fetch_request *fetch);
void shared_fetch_leave(struct shared_fetch *shared);

/* Does what can be done now. */
void shared_fetch_pursue(struct shared_fetch *shared);
void shared_fetches_step(struct client_partition *partition);
