/* The inotify events that this host's kernel has yet to raise, because it did not see their cause.
 * name_changes.c and append_watch.c add them, and the file system takes them one at a time. There
 * is a queue for each partition's name, so that one which has to wait holds up no other. */
#pragma once

#include "replication/base/call.h"
#include "replication/client/inotify/notification.h"

struct client;

/* For the file system */

/* Ends when client_notification() has another, and says that the last has been raised. From the
 * first such call on, partitions that come and go are told of. */
void client_await_notification(struct client *client, struct call *call);

/* The one that is being raised and the name of its partition, or NULL. */
const struct notification *client_notification(const struct client *client,
                                               const char **partition_name);

/* That one is slow to be raised, so the next client_await_notification() is not to end it. It stays
 * valid and holds up its own partition, until client_end_notification(). */
void client_set_notification_aside(struct client *client);
void client_end_notification(struct client *client, const char *partition_name);

/* From now on this partition's files are told of too. */
void client_track_partition(struct client *client, uint32_t partition);

/* Whether changes to the names in a partition, or with 0 in the root, have yet to be raised and are
 * worth waiting for. */
bool client_names_unnotified(struct client *client, uint32_t partition);

/* Ends when that is no longer so, which takes some milliseconds at most. */
void client_await_notified(struct client *client, uint32_t partition, struct call *call);

/* For the node */

/* The changes to one directory's names that have yet to be raised. */
struct backlog {
    uint32_t count;
    bool late; /* Someone has waited for it in vain, and nobody does again until it is empty. */
};

struct notifier {
    bool started;
    struct call *call; /* Or NULL. */
    struct notification_queue *queues; /* Hashed by name, in the order of their turns. */
    struct backlog root;
    uint32_t count; /* In all queues. */
    uint32_t shortened_count; /* What the last shortening left. */

    struct notification_queue *current_queue; /* That of client_notification(), or NULL. */
};

/* Takes over a list about one partition. `raised` says that the kernel raises these itself. */
void notifier_add(struct client *client, const char *partition_name,
                  struct notified_inode partition, struct notification *list, bool raised);

/* Whether anything about a partition has yet to be raised. */
bool notifier_busy(const struct notifier *notifier, const char *partition_name);

uint64_t notifier_step(struct client *client);
void notifier_free(struct notifier *notifier);
