/* A consumer takes a cursor, reads its offset, and moves it on as it gets through the records. fs/
 * calls this for the ioctls of `isrfs consume`.
 *
 * To hold a cursor is to hold an exclusive lock on its id. The metadata refuses a move by a
 * consumer that has lost the cursor, even if that has not heard of the loss. */
#pragma once

#include "replication/client/client.h"
#include "replication/metadata/cursor_table.h"

struct consumer;

struct consumer_options {
    uint64_t lock_id; /* For lock_set_id(); or 0. */
    uint32_t partition;
    const char *cursor; /* Its name, which is copied. */
    const char *file_name; /* The name that the cursor must follow. It is copied too. */
    uint32_t uid;
    bool administrator; /* It may take other users' cursors. */

    /* If set, it is called when consumer_current() may have turned false. It must not call into the
     * node. */
    void (*changed)(void *context);
    void *context;
};

struct consumer *consumer_open(struct client *client, const struct consumer_options *options);

/* What a restart needs of it. That changes only with consumer_take(). */
void consumer_encode(struct codec *codec, struct consumer *consumer);

/* Opens it again, before client_resumed(). NULL if the codec fails. */
struct consumer *consumer_decode(struct codec *codec, struct client *client,
                                 void (*changed)(void *context), void *context);

/* Releases the cursor in the background. A call under way still ends. A node that is closed frees
 * its consumers. */
void consumer_close(struct consumer *consumer);

/* A consumer takes one call at a time, and fails another with -EBUSY. One that was last taken with
 * `block` waits for a controller for as long as it takes, also to move. */

/* Takes the cursor as lock_set() takes a lock. On success consumer_cursor() says where to read
 * from. A holder calls it again to catch up with a change. */
void consumer_take(struct consumer *consumer, bool block, struct call *call);

/* Fails with -ESTALE if the consumer has lost the cursor. It should then take it again. */
void consumer_move(struct consumer *consumer, uint64_t offset, int32_t epoch, struct call *call);

/* Releases the cursor, and ends when every live node knows where the cursor stands. */
void consumer_release(struct consumer *consumer, struct call *call);

/* Whether it still holds the cursor as it took it, and no file has been renamed onto the name, as
 * far as this node has heard. After such a rename a move still counts, for the other files. */
bool consumer_current(const struct consumer *consumer);

/* NULL if it has not been taken, or has been removed. Good for this turn of the loop. */
const struct meta_cursor *consumer_cursor(const struct consumer *consumer);

/* For the client, as it closes. */
void consumers_free(struct client *client);
