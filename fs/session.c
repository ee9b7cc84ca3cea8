#include "fs/session.h"

#include <event2/event.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <utlist.h>

#include "fs/append.h"
#include "fs/attributes.h"
#include "fs/cursor_hold.h"
#include "fs/file.h"
#include "fs/flock.h"
#include "fs/listing.h"
#include "fs/locked_write.h"
#include "fs/names.h"
#include "fs/notify.h"
#include "fs/notify_replay.h"
#include "fs/record_lock.h"
#include "fs/snapshot.h"
#include "fs/stream.h"
#include "fs/stream_names.h"
#include "fs/virtual.h"

enum {
    /* Requests read in one turn of the loop share their sends. These keep a turn short. */
    TURN_REQUESTS_MAX = 32,
    TURN_BYTES_MAX = MIB,

    /* Only RELEASE counts against this; the default is 12. */
    BACKGROUND_REQUESTS_MAX = 1024,

    /* The FUSE protocol of Linux 6.16, which stopped taking the inode lock for a FLUSH. */
    PROTOCOL_MINOR_OF_FREE_FLUSH = 44,
};

void session_reply_opened(fuse_req_t fuse, struct fs_handle *opened, struct fuse_file_info *info,
                          const struct fuse_entry_param *entry)
{
    struct fs *fs = fuse_req_userdata(fuse);
    info->fh = (uintptr_t)opened;
    int rc = entry ? fuse_reply_create(fuse, entry, info) : fuse_reply_open(fuse, info);
    if (rc < 0)
        opened->close(fs, opened); /* The kernel never heard of it. */
    else
        DL_PREPEND(fs->opened, opened);
}

static void close_opened(struct fs *fs, struct fs_handle *opened)
{
    DL_DELETE(fs->opened, opened);
    cursor_hold_close(opened->cursor_hold);
    record_lock_on_release(fs, opened);
    opened->close(fs, opened);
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
    if (request->inode.kind == INODE_STREAM)
        stream_open(request, info);
    else
        (is_file(number) ? file_open : virtual_open)(request, info);
}

static void on_read(fuse_req_t fuse, fuse_ino_t number, size_t size, off_t position,
                    struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    request->opened = session_opened(info);
    request->position = (uint64_t)position;
    request->size = size;
    request->flags = info->flags;
    request->lock_owner = info->lock_owner;
    if (request->inode.kind == INODE_STREAM)
        stream_read(request);
    else
        (is_file(number) ? file_read : virtual_read)(request);
}

static void on_write(fuse_req_t fuse, fuse_ino_t number, const char *data, size_t size,
                     off_t position, struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    request->opened = session_opened(info);
    request->position = (uint64_t)position;
    request->size = size;
    request->flags = info->flags;
    request->lock_owner = info->lock_owner;
    struct slice bytes = {(const uint8_t *)data, size};
    if (!is_file(number))
        virtual_write(request, bytes);
    else if (locked_write_admit(request))
        append_write(request, bytes);
}

static void on_flush(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    record_lock_on_flush(fuse_req_userdata(fuse), session_opened(info), info->lock_owner);
    append_flush(fuse, number, info);
}

static void on_poll(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                    struct fuse_pollhandle *poller)
{
    if (session_opened(info)->cursor_hold)
        cursor_hold_poll(fuse, info, poller);
    else
        stream_poll(fuse, number, info, poller);
}

static void on_release(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    (void)number;
    close_opened(fuse_req_userdata(fuse), session_opened(info));
    fuse_reply_err(fuse, 0);
}

static void on_statfs(fuse_req_t fuse, fuse_ino_t number)
{
    (void)number;
    if (notify_is_replay(fuse)) {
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

/* The calls that the toucher makes too. */

static void on_getattr(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    if (notify_is_replay(fuse))
        notify_replay_attributes(fuse, number);
    else if (!notify_hold_getattr(fuse, number))
        attributes_get(fuse, number, info);
}

static void on_setattr(fuse_req_t fuse, fuse_ino_t number, struct stat *wanted, int which,
                       struct fuse_file_info *info)
{
    if (notify_is_replay(fuse))
        notify_replay_attributes(fuse, number);
    else
        attributes_set(fuse, number, wanted, which, info);
}

static void on_lookup(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    if (notify_is_replay(fuse))
        notify_replay_lookup(fuse, directory, name);
    else
        names_lookup(fuse, directory, name);
}

static void on_mkdir(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode)
{
    if (notify_is_replay(fuse))
        notify_replay_create(fuse, directory);
    else
        names_mkdir(fuse, directory, name, mode);
}

static void on_mknod(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode,
                     dev_t device)
{
    if (notify_is_replay(fuse))
        notify_replay_create(fuse, directory);
    else
        names_mknod(fuse, directory, name, mode, device);
}

static void on_rmdir(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    if (notify_is_replay(fuse))
        notify_replay_change(fuse, directory);
    else
        names_rmdir(fuse, directory, name);
}

static void on_unlink(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    if (notify_is_replay(fuse))
        notify_replay_change(fuse, directory);
    else
        names_unlink(fuse, directory, name);
}

static void on_rename(fuse_req_t fuse, fuse_ino_t directory, const char *name,
                      fuse_ino_t new_directory, const char *new_name, unsigned flags)
{
    if (notify_is_replay(fuse))
        notify_replay_change(fuse, directory);
    else
        names_rename(fuse, directory, name, new_directory, new_name, flags);
}

/* libfuse answers all the rest with ENOSYS, after which the kernel stops asking and does without:
 * extended attributes, lseek, copy_file_range, fsyncdir. */
static const struct fuse_lowlevel_ops operations = {
    .init = on_init,
    .statfs = on_statfs,
    .getattr = on_getattr,
    .setattr = on_setattr,

    .lookup = on_lookup,
    .forget = snapshot_forget,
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
    .ioctl = cursor_hold_ioctl,
    .release = on_release,
};

/* Unmounting drops any RELEASE that we had not read yet, so descriptors may be left. */
static void disconnect(struct fs *fs)
{
    fs->serving = false;
    event_del(fs->readable);
    while (fs->opened)
        close_opened(fs, fs->opened);
    fs->options.on_unmounted(fs->options.context);
}

static void on_readable(evutil_socket_t device, short what, void *context)
{
    (void)device, (void)what;
    struct fs *fs = context;
    for (int count = 0, bytes = 0; count < TURN_REQUESTS_MAX && bytes < TURN_BYTES_MAX; count++) {
        int size = fuse_session_receive_buf(fs->session, &fs->input);
        if (size == -EAGAIN || size == -EINTR)
            return;
        if (size <= 0) {
            disconnect(fs);
            return;
        }
        fuse_session_process_buf(fs->session, &fs->input);
        bytes += size;
    }
}

/* On success the session owns the device. */
static struct fuse_session *new_session(struct fs *fs)
{
    char *words[] = {"isrfs", "-oallow_root"};
    struct fuse_args arguments = FUSE_ARGS_INIT(fs->options.owner_and_root_only ? 2 : 1, words);
    struct fuse_session *session = fuse_session_new(&arguments, &operations, sizeof operations, fs);
    fuse_opt_free_args(&arguments);

    /* This is how libfuse is given a device that is already mounted. */
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fs->options.device);
    if (session && fuse_session_mount(session, path) < 0) {
        fuse_session_destroy(session);
        return NULL;
    }
    return session;
}

int fs_open(const struct fs_options *options, struct fs **out, struct problem *problem)
{
    struct fs *fs = memory_zeroed(sizeof *fs);
    fs->options = *options;
    fs->node = options->node;
    fs->uid = getuid();
    fs->gid = getgid();
    fs->serving = true;

    fs->session = new_session(fs);
    fs->readable =
        event_new(options->events, options->device, EV_READ | EV_PERSIST, on_readable, fs);
    if (!fs->session || !fs->readable || evutil_make_socket_nonblocking(options->device) < 0 ||
        event_add(fs->readable, NULL) < 0) {
        fs_stop(fs);
        fs_close(fs);
        problem_set(problem, -EIO, "cannot start a FUSE session");
        return problem_remedy(problem, "check that libfuse is version 3.14 or later");
    }
    notify_start(fs);
    *out = fs;
    return 0;
}

void fs_stop(struct fs *fs)
{
    fs->serving = false;
    fs->node = NULL;
    request_end_pauses(fs);
    record_lock_stop(fs);
    notify_stop(fs);
    if (fs->readable)
        event_free(fs->readable);
    fs->readable = NULL;
}

void fs_close(struct fs *fs)
{
    assert(!fs->node);
    while (fs->opened)
        close_opened(fs, fs->opened);
    request_free_spares(fs);
    snapshot_free_all(fs);
    virtual_free(fs);
    stream_names_free(fs);
    notify_close(fs);
    if (fs->session)
        fuse_session_destroy(fs->session);
    else
        close(fs->options.device);
    free(fs->input.mem);
    free(fs);
}
