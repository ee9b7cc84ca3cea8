/* A stream's request for records, and the result. client/streams/ asks, and partition/fetch_local.c
 * answers. Between nodes they are the payloads of MESSAGE_CONSUMER_FETCH and its reply.
 *
 * A place in a stream is a log_point, not a bare offset, so that a leader can tell whether an
 * unclean election has replaced what came before it. */
#pragma once

#include "replication/wire/fetch_filter.h"
#include "replication/wire/message.h"

/* These numbers are on the wire. */
enum fetch_request_kind {
    /* These find a place and HW, and give no records. */
    FETCH_OFFSET, /* `from`, whose epoch may be NO_EPOCH for any. */
    FETCH_TIME,
    FETCH_END,

    FETCH_READ, /* The next records, if any are committed. */
    FETCH_FOLLOW, /* The same, but it waits until there are some. */
    FETCH_WATCH, /* It waits likewise, but its asker has a replica and needs only HW. */
};

struct fetch_request {
    enum fetch_request_kind kind;
    struct file_filter filter;
    struct log_point from;
    int64_t time_ms;
};

static inline bool fetch_request_seeks(const struct fetch_request *fetch)
{
    return fetch->kind < FETCH_READ;
}

static inline bool fetch_request_waits(const struct fetch_request *fetch)
{
    return fetch->kind >= FETCH_FOLLOW;
}

enum fetch_result_kind {
    FETCH_RESULT_RECORDS, /* All that are selected between `from` and `next`, if any. */
    FETCH_RESULT_EXPIRED, /* The records up to `next` have been removed. */
    FETCH_RESULT_TAKEN_BACK, /* An election cut `from`. The logs agree up to `next`. */
};

/* One whole batch. The first of a result may begin before the request's `from`. */
struct fetched_batch {
    uint64_t offset;
    uint32_t record_count;
    int32_t epoch;
    int64_t time_ms;
    uint64_t file;
    uint32_t length;
    bool one_record;
    uint64_t position; /* In the file. */
    uint32_t origin;
};

struct fetch_result {
    enum fetch_result_kind kind;
    struct log_point next; /* Where to go on. At most `hw`. */
    uint64_t hw;
    struct buffer batches; /* struct fetched_batch, in order of offset */
    struct buffer bytes; /* Theirs, one after another. */
};

static inline size_t fetch_result_count(const struct fetch_result *result)
{
    return result->batches.size / sizeof(struct fetched_batch);
}

static inline struct fetched_batch *fetch_result_at(const struct fetch_result *result, size_t index)
{
    return (struct fetched_batch *)(void *)result->batches.data + index;
}

/* Leaves it zeroed. */
void fetch_result_free(struct fetch_result *result);

/* The decoders return 0 or -EPROTO. A decoded result has its own copy of the bytes. */
void fetch_request_encode(const struct fetch_request *fetch, struct buffer *output);
int fetch_request_decode(struct slice input, struct fetch_request *fetch);
void fetch_result_encode(const struct fetch_result *result, struct buffer *output);
int fetch_result_decode(struct slice input, struct fetch_result *result);
