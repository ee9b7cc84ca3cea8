/* Where a stream starts, as people type it in a path. No I/O.
 *
 *     start    end    120    @1772366400    2026-03-01    2026-03-01 12:00    20260301T120000.000Z
 *
 * A time may end in Z, UTC or a zone such as +01:00. Without one it is this host's local time, as
 * it is for date(1). envelope.h describes the prefix that asks for the framed form. */
#pragma once

#include "replication/base/problem.h"

enum start_kind {
    START_OLDEST, /* The first record that is kept. */
    START_END,
    START_OFFSET,
    START_TIME,
};

struct start {
    enum start_kind kind;
    uint64_t offset;
    int32_t epoch; /* Of the record before `offset`, or -1. */
    int64_t time_ms;
    bool framed;
    bool json; /* Not typed in START: the name .all.json asks for it. */
    uint64_t cursor; /* The id of one whose files are to be read, or 0. */
};

/* Returns 0, or -EINVAL and leaves `start` as it was. */
int start_parse(const char *text, struct start *start, struct problem *problem);
