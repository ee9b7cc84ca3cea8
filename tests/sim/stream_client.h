/* A process that reads a stream on one node. Calls do not wait: `busy` falls with the answer.
 *
 * Each envelope of a framed stream is checked against the oracle: a record is a committed one, byte
 * for byte; none comes twice; and none is passed over while its file exists. */
#pragma once

#include "replication/wire/message.h"
#include "tests/sim/oracle.h"

struct stream_client {
    struct machine *machine;
    struct partition_model *partition;
    struct file_filter filter;
    struct start start;
    bool follow;

    bool busy;
    int rc; /* Of the last call. A node that dies answers -ENOTCONN. */
    struct problem problem;
    bool ended;
    bool refetched; /* It has had to fetch again what it had, after a restart or a lost answer. */

    /* All that it has read, with a NUL after it. An envelope that is no record shows as a line such
     * as "expired 3-7", "taken back 9-4" or "at 12". */
    struct buffer text;

    /* Of a framed stream: where it would resume. The end is NEVER until that is known. */
    struct log_point place;

    /* If set, it is called after each answer, from within the node. */
    void (*on_answer)(struct stream_client *client);

    /* Private. */
    struct reader *reader;
    uint32_t start_count;
    uint64_t opened_index; /* Of its host's metadata. */
    bool sought;
    uint64_t floor;
    int32_t recovered_epoch; /* The partition's, then. A later one may take records back. */
    struct call call;
    struct buffer input;
    struct descriptor descriptor;
    struct buffer saved; /* What a keeper would have of the reader. */
    size_t unreceived; /* The size of the last answer, if that was lost. */
};

/* Opens the stream of a file, or of all if that is 0, in a viewer that is zeroed or closed. The
 * node must be able to take a call, and know the file. */
void stream_client_open(struct stream_client *client, struct machine *machine,
                        uint32_t partition_id, uint64_t file, const char *start, bool follow);

/* Whether its node is down, and it waits for the next. */
bool stream_client_parked(const struct stream_client *client);

/* Whether its node still runs, and is not paused. The next two require that. */
bool stream_client_connected(const struct stream_client *client);

void stream_client_read(struct stream_client *client, size_t size, bool wait);
void stream_client_interrupt(struct stream_client *client);

/* Has every reader on its node give up what it holds, as if other users needed the room. */
void stream_client_squeeze(const struct stream_client *client);

/* At any time before the world is freed, but not while its node is paused. */
void stream_client_close(struct stream_client *client);

/* The offset after the history's last record that it selects, or 0. */
uint64_t stream_client_goal(const struct stream_client *client);
