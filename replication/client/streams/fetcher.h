/* Moves one open stream through the log: it keeps the position, checks permissions, and handles
 * records that expire or are taken back by an unclean election. reader.c calls it. */
#pragma once

#include "replication/client/streams/formatter.h"
#include "replication/client/streams/reader.h"
#include "replication/client/streams/shared_fetch.h"

struct client_partition;
struct removed_file;

struct fetcher {
    struct client_partition *partition;
    struct reader_options options; /* It owns the path and the groups. */
    uint64_t opened_file; /* The one that the kernel has let it read; 0 for .all. */
    struct attributes opened_attributes;

    bool sought; /* START has been found. */
    struct log_point position; /* Where its next fetch begins. */
    struct log_point delivered; /* After the last record that it has passed to the formatter. */
    uint64_t hw; /* As last heard. */
    uint64_t limit; /* HW when it was opened. It waits for nothing below that. */
    uint64_t caught_up_at; /* The offset of its last ENVELOPE_CAUGHT_UP, or NEVER. */
    uint64_t kept_at_open; /* What expired below this was gone when it was opened. */
    uint64_t gap; /* From here on it lacks records of a file removed since then; or NEVER. */
    bool lacking; /* Its limit is short of records that this node has heard of. */
    struct problem *failure; /* Or NULL. Once set, it stays. */

    struct shared_fetch *awaited; /* Or NULL. */
    struct fetch_listener listener;
    bool read_ahead; /* `awaited` is set, and no read has had to wait for it yet. */

    /* Or NULL. It has ended, and its batches from `batch_index` on are still to be formatted. */
    struct shared_fetch *current;
    size_t batch_index;
    size_t batch_start; /* Where that batch begins in the result's bytes. */
    struct formatter formatter;

    /* The batch that the formatter is in the middle of, while it has to be fetched again. Its
     * length is 0 otherwise. */
    struct fetched_batch dropped;
};

void fetcher_init(struct fetcher *fetcher, struct client_partition *partition,
                  const struct reader_options *options);
void fetcher_free(struct fetcher *fetcher);

/* Looks for START. Returns 0 once that is found, -EAGAIN while it awaits a fetch, or its
 * failure. */
int fetcher_seek(struct fetcher *fetcher);

/* Likewise moves on until there is something to emit, or returns -ENODATA at the end. If `eager` it
 * may read the log, but only once, so that the loop is not held up. */
int fetcher_advance(struct fetcher *fetcher, bool eager);

/* Where the bytes lie that fetcher_advance() has just found, before any are emitted. */
void fetcher_locate(const struct fetcher *fetcher, uint64_t *file, uint64_t *position);

/* What its fetched records take. A fetch ahead counts as the largest batch until it ends. */
size_t fetcher_memory(const struct fetcher *fetcher);

/* These give memory back. What is still needed is fetched again. */
void fetcher_drop_read_ahead(struct fetcher *fetcher);
void fetcher_drop_current(struct fetcher *fetcher);

/* Where it would go on from, if it held no fetched records. */
struct fetcher_place {
    struct log_point position;
    uint64_t limit;
    struct fetched_batch dropped;
};

struct fetcher_place fetcher_place(const struct fetcher *fetcher);
void fetcher_go_to(struct fetcher *fetcher, const struct fetcher_place *place);

/* The log passes over a removed file in silence, which is right only if that was gone when the
 * stream was opened. Otherwise this makes it fail there. `file` was a rotated one. */
void fetcher_on_file_removed(struct fetcher *fetcher, const struct removed_file *file);

/* Reports the problem, unless it has failed already. */
void fetcher_fail(struct fetcher *fetcher, const struct problem *problem);
