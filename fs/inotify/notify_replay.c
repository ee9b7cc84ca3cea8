#include "fs/inotify/notify_replay.h"

#include <string.h>
#include <sys/statvfs.h>

#include "fs/attributes.h"
#include "fs/tree.h"
#include "replication/client/inotify/notifier.h"

struct replay {
    struct fs *fs;
    fuse_req_t fuse;
    const struct notification *notification;
    const char *partition_name;
    struct inode partition;
    struct inode directory; /* Where the event is raised. */
};

/* On false, this has replied. */
static bool begin(fuse_req_t fuse, struct replay *replay)
{
    *replay = (struct replay){.fs = fuse_req_userdata(fuse), .fuse = fuse};
    replay->notification = client_notification(replay->fs->client, &replay->partition_name);
    if (!replay->notification) {
        fuse_reply_err(fuse, EPERM);
        return false;
    }
    replay->partition = inode_of(INODE_PARTITION, (uint32_t)replay->notification->partition.id);
    replay->directory = replay->notification->file.id ? replay->partition : inode_of(INODE_ROOT, 0);
    return true;
}

/* The kernel may have cached the name for a newer partition. ESTALE makes it ask us again. */
static bool begin_in(fuse_req_t fuse, fuse_ino_t directory, struct replay *replay)
{
    if (!begin(fuse, replay))
        return false;
    if (directory == inode_number(replay->directory))
        return true;
    fuse_reply_err(fuse, ESTALE);
    return false;
}

/* What the notification has recorded of an inode, or NULL. */
static const struct notified_inode *recorded(const struct replay *replay, struct inode inode)
{
    const struct notification *notification = replay->notification;
    if (inode.kind == INODE_PARTITION && inode.partition == notification->partition.id)
        return &notification->partition;
    if (inode.kind == INODE_FILE && inode.file == notification->file.id)
        return &notification->file;
    if (inode.kind == INODE_FILE && inode.file == notification->replaced.id)
        return &notification->replaced;
    return NULL;
}

/* The kernel has one copy of an inode's attributes for all processes, so these must be true. */
static struct stat describe(const struct replay *replay, struct inode inode)
{
    if (tree_exists(session_metadata(replay->fs), inode))
        return attributes_entry(replay->fs, inode).attr;
    const struct notified_inode *last = recorded(replay, inode);
    uint64_t size = attributes_entry_size(replay->fs, inode_number(inode), last->size);
    return (struct stat){
        .st_ino = inode_number(inode),
        .st_mode = (inode_is_directory(inode) ? S_IFDIR : S_IFREG) | last->mode,
        .st_nlink = inode_is_directory(inode) ? 2 : 1,
        .st_uid = last->uid,
        .st_gid = last->gid,
        .st_size = (off_t)size,
    };
}

static void reply_entry(const struct replay *replay, struct inode inode)
{
    struct fuse_entry_param entry = {.ino = inode_number(inode), .attr = describe(replay, inode)};
    fuse_reply_entry(replay->fuse, &entry);
}

/* Returns the id of the file that had a name before the change, or 0. */
static uint64_t former_file(const struct notification *notification, const char *name)
{
    if (notification->kind == NOTIFICATION_CREATE || !notification->file.id)
        return 0;
    return strcmp(name, notification->name) == 0 ? notification->file.id
                                                 : notification->replaced.id;
}

void notify_replay_lookup(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    struct replay replay;
    if (!begin(fuse, &replay))
        return;
    const struct notification *notification = replay.notification;
    bool in_root = directory == FUSE_ROOT_ID;
    bool partition_existed = notification->file.id || notification->kind != NOTIFICATION_CREATE;
    uint64_t file = in_root ? 0 : former_file(notification, name);
    replay.fs->replay_looked_up |= directory == inode_number(replay.directory);

    if (!in_root && directory != inode_number(replay.partition))
        fuse_reply_err(fuse, ESTALE);
    else if (in_root && partition_existed)
        reply_entry(&replay, replay.partition);
    else if (file)
        reply_entry(&replay, inode_of_file(file));
    else
        fuse_reply_err(fuse, ENOENT);
}

void notify_replay_statfs(fuse_req_t fuse)
{
    fuse_reply_statfs(fuse, &(struct statvfs){.f_blocks = INOTIFY_PROCESS_STATFS_BLOCKS});
}

void notify_replay_attributes(fuse_req_t fuse, fuse_ino_t number)
{
    struct replay replay;
    if (!begin(fuse, &replay))
        return;
    struct inode inode = inode_from_number(number);
    if (inode.kind != INODE_ROOT && !recorded(&replay, inode)) {
        fuse_reply_err(fuse, ESTALE);
        return;
    }
    struct stat status = describe(&replay, inode);
    fuse_reply_attr(fuse, &status, 0);
}

void notify_replay_create(fuse_req_t fuse, fuse_ino_t directory)
{
    struct replay replay;
    if (!begin_in(fuse, directory, &replay))
        return;
    uint64_t file = replay.notification->file.id;
    reply_entry(&replay, file ? inode_of_file(file) : replay.partition);
}

/* The request holds only a name. Unless the kernel has just looked that up, its cached entry may be
 * that of a newer partition, which it would then treat as removed. */
void notify_replay_change(fuse_req_t fuse, fuse_ino_t directory)
{
    struct replay replay;
    if (begin_in(fuse, directory, &replay))
        fuse_reply_err(fuse, replay.fs->replay_looked_up ? 0 : ESTALE);
}
