#include "fs/inotify/notify_replay.h"

#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fs/attributes.h"
#include "fs/page_cache.h"
#include "fs/tree.h"
#include "replication/client/inotify/notifier.h"

enum operation { LOOKUP, GETATTR, SETATTR, CREATE };

struct replay {
    struct fs *fs;
    fuse_req_t fuse;
    const struct notification *notification;
    struct inode partition;
    struct inode directory; /* Where the event is raised. */
};

static struct replay begin(const struct replay_state *state, fuse_req_t fuse)
{
    const struct notification *notification = state->notification;
    struct inode partition = inode_of(INODE_PARTITION, (uint32_t)notification->partition.id);
    return (struct replay){
        .fs = fuse_req_userdata(fuse),
        .fuse = fuse,
        .notification = notification,
        .partition = partition,
        .directory = notification->file.id ? partition : inode_of(INODE_ROOT, 0),
    };
}

/* The kernel may have cached the name for a newer partition. ESTALE makes it ask us again. On
 * false, this has replied. */
static bool check_directory(const struct replay *replay, fuse_ino_t directory)
{
    if (directory == inode_number(replay->directory))
        return true;
    fuse_reply_err(replay->fuse, ESTALE);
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

static void resume(struct request *request)
{
    char name[sizeof request->name];
    memcpy(name, request->name, sizeof name);
    enum operation operation = (enum operation)request->flags;
    fuse_ino_t number = inode_number(request->inode);
    fuse_req_t fuse = request_end(request);
    struct replay_state *state = notify_replay_of(fuse);
    if (!state)
        fuse_reply_err(fuse, EPERM);
    else if (operation == LOOKUP)
        notify_replay_lookup(state, fuse, number, name);
    else if (operation == GETATTR)
        notify_replay_getattr(state, fuse, number);
    else if (operation == SETATTR)
        notify_replay_setattr(state, fuse, number);
    else
        notify_replay_create(state, fuse, number);
}

/* Returns true if it has taken over the request, to ask for the file's size first. */
static bool refresh_size(struct replay_state *state, fuse_req_t fuse, enum operation operation,
                         fuse_ino_t number, const char *name)
{
    struct fs *fs = fuse_req_userdata(fuse);
    uint64_t file = state->notification->file.id;
    if (state->refreshed || !file || !page_cache_needs_fresh_size(fs, file, state->thread))
        return false;
    state->refreshed = true;
    struct request *request = request_begin(fuse, number);
    request->flags = (int)operation;
    snprintf(request->name, sizeof request->name, "%s", name);
    client_stat(fs->client, file, request_briefly(request, resume));
    return true;
}

/* Returns the id of the file that had a name before the change, or 0. */
static uint64_t former_file(const struct notification *notification, const char *name)
{
    if (notification->kind == NOTIFICATION_CREATE || !notification->file.id)
        return 0;
    return strcmp(name, notification->name) == 0 ? notification->file.id
                                                 : notification->replaced.id;
}

void notify_replay_lookup(struct replay_state *state, fuse_req_t fuse, fuse_ino_t directory,
                          const char *name)
{
    if (refresh_size(state, fuse, LOOKUP, directory, name))
        return;
    struct replay replay = begin(state, fuse);
    const struct notification *notification = replay.notification;
    bool in_root = directory == FUSE_ROOT_ID;
    bool partition_existed = notification->file.id || notification->kind != NOTIFICATION_CREATE;
    uint64_t file = in_root ? 0 : former_file(notification, name);
    state->looked_up |= directory == inode_number(replay.directory);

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

/* In a sticky directory, only root and the owners of it or of a file may rename or remove that. So
 * a mounting user who may write there is shown as the directory's owner. Clearing the sticky bit
 * would lift the rule for a moment for all users, since the kernel has one copy of the mode. */
static bool needs_ownership(const struct replay *replay, const struct stat *directory)
{
    enum notification_kind kind = replay->notification->kind;
    mode_t mode = directory->st_mode;
    bool in_group = directory->st_gid == replay->fs->gid || group_member(directory->st_gid);
    return (kind == NOTIFICATION_MOVE || kind == NOTIFICATION_DELETE) && replay->fs->uid != 0 &&
           mode & S_ISVTX && mode & (in_group ? S_IWGRP : S_IWOTH);
}

void notify_replay_getattr(struct replay_state *state, fuse_req_t fuse, fuse_ino_t number)
{
    if (refresh_size(state, fuse, GETATTR, number, ""))
        return;
    struct replay replay = begin(state, fuse);
    struct inode inode = inode_from_number(number);
    if (inode.kind != INODE_ROOT && !recorded(&replay, inode)) {
        fuse_reply_err(fuse, ESTALE);
        return;
    }
    struct stat status = describe(&replay, inode);
    if (number == inode_number(replay.directory) && needs_ownership(&replay, &status))
        status.st_uid = replay.fs->uid;
    fuse_reply_attr(fuse, &status, 0);
}

/* Call it before the last reply of a replay, if that describes the file. */
static void fix_size(struct replay_state *state, const struct replay *replay)
{
    if (!replay->notification->file.id)
        return;
    state->sized_file = inode_number(inode_of_file(replay->notification->file.id));
    page_cache_begin_replay(replay->fs, state->sized_file);
}

void notify_replay_setattr(struct replay_state *state, fuse_req_t fuse, fuse_ino_t number)
{
    if (refresh_size(state, fuse, SETATTR, number, ""))
        return;
    struct replay replay = begin(state, fuse);
    fix_size(state, &replay);
    notify_replay_getattr(state, fuse, number);
}

void notify_replay_create(struct replay_state *state, fuse_req_t fuse, fuse_ino_t directory)
{
    if (refresh_size(state, fuse, CREATE, directory, ""))
        return;
    struct replay replay = begin(state, fuse);
    if (!check_directory(&replay, directory))
        return;
    uint64_t file = replay.notification->file.id;
    fix_size(state, &replay);
    reply_entry(&replay, file ? inode_of_file(file) : replay.partition);
}

/* The request holds only a name. Unless the kernel has just looked that up, its cached entry may be
 * that of a newer partition, which it would then treat as removed. */
void notify_replay_change(struct replay_state *state, fuse_req_t fuse, fuse_ino_t directory)
{
    struct replay replay = begin(state, fuse);
    if (check_directory(&replay, directory))
        fuse_reply_err(fuse, state->looked_up ? 0 : ESTALE);
}
