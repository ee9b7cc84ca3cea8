/* One inotify event that is to be raised. notifier.c queues these, and fs/inotify/ has the kernel
 * raise each. */
#pragma once

#include "replication/metadata/metadata.h"

enum notification_kind {
    NOTIFICATION_CREATE,
    NOTIFICATION_MOVE,
    NOTIFICATION_DELETE,
    NOTIFICATION_MODIFY,
};

/* A file or a partition as it then was. It may have gone by the time that its event is raised. */
struct notified_inode {
    uint64_t id; /* 0 for none. */
    uint64_t size;
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
};

struct notification {
    enum notification_kind kind;
    struct notified_inode partition;
    struct notified_inode file; /* None if it is about the partition itself. */
    struct notified_inode replaced; /* MOVE: the file that had the new name. */
    char *name; /* The file's. */
    char *new_name; /* MOVE */
    uint64_t key; /* In the ledger, once it is queued. */
    struct notification *prev, *next;
};

/* Appends to a list, and returns what it added. The names are copied, and may be NULL. */
struct notification *notification_append(struct notification **list, enum notification_kind kind,
                                         struct notified_inode file, const char *name,
                                         const char *new_name);
void notification_free(struct notification *notification);

static inline struct notified_inode notified_inode(uint64_t id, const struct attributes *attributes)
{
    return (struct notified_inode){
        .id = id, .mode = attributes->mode, .uid = attributes->uid, .gid = attributes->gid};
}
