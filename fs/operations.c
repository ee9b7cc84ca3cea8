#include "fs/operations.h"

#include <sys/statvfs.h>

#include "fs/append.h"
#include "fs/attributes.h"
#include "fs/file.h"
#include "fs/inode_alias.h"
#include "fs/inotify/notify.h"
#include "fs/inotify/notify_replay.h"
#include "fs/listing.h"
#include "fs/locks/flock.h"
#include "fs/locks/locked_write.h"
#include "fs/locks/record_lock.h"
#include "fs/names.h"
#include "fs/poller.h"
#include "fs/streams/cursor_hold.h"
#include "fs/streams/from_file.h"
#include "fs/streams/stream.h"
#include "fs/streams/stream_names.h"
#include "fs/virtual/transfer_file.h"
#include "fs/virtual/transfer_protocol.h"
#include "fs/virtual/virtual.h"

enum {
    /* Only RELEASE counts against this; the default is 12. */
    BACKGROUND_REQUESTS_MAX = 1024,

    /* The FUSE protocol of Linux 6.16, which stopped taking the inode lock for a FLUSH. */
    PROTOCOL_MINOR_OF_FREE_FLUSH = 44,
};

void operations_release(struct fs *fs, struct fh *fh)
{
    cursor_hold_close(fh);
    record_lock_on_release(fs, fh);
    fh_close(fh);
}

void operations_release_all(struct fs *fs)
{
    while (fs->file_handles)
        operations_release(fs, fs->file_handles);
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
    struct fs *fs = context;

    /* Only these. In particular, asynchronous direct I/O would let the writes of a descriptor
     * overtake each other, and let waiting ones use up the kernel's background slots. And
     * page_cache.c needs the caller of a read-ahead to wait for it. */
    connection->want = connection->capable & (FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_PARALLEL_DIROPS |
                                              FUSE_CAP_FLOCK_LOCKS | FUSE_CAP_POSIX_LOCKS);
    fs->flush_queues = connection->proto_minor < PROTOCOL_MINOR_OF_FREE_FLUSH;
    connection->max_write = MIN(connection->max_write, WRITE_BYTES_MAX);
    connection->max_background = BACKGROUND_REQUESTS_MAX;
    fs->options.on_ready(fs->options.context);
}

static bool is_file(fuse_ino_t number)
{
    return inode_from_number(number).kind == INODE_FILE;
}

static void on_open(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    if (!request_reserve(request, BUDGET_DESCRIPTORS, 1))
        return;
    if (request->inode.kind == INODE_STREAM)
        stream_open(request, info);
    else
        (is_file(number) ? file_open : virtual_open)(request, info);
}

static void on_read(fuse_req_t fuse, fuse_ino_t number, size_t size, off_t position,
                    struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    request->fh = fh_of(fuse, info);
    request->position = (uint64_t)position;
    request->size = size;
    request->flags = info->flags;
    request->lock_owner = info->lock_owner;
    if (!request_admit(request))
        return;
    if (request->inode.kind == INODE_STREAM)
        stream_read(request);
    else
        (is_file(number) ? file_read : virtual_read)(request);
}

static void on_ioctl(fuse_req_t fuse, fuse_ino_t number, unsigned int operation, void *address,
                     struct fuse_file_info *info, unsigned flags, const void *input,
                     size_t input_size, size_t output_size)
{
    (void)address, (void)flags;
    struct request *request = request_begin(fuse, number);
    struct slice argument = {input, input_size};
    request->fh = fh_find(request->fs, info->fh);
    if (!request->fh || input_size != output_size)
        request_reply(request, -ENOTTY);
    else if (operation == TRANSFER_EXCHANGE)
        transfer_file_ioctl(request, argument);
    else
        cursor_hold_ioctl(request, operation, argument);
}

static void on_write(fuse_req_t fuse, fuse_ino_t number, const char *data, size_t size,
                     off_t position, struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    request->fh = fh_of(fuse, info);
    request->position = (uint64_t)position;
    request->size = size;
    request->flags = info->flags;
    request->lock_owner = info->lock_owner;
    struct slice bytes = {(const uint8_t *)data, size};
    if (!is_file(number))
        virtual_write(request, bytes);
    else if (append_resume(request, bytes))
        return;
    else if (locked_write_admit(request))
        append_write(request, bytes);
    else
        append_refuse_lost_lock(request, bytes);
}

static void on_flush(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    record_lock_on_flush(fuse_req_userdata(fuse), fh_of(fuse, info), info->lock_owner);
    append_flush(fuse, number, info);
}

static void on_poll(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                    struct fuse_pollhandle *poller)
{
    struct fh *fh = fh_of(fuse, info);
    if (poller)
        poller_save(fh);
    if (fh->cursor_hold)
        cursor_hold_poll(fuse, info, poller);
    else
        stream_poll(fuse, number, info, poller);
}

static void on_release(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    (void)number;
    operations_release(fuse_req_userdata(fuse), fh_of(fuse, info));
    fuse_reply_err(fuse, 0);
}

static void on_statfs(fuse_req_t fuse, fuse_ino_t number)
{
    (void)number;
    if (notify_replay_of(fuse)) {
        notify_replay_statfs(fuse);
        return;
    }
    struct fs *fs = fuse_req_userdata(fuse);
    struct statvfs disk;
    if (statvfs(fs->options.data_directory, &disk) < 0) {
        fuse_reply_err(fuse, errno);
        return;
    }
    disk.f_files = FILES_MAX;
    disk.f_ffree = FILES_MAX - HASH_CNT(by_id, session_metadata(fs)->files);
    disk.f_namemax = FILE_NAME_BYTES_MAX;
    fuse_reply_statfs(fuse, &disk);
}

static void on_forget(fuse_req_t fuse, fuse_ino_t number, uint64_t lookups)
{
    struct fs *fs = fuse_req_userdata(fuse);
    struct inode_alias *alias = inode_alias_find(fs, number);
    if (alias)
        inode_alias_forget(fs, alias);
    else
        stream_names_forget(fs, number, lookups);
    fuse_reply_none(fuse);
}

static void get_attributes(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    request->fh = info ? fh_of(fuse, info) : NULL;
    if (!request_admit(request))
        return;
    if (!request->alias)
        attributes_get(request);
    else if (request->alias->opens > 0)
        attributes_reply_alias(request);
    else if (request->inode.kind == INODE_STREAM)
        from_file_measure(request);
    else
        virtual_render(request);
}

/* The operations that the inotify process makes too. */

static void on_getattr(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_getattr(replay, fuse, number);
    else if (!notify_hold_getattr(fuse, number))
        get_attributes(fuse, number, info);
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t number, struct stat *wanted, int which,
                       struct fuse_file_info *info)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_setattr(replay, fuse, number);
    else
        attributes_set(fuse, number, wanted, which, info);
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_lookup(replay, fuse, directory, name);
    else
        names_lookup(fuse, directory, name);
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_create(replay, fuse, directory);
    else
        names_mkdir(fuse, directory, name, mode);
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode,
                     dev_t device)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_create(replay, fuse, directory);
    else
        names_mknod(fuse, directory, name, mode, device);
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_change(replay, fuse, directory);
    else
        names_rmdir(fuse, directory, name);
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_change(replay, fuse, directory);
    else
        names_unlink(fuse, directory, name);
}

static void on_rename(fuse_req_t fuse, fuse_ino_t directory, const char *name,
                      fuse_ino_t new_directory, const char *new_name, unsigned flags)
{
    struct replay_state *replay = notify_replay_of(fuse);
    if (replay)
        notify_replay_change(replay, fuse, directory);
    else
        names_rename(fuse, directory, name, new_directory, new_name, flags);
}

/* libfuse answers all the rest with ENOSYS, after which the kernel stops asking and does without:
 * extended attributes, lseek, copy_file_range, fsyncdir. */
const struct fuse_lowlevel_ops operations_table = {
    .init = on_init,
    .statfs = on_statfs,
    .getattr = on_getattr,
    .setattr = on_setattr,

    .lookup = on_lookup,
    .forget = on_forget,
    .mkdir = on_mkdir,
    .rmdir = on_rmdir,
    .create = names_create,
    .mknod = on_mknod,
    .unlink = on_unlink,
    .rename = on_rename,
    .link = names_link,
    .symlink = names_symlink,

    .opendir = listing_open,
    .readdir = listing_read,
    .releasedir = on_release,

    .open = on_open,
    .read = on_read,
    .poll = on_poll,
    .write = on_write,
    .flush = on_flush,
    .fsync = append_sync,
    .fallocate = append_allocate,
    .flock = flock_set,
    .getlk = record_lock_get,
    .setlk = record_lock_set,
    .ioctl = on_ioctl,
    .release = on_release,
};
