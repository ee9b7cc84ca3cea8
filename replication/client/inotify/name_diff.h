/* How the names of one partition's files differ between two moments, and a series of removals,
 * renames and creations that leads from the one to the other. name_changes.c uses it for one
 * command and for a snapshot, and notifier.c to compact its queues. No I/O. */
#pragma once

#include "replication/client/inotify/notification.h"

/* A zeroed one is empty. */
struct name_diff {
    struct name_change *changes; /* Hashed by file. */
};

/* A name is NULL where the file did not exist. If the file has been added before, this change
 * follows that one. The names are copied. */
void name_diff_add(struct name_diff *diff, struct notified_inode file, const char *old_name,
                   const char *new_name);

/* Empties the diff, and returns the series as a list whose `partition` fields are yet to be set. A
 * name is given only once it is free, or by the rename that replaces the removed file of that name.
 */
struct notification *name_diff_finish(struct name_diff *diff);
