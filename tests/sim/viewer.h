/* A process that reads a stream on one node. Calls do not wait: `busy` falls with the answer.
 *
 * Each envelope of a framed stream is checked against the oracle: a record is a committed one, byte
 * for byte; none comes twice; and none is passed over while its file exists. */
#pragma once

#include "replication/wire/message.h"
#include "tests/sim/oracle.h"

struct viewer {
    struct machine *machine;
    struct ledger *ledger;
    struct file_filter filter;
    struct start start;
    bool follow;

    bool busy;
    int rc; /* Of the last call. A node that dies answers -ENOTCONN. */
    struct problem problem;
    bool ended;

    /* All that it has read, with a NUL after it. An envelope that is no record shows as a line such
     * as "expired 3-7", "taken back 9-4" or "at 12". */
    struct buffer text;

    /* Of a framed stream: where it would resume. The end is NEVER until that is known. */
    struct log_point place;

    /* If set, it is called after each answer, from within the node. */
    void (*on_answer)(struct viewer *viewer);

    /* Private. */
    struct reader *reader;
    uint32_t start_count;
    bool sought;
    uint64_t floor;
    struct call call;
    struct buffer input;
};

/* Opens the stream of a file, or of all if that is 0, in a viewer that is zeroed or closed. The
 * node must be able to take a call, and know the file. */
void viewer_open(struct viewer *viewer, struct machine *machine, uint32_t partition, uint64_t file,
                 const char *start, bool follow);

/* Whether its node still runs, and is not paused. The next two require that. */
bool viewer_connected(const struct viewer *viewer);

void viewer_read(struct viewer *viewer, size_t size, bool wait);
void viewer_interrupt(struct viewer *viewer);

/* At any time before the world is freed, but not while its node is paused. */
void viewer_close(struct viewer *viewer);

/* The offset after the history's last record that it selects, or 0. */
uint64_t viewer_goal(const struct viewer *viewer);
