/* An open stream's course through the log: where it stands, what it may see, and what it does when
 * records are taken from under it. reader.c serves calls from that. */
#pragma once

#include "replication/client/streams/formatter.h"
#include "replication/client/streams/reader.h"

struct client_partition;

struct fetcher {
    struct client_partition *partition;
    struct reader_options options; /* It owns the path and the groups. */
    uint64_t opened_file;
    struct attributes opened_attributes;

    bool sought;
    struct log_point place; /* Where its next inquiry begins. */
    struct log_point given; /* After the last record that it has taken to render. */
    uint64_t hw; /* As last heard. */
    uint64_t limit; /* HW when it was opened. It waits for nothing below that. */
    uint64_t announced; /* The offset of its last ENVELOPE_CAUGHT_UP, or NEVER. */
    uint64_t forgiven; /* What expired below this was gone when it was opened. */
    bool lacking; /* Its limit is short of records that this node has heard of. */
    struct problem *failure; /* Or NULL. It lasts. */

    struct shared_fetch *awaited; /* Or NULL. */
    bool ahead; /* No read has had to wait for `awaited`. */
    struct shared_fetch
        *current; /* Or NULL. Its passages from `passage` on are still to be rendered. */
    size_t fetched;
    size_t fetched_batch_position;
    struct formatter formatter;
};

void fetcher_init(struct fetcher *fetcher, struct client_partition *partition,
                  const struct reader_options *options);
void fetcher_free(struct fetcher *fetcher);

/* Looks for START. Returns 0 once that is found, -EAGAIN while it awaits an inquiry, or its
 * failure.
 */
int fetcher_seek(struct fetcher *fetcher);

/* Likewise moves on until there is something to emit, or returns -ENODATA at the end. If `eager` it
 * may read the log, but only once, so that the loop is not held up. */
int fetcher_advance(struct fetcher *fetcher, bool eager);

/* Where the bytes lie that fetcher_advance() has just found, before any are emitted. */
void fetcher_locate(const struct fetcher *fetcher, uint64_t *file, uint64_t *position);

/* Reports the problem, unless it has failed already. */
void fetcher_fail(struct fetcher *fetcher, const struct problem *problem);
