#include "fs/inotify/notify.h"

#include <stdio.h>
#include <sys/socket.h>
#include <utlist.h>

#include "fs/attributes.h"
#include "fs/page_cache.h"
#include "replication/client/inotify/notifier.h"
#include "replication/net/events.h"

enum {
    /* A replay waits for the kernel's lock on its directory. A local rm holds that for as long as a
     * writer of its file waits, which may be a whole outage. After this long, others go ahead. */
    SLOW_REPLAY_MS = 100,
    REPLAYS_MAX = 256,
};

struct notify {
    struct fs *fs;
    struct call call;
    struct event *answered; /* NULL once stopped, and so is `slow`. */
    struct event *slow;
    struct replay_state *replays; /* Under way: at most one for each partition. */
    struct replay_state *awaited; /* The one that the next waits for, or NULL. */
    uint32_t replay_count;
    uint64_t last_id;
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
    struct notify *notify = CONTAINER_OF(call, struct notify, call);
    struct fs *fs = notify->fs;
    if (rc < 0 || !fs->serving)
        return;

    struct replay_state *replay = notify->awaited = memory_zeroed(sizeof *replay);
    replay->id = ++notify->last_id;
    replay->notification = client_notification(fs->client, &replay->partition_name);
    DL_APPEND(notify->replays, replay);
    notify->replay_count++;

    struct inotify_process_message message = {.id = replay->id,
                                              .call = call_for(replay->notification)};
    format_path(message.path, replay->partition_name, replay->notification->name);
    format_path(message.new_path, replay->partition_name, replay->notification->new_name);

    /* The socket is empty, so this fails only if the process has gone. on_answered() reports
     * that. */
    send(fs->options.inotify_process.socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void start_slow_timer(struct notify *notify)
{
    evtimer_add(notify->slow, &(struct timeval){.tv_usec = (suseconds_t)SLOW_REPLAY_MS * 1000});
}

static void on_slow(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct notify *notify = context;
    if (notify->replay_count == REPLAYS_MAX) {
        start_slow_timer(notify);
        return;
    }
    notify->awaited = NULL;
    client_set_notification_aside(notify->fs->client);
    await_notification(notify);
}

static void drop_replay(struct notify *notify, struct replay_state *replay)
{
    if (replay == notify->awaited) {
        notify->awaited = NULL;
        evtimer_del(notify->slow);
    }
    if (replay->sized_file)
        page_cache_end_replay(notify->fs, replay->sized_file);
    DL_DELETE(notify->replays, replay);
    notify->replay_count--;
    free(replay);
}

static void drop_replays(struct notify *notify)
{
    while (notify->replays)
        drop_replay(notify, notify->replays);
}

static void take_answer(struct notify *notify, struct inotify_process_answer answer)
{
    struct replay_state *replay;
    DL_SEARCH_SCALAR(notify->replays, replay, id, answer.id);
    assert(replay);
    if (answer.thread) {
        replay->thread = answer.thread;
        start_slow_timer(notify);
        return;
    }
    if (replay == notify->awaited)
        await_notification(notify);
    else
        client_end_notification(notify->fs->client, replay->partition_name);
    drop_replay(notify, replay);
}

/* Returns false if the process has gone. */
static bool take_answers(struct notify *notify)
{
    int socket = notify->fs->options.inotify_process.socket;
    struct inotify_process_answer answer;
    ssize_t size;
    while ((size = recv(socket, &answer, sizeof answer, MSG_DONTWAIT)) == sizeof answer)
        take_answer(notify, answer);
    if (size < 0 && errno == EAGAIN)
        return true;
    drop_replays(notify);
    return false;
}

static void on_answered(evutil_socket_t socket, short what, void *context)
{
    (void)socket, (void)what;
    struct notify *notify = context;
    if (!take_answers(notify)) {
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
    notify->slow = events_new(fs->options.events, -1, 0, on_slow, notify);
    event_add(notify->answered, NULL);
    await_notification(notify);
}

void notify_on_entry(struct fs *fs, struct inode inode)
{
    if (fs->notify && inode.kind == INODE_PARTITION)
        client_track_partition(fs->client, inode.partition);
}

static struct replay_state *find_replay(const struct notify *notify, pid_t thread)
{
    struct replay_state *replay;
    DL_SEARCH_SCALAR(notify->replays, replay, thread, thread);
    return replay;
}

/* A thread answers before its first request, and again before its id can be reused. So the socket
 * is read first whenever either answer could matter. */
struct replay_state *notify_replay_of(fuse_req_t fuse)
{
    struct notify *notify = ((const struct fs *)fuse_req_userdata(fuse))->notify;
    pid_t thread = fuse_req_ctx(fuse)->pid;
    if (!notify || !thread)
        return NULL;
    if (find_replay(notify, 0) || find_replay(notify, thread))
        take_answers(notify);
    return find_replay(notify, thread);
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
        drop_replays(fs->notify);
        event_free(fs->notify->slow);
        event_free(fs->notify->answered);
        fs->notify->answered = NULL;
    }
}

void notify_close(struct fs *fs)
{
    free(fs->notify);
}
