/* What a stream asks of a log, and the stretch of it that it gets. Both also travel, as the
 * payloads of MESSAGE_QUERY and its reply.
 *
 * A place in a stream is a log_point, not a bare offset, so that a leader can tell whether an
 * unclean election has replaced what came before it. */
#pragma once

#include "replication/metadata/file_filter.h"
#include "replication/wire/message.h"

/* These numbers are on the wire. */
enum query_kind {
    /* These find a place and HW, and give no records. */
    QUERY_OFFSET, /* `from`, whose epoch may be NO_EPOCH for any. */
    QUERY_TIME,
    QUERY_END,

    QUERY_READ, /* The next records, if any are committed. */
    QUERY_FOLLOW, /* The same, but it waits until there are some. */
    QUERY_WATCH, /* It waits likewise, but its asker has a replica and needs only HW. */
};

struct query {
    enum query_kind kind;
    struct selection selection;
    struct log_point from;
    int64_t time_ms;
};

static inline bool query_seeks(const struct query *query)
{
    return query->kind < QUERY_READ;
}

static inline bool query_waits(const struct query *query)
{
    return query->kind >= QUERY_FOLLOW;
}

enum excerpt_kind {
    EXCERPT_RECORDS, /* All that are selected from the query's place, perhaps none, up to `next`. */
    EXCERPT_EXPIRED, /* Retention has taken them. */
    EXCERPT_TAKEN_BACK, /* The committed log does not reach that place; it agrees up to `next`. */
};

/* One whole batch. The first of an excerpt may begin before the query's place. */
struct passage {
    uint64_t offset;
    uint32_t record_count;
    int32_t epoch;
    int64_t time_ms;
    uint64_t file;
    uint32_t length;
    bool one_record;
    uint64_t position; /* In the file. */
};

struct excerpt {
    enum excerpt_kind kind;
    struct log_point next;
    uint64_t hw;
    struct buffer passages; /* struct passage, in order of offset */
    struct buffer bytes; /* Theirs, one after another. */
};

static inline size_t excerpt_count(const struct excerpt *excerpt)
{
    return excerpt->passages.size / sizeof(struct passage);
}

static inline struct passage *excerpt_at(const struct excerpt *excerpt, size_t index)
{
    return (struct passage *)(void *)excerpt->passages.data + index;
}

/* Leaves it zeroed. */
void excerpt_free(struct excerpt *excerpt);

/* The decoders return 0 or -EPROTO. A decoded excerpt has its own copy of the bytes. */
void query_encode(const struct query *query, struct buffer *output);
int query_decode(struct slice input, struct query *query);
void excerpt_encode(const struct excerpt *excerpt, struct buffer *output);
int excerpt_decode(struct slice input, struct excerpt *excerpt);
