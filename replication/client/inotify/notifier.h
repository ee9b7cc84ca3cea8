/* The inotify events that this host's kernel has yet to raise, because the change was not made
 * through this mount. name_changes.c and append_watch.c add them, and fs/inotify/ takes them one at
 * a time. Each partition has a queue of its own, so an event that must wait holds up no other
 * partition. */
#pragma once

#include "replication/base/call.h"
#include "replication/client/inotify/notification.h"

struct client;

/* For fs/ */

/* Ends when client_notification() has another, and says that the last has been raised. From the
 * first such call on, creating or removing a partition gives an event. */
void client_await_notification(struct client *client, struct call *call);

/* The one that is being raised and the name of its partition, or NULL. */
const struct notification *client_notification(const struct client *client,
                                               const char **partition_name);

/* That one is slow to be raised, so the next client_await_notification() is not to end it. It stays
 * valid and holds up its own partition, until client_end_notification(). */
void client_set_notification_aside(struct client *client);
void client_end_notification(struct client *client, const char *partition_name);

/* From now on changes to this partition's files give events too. */
void client_track_partition(struct client *client, uint32_t partition);

/* Whether changes to the names in a partition, or with 0 in the root, have yet to be raised and are
 * worth waiting for. */
bool client_names_unnotified(struct client *client, uint32_t partition);

/* Ends when that is no longer so, which takes some milliseconds at most. */
void client_await_notified(struct client *client, uint32_t partition, struct call *call);

/* For the node */

/* The changes to one directory's names that have yet to be raised. */
struct backlog {
    uint32_t count; /* MODIFY events do not count. */
    bool late; /* Someone has waited for it until the timeout. Nobody waits again until it is empty.
                */
};

struct notifier {
    bool started;
    uint64_t last_key;
    struct call *call; /* Or NULL. */
    struct notification_queue *queues; /* Hashed by name, in the order of their turns. */
    struct backlog root;
    uint32_t count; /* In all queues. */
    uint32_t compacted_count; /* What the last compaction left. */

    struct notification_queue *current_queue; /* That of client_notification(), or NULL. */
};

/* Takes over a list about one partition. `raised` says that the kernel raises these itself. */
void notifier_add(struct client *client, const char *partition_name,
                  struct notified_inode partition, struct notification *list, bool raised);

/* Whether anything about a partition has yet to be raised. */
bool notifier_busy(const struct notifier *notifier, const char *partition_name);

uint64_t notifier_step(struct client *client);
void notifier_free(struct notifier *notifier);
