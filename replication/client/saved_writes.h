/* Takes up what the last process left in the ledger of this mount's writes: the appenders with
 * their partial lines and errors, and the producers' queues. To a leader, the restart then looks
 * like a link that broke and came back.
 *
 * If the ledger is damaged, any value may be out of date. Then only batches that have a sequence
 * are sent, since a leader knows those if it has them. The rest goes to lost+found, every
 * descriptor reports EIO once, and the mount takes a new id. */
#pragma once

#include "replication/client/producer.h"

struct client;

struct saved_writes {
    bool loaded;
    bool resumed; /* client_resumed() has been called. */
    struct restored_appender *appenders; /* By the id of their handles. */
};

/* The mount's id: the ledger's, or else `new_id`. */
producer_id saved_writes_mount_id(const struct ledger *ledger, producer_id new_id);

/* Removes all but the unsent lines from the ledger of a mount that has ended. Once it is opened
 * again, saved_writes_load() puts them in lost+found. They are not delivered, since that ledger
 * has been on a disk, and so may have been copied. */
void saved_writes_end_mount(struct ledger *ledger);

/* The partitions must exist. */
void saved_writes_load(struct client *client);

/* Hands over the appender of that handle. NULL if there is none. */
struct appender *saved_writes_claim(struct client *client, uint64_t handle_id);

/* Closes the appenders that nobody has claimed. */
void saved_writes_finish(struct client *client);
