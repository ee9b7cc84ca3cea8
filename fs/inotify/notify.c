#include "fs/inotify/notify.h"

#include <stdio.h>
#include <sys/socket.h>

#include "fs/attributes.h"
#include "replication/client/inotify/notifier.h"
#include "replication/net/events.h"

struct notify {
    struct fs *fs;
    struct call call;
    struct event *answered; /* NULL once stopped. */
};

static void on_notification(struct call *call, int rc);

static void await_notification(struct notify *notify)
{
    notify->call = (struct call){.done = on_notification};
    client_await_notification(notify->fs->client, &notify->call);
}

static void report_loss(struct fs *fs)
{
    struct problem problem;
    problem_set(&problem, -ECHILD,
                "the process isrfs-inotify has ended, so changes on other hosts raise no "
                "inotify events here");
    problem_remedy(&problem, "restart this node");
    client_report(fs->client, 0, NULL, &problem);
}

static enum inotify_process_call call_for(const struct notification *notification)
{
    switch (notification->kind) {
    case NOTIFICATION_CREATE:
        return notification->file.id ? INOTIFY_PROCESS_MKNOD : INOTIFY_PROCESS_MKDIR;
    case NOTIFICATION_MOVE:
        return INOTIFY_PROCESS_RENAME;
    case NOTIFICATION_DELETE:
        return notification->file.id ? INOTIFY_PROCESS_UNLINK : INOTIFY_PROCESS_RMDIR;
    default:
        return INOTIFY_PROCESS_TOUCH;
    }
}

static void format_path(char path[static INOTIFY_PROCESS_PATH_BYTES], const char *partition,
                        const char *name)
{
    snprintf(path, INOTIFY_PROCESS_PATH_BYTES, "%s%s%s", partition, name ? "/" : "",
             name ? name : "");
}

static void on_notification(struct call *call, int rc)
{
    struct fs *fs = CONTAINER_OF(call, struct notify, call)->fs;
    if (rc < 0 || !fs->serving)
        return;

    const char *partition;
    const struct notification *notification = client_notification(fs->client, &partition);
    struct inotify_process_message message = {.call = call_for(notification)};
    format_path(message.path, partition, notification->name);
    format_path(message.new_path, partition, notification->new_name);
    fs->replay_looked_up = false;

    /* The socket is empty, so this fails only if the process has gone. on_answered() reports
     * that. */
    send(fs->options.inotify_process.socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_answered(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct notify *notify = context;
    char answer;
    ssize_t size = recv(socket, &answer, 1, MSG_DONTWAIT);
    if (size > 0) {
        await_notification(notify);
    } else if (size == 0 || errno != EAGAIN) {
        event_del(notify->answered);
        report_loss(notify->fs);
    }
}

void notify_start(struct fs *fs)
{
    if (!fs->options.inotify_process.pid)
        return;
    struct notify *notify = fs->notify = memory_zeroed(sizeof *notify);
    notify->fs = fs;
    notify->answered = events_new(fs->options.events, fs->options.inotify_process.socket,
                                  EV_READ | EV_PERSIST, on_answered, notify);
    event_add(notify->answered, NULL);
    await_notification(notify);
}

void notify_on_entry(struct fs *fs, struct inode inode)
{
    if (fs->notify && inode.kind == INODE_PARTITION)
        client_track_partition(fs->client, inode.partition);
}

/* The pid cannot be reused meanwhile, since the process is reaped only after the mount ends. */
bool notify_is_replay(fuse_req_t fuse)
{
    const struct fs *fs = fuse_req_userdata(fuse);
    return fs->notify && fuse_req_ctx(fuse)->pid == fs->options.inotify_process.pid;
}

static void resume_getattr(struct request *request)
{
    fuse_ino_t number = inode_number(request->inode);
    attributes_get(request_begin(request_end(request), number));
}

bool notify_hold_getattr(fuse_req_t fuse, fuse_ino_t number)
{
    struct fs *fs = fuse_req_userdata(fuse);
    struct inode inode = inode_from_number(number);
    if ((inode.kind != INODE_ROOT && inode.kind != INODE_PARTITION) ||
        !client_names_unnotified(fs->client, inode.partition))
        return false;
    struct request *request = request_begin(fuse, number);
    client_await_notified(fs->client, inode.partition, request_then(request, resume_getattr));
    return true;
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
