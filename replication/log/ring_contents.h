/* What the write-ahead ring holds, sorted by log, and without what truncations have made void.
 * ring_replay.c and inspect.c read it. */
#pragma once

#include <uthash.h>

#include "replication/log/ring_file.h"
#include "replication/log/ring_record.h"

struct ring_log {
    struct ring_key key;
    struct buffer batches; /* Private. */
    size_t batch_count;
    uint32_t end_count;
    bool has_latest; /* It has a RING_END record, */
    struct epoch_entry latest; /* and this is from the last. */
    UT_hash_handle hh;
};

struct ring_contents {
    struct ring_scan scan;
    struct ring_log *logs;
};

/* Fails as ring_file_scan() does. Free the contents either way. */
int ring_contents_read(const struct ring_file *file, struct ring_contents *contents);
void ring_contents_free(struct ring_contents *contents);

/* NULL if the ring has nothing of that log. */
const struct ring_log *ring_contents_find(const struct ring_contents *contents,
                                          struct ring_key key);

/* The batches are in order of offset. Those that went only to the log's files leave gaps. */
struct ring_batch ring_log_batch(const struct ring_log *log, size_t index);

/* Returns whether a batch starts at `offset`. `log` may be NULL. */
bool ring_log_find(const struct ring_log *log, uint64_t offset, struct ring_batch *batch);
