/* The state of one partition's spool, for the files in this folder. A *place* counts the bytes of
 * its segments, from the first that this process found or made.
 *
 *     | delivered | in the producer's queue | only in the files |
 *                 ^ delivered               ^ loaded            ^ end
 */
#pragma once

#include <uthash.h>

#include "replication/base/budget.h"
#include "replication/client/client_partition.h"
#include "replication/client/spool/spool_segment.h"

/* After the disk has failed. */
enum { SPOOL_RETRY_MS = 1000 };

struct spool_segment {
    struct spool_segment *prev, *next;
    struct spool_segment_name name;
    uint64_t start, size;
    uint64_t opened_ms;
    bool doubtful; /* An earlier process may have sent some of it. */
    bool dirty; /* It has been written since its last sync began. */
};

/* One rotation chain's lines. */
struct spool_stream {
    uint64_t chain;
    char *file; /* Its name, in case it is removed; or NULL. */
    uint64_t sequence; /* The last that this process has given. */
    uint64_t end; /* The place after that record. */
    uint64_t failed_bytes; /* Of writes that took sequences, and that loading has not passed. */

    struct producer_batch *batches; /* Linked through `earlier` and `later`. */
    producer_id loaded_id; /* With the sequence of the last record that was loaded. */
    uint64_t loaded_sequence;
    bool loss_told; /* Its writers have been told of a loss since that record. */
    UT_hash_handle hh;
};

struct spool_wait {
    struct spool_wait *prev, *next;
    struct spool *spool;
    struct call *call;
    uint64_t chain, place;
    enum spool_timeout timeout;
    int rc; /* Set when some of those lines go to lost+found. */
    struct timer timer;
};

struct spool {
    struct client *client;
    uint32_t partition;
    UT_hash_handle hh;

    struct spool_segment *segments;
    uint64_t delivered, loaded, end;
    uint64_t found_end; /* Earlier processes wrote up to here. */
    int64_t oldest_ms; /* The time of the record at `loaded`, or a little before. */
    struct budget unloaded; /* Whose records this process has written after `loaded`. No limit. */
    struct spool_stream *streams;
    uint32_t swept_stream_count;

    /* spool_files.c */
    struct spool_segment *open; /* The last, if it takes more. */
    int fd; /* Of that, or -1. */
    uint64_t written_ms;
    uint64_t ticked_end; /* What `end` was at the last tick. */
    bool new_names; /* The directory needs a sync. */
    bool parent_synced; /* The directory's own name is known to be on the disk. */
    struct timer tick;
    struct files_job *files_job;

    /* spool_sender.c */
    struct spool_batch *batches; /* Loaded and not finished, in order of place. */
    size_t diverted_bytes; /* Of those on their way to lost+found. */
    size_t needed_size; /* Of the record at `loaded`, if the last window ended inside it. */
    struct timer send_timer;
    struct spool_read *read; /* The one that a worker has, or has finished. */
    uint64_t skip_from_ms; /* While reads fail: when to give up what they cannot get. Else 0. */

    struct spool_wait *waits;
    bool timed_out; /* A wait has, and nothing has been delivered since. */
};

/* NULL if there is none. */
struct spool *spool_find(const struct client *client, uint32_t partition);

/* These two add one if there is none. */
struct spool *spool_of(struct client *client, uint32_t partition);
struct spool_stream *spool_stream_of(struct spool *spool, uint64_t chain);

/* Adds an empty segment at the end. */
struct spool_segment *spool_add_segment(struct spool *spool, const struct spool_segment_name *name);

/* Moves `end` past more bytes of the last segment. */
void spool_grow(struct spool *spool, uint64_t size);

/* Its files are left as they are. No batch, wait or job may remain. */
void spool_free(struct spool *spool);

/* Metadata that merely lags behind the spool does not count. */
bool spool_partition_removed(const struct spool *spool);

/* Whether its lines have somewhere to go now: a leader, or lost+found. */
bool spool_has_outlet(const struct spool *spool);

/* Writes that bypass the spool wait for it: see spool_may_be_bypassed(). */
void spool_wake_blocked_writes(const struct spool *spool);

/* Ends the waits whose lines are delivered. */
void spool_end_waits(struct spool *spool);
void spool_end_wait(struct spool *spool, struct spool_wait *wait, const struct problem *problem);

/* Adds to the node's errors: "cannot `action` the spool". */
void spool_report(const struct spool *spool, int rc, const char *action);
int spool_explain(const struct client *client, int rc, const char *action, struct problem *problem);
