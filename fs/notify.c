#include "fs/notify.h"

#include <string.h>
#include <sys/socket.h>

#include "replication/net/events.h"

static_assert(GROWN_FILES_MAX * 2 * (FILE_NAME_BYTES_MAX + 1) <= TOUCHER_MESSAGE_BYTES_MAX,
              "the paths of one answer fit one message");

struct notify {
    struct fs *fs;
    struct call call;
    struct event *answered; /* NULL once stopped. */
};

static void on_grown(struct call *call, int rc);

static void await_growth(struct notify *notify)
{
    notify->call = (struct call){.done = on_grown};
    node_await_growth(notify->fs->node, &notify->call);
}

static void report_loss(struct fs *fs)
{
    struct problem problem;
    problem_set(&problem, -ECHILD,
                "the process isrfs-inotify has ended, so appends from other hosts raise no "
                "inotify events here");
    problem_remedy(&problem, "restart this node");
    node_report(fs->node, 0, NULL, &problem);
}

static void on_grown(struct call *call, int rc)
{
    struct fs *fs = CONTAINER_OF(call, struct notify, call)->fs;
    if (rc < 0 || !fs->serving)
        return;

    struct buffer paths = {0};
    const uint64_t *ids = (const uint64_t *)call->bytes.data;
    for (size_t i = 0; i < call->bytes.size / sizeof *ids; i++) {
        const struct meta_file *file = metadata_file(session_metadata(fs), ids[i]);
        buffer_format(&paths, "%s/%s", file->partition->name, file->name);
        buffer_append(&paths, "", 1);
    }
    /* The socket is empty, so this fails only if the toucher has gone, which on_answered() hears.
     */
    send(fs->options.toucher.socket, paths.data, paths.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    buffer_free(&paths);
}

static void on_answered(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct notify *notify = context;
    char answer;
    ssize_t size = recv(socket, &answer, 1, MSG_DONTWAIT);
    if (size > 0) {
        await_growth(notify);
    } else if (size == 0 || errno != EAGAIN) {
        event_del(notify->answered);
        report_loss(notify->fs);
    }
}

void notify_start(struct fs *fs)
{
    if (!fs->options.toucher.pid)
        return;
    struct notify *notify = fs->notify = memory_zeroed(sizeof *notify);
    notify->fs = fs;
    notify->answered = events_new(fs->options.events, fs->options.toucher.socket,
                                  EV_READ | EV_PERSIST, on_answered, notify);
    event_add(notify->answered, NULL);
    await_growth(notify);
}

void notify_on_entry(struct fs *fs, struct inode inode)
{
    if (fs->notify && inode.kind == INODE_PARTITION)
        node_track_growth(fs->node, inode.partition);
}

/* The process id cannot pass to another, since the toucher is reaped only after the mount ends. */
bool notify_is_touch(const struct request *request)
{
    const struct fs *fs = request->fs;
    return fs->notify && fuse_req_ctx(request->fuse)->pid == fs->options.toucher.pid;
}

void notify_stop(struct fs *fs)
{
    if (fs->notify && fs->notify->answered) {
        event_free(fs->notify->answered);
        fs->notify->answered = NULL;
    }
}

void notify_close(struct fs *fs)
{
    free(fs->notify);
}
