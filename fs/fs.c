#include "fs/fs.h"

#include <event2/event.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/inode_alias.h"
#include "fs/inotify/notify.h"
#include "fs/locks/record_lock.h"
#include "fs/operations.h"
#include "fs/streams/stream_names.h"
#include "fs/virtual/view_mtime.h"

enum {
    /* Requests read in one turn of the loop share their sends. These keep a turn short. */
    TURN_REQUESTS_MAX = 32,
    TURN_BYTES_MAX = MIB,
};

/* Unmounting drops any RELEASE that we had not read yet, so file handles may still be open. */
static void disconnect(struct fs *fs)
{
    fs->serving = false;
    event_del(fs->readable);
    operations_release_all(fs);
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
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations_table, sizeof operations_table, fs);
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
    fs->client = options->client;
    fs->uid = getuid();
    fs->gid = getgid();
    fs->serving = true;
    budgets_init(fs->budgets);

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
    fs->client = NULL;
    request_end_pauses(fs);
    record_lock_stop(fs);
    notify_stop(fs);
    if (fs->readable)
        event_free(fs->readable);
    fs->readable = NULL;
}

void fs_close(struct fs *fs)
{
    assert(!fs->client);
    operations_release_all(fs);
    request_free_spares(fs);
    inode_alias_free_all(fs);
    view_mtime_free_all(fs);
    stream_names_free(fs);
    notify_close(fs);
    budgets_free(fs->budgets);
    if (fs->session)
        fuse_session_destroy(fs->session);
    else
        close(fs->options.device);
    free(fs->input.mem);
    free(fs);
}
