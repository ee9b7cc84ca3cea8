/* Answers MESSAGE_DESCRIBE with the partition's manifest (metadata/manifest.h). The leader has both
 * HW and the names, so it takes them in one turn of its loop, and they are of one moment.
 *
 * A long manifest goes in parts, and is kept meanwhile. The request's `position` says which part,
 * and its `file` repeats the first reply's `offset`, which names that manifest. A reply's `size` is
 * that of the whole. */
#pragma once

#include "replication/wire/message.h"

struct replica;

struct description {
    struct buffer manifest; /* Empty unless someone has yet to ask for its last part. */
    uint32_t checksum;
    client_id holder; /* Who that is; 0 for any node. */
    uint64_t sent_bytes;
    uint64_t asked_ms; /* When it last asked for a part that it had not been sent. */

    /* Another that was turned away meanwhile. It comes next, if it asks again in time. */
    client_id next;
    uint64_t next_until_ms;
};

void description_on_request(struct replica *replica, node_id from, const struct message *message);
