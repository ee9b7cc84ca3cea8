#include "fs/keeper/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/caller.h"
#include "fs/keeper/ended_ledger.h"
#include "fs/keeper/inbox.h"
#include "fs/keeper/protocol.h"
#include "fs/mount_point.h"
#include "replication/base/text.h"
#include "replication/net/events.h"

enum {
    REVIEW_INTERVAL_MS = 100,
    SLEEP_MS = 1000, /* While a node serves. */

    /* As in request.c: a caller that may not be dying is let go this long after a signal. */
    STUCK_MS = 2000,

    /* A node that dies sooner than this after taking the mount may be in a loop of crashes. */
    STEADY_MS = 1000,

    /* For a predecessor that is exiting. */
    LOCK_RETRIES = 200,
    LOCK_RETRY_MS = 5,
};

struct keeper {
    char node_directory[PATH_MAX];
    int directory, pid_file, listener;
    ino_t socket_inode;
    int node; /* Its socket, or -1. */
    bool node_killed; /* At the last review. */
    int stuck_node; /* The socket of one that was killed and cannot exit, or -1. */

    struct kept_mount mount;
    int fds[KEEPER_FD_COUNT]; /* All -1 until a node has mounted. */
    uint64_t hold_ms;

    /* The inbox is open just while the keeper reads the device. */
    struct inbox inbox;
    uint64_t deserted_ms; /* When the hold began. */
    uint64_t taken_ms; /* When a node last took the mount. */
    uint64_t taken_unique; /* The latest request that it was left. */

    bool ended;
    bool deserted; /* The mount has ended, and no node has its ledger. */
    struct problem *problem;
};

static bool has_mount(const struct keeper *keeper)
{
    return keeper->fds[KEEPER_DEVICE] >= 0;
}

static bool is_parking(const struct keeper *keeper)
{
    return keeper->inbox.file;
}

/* Starting */

static bool is_named(const struct keeper *keeper, const char *name, ino_t inode)
{
    struct stat status;
    return fstatat(keeper->directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_ino == inode;
}

/* A predecessor removes the file before it lets go of it. */
static int lock_pid_file(struct keeper *keeper)
{
    for (int retry = 0; retry < LOCK_RETRIES; retry++) {
        struct stat status;
        keeper->pid_file = openat(keeper->directory, KEEPER_PID_FILE,
                                  O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
        if (keeper->pid_file < 0 || fstat(keeper->pid_file, &status) < 0)
            return -errno;
        if (flock(keeper->pid_file, LOCK_EX | LOCK_NB) == 0 &&
            is_named(keeper, KEEPER_PID_FILE, status.st_ino))
            return 0;
        keeper_protocol_close(&keeper->pid_file, 1);
        usleep(LOCK_RETRY_MS * 1000);
    }
    return -EBUSY;
}

static int open_files(struct keeper *keeper, const char *node_directory)
{
    int rc = mount_point_resolve(node_directory, keeper->node_directory);
    if (rc < 0)
        return rc;
    keeper->directory = open(keeper->node_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    rc = keeper->directory < 0 ? -errno : lock_pid_file(keeper);
    if (rc < 0)
        return rc;
    keeper->listener = keeper_protocol_listen(keeper->directory);
    if (keeper->listener < 0)
        return keeper->listener;
    struct stat status;
    if (fstatat(keeper->directory, KEEPER_SOCKET, &status, 0) < 0)
        return -errno;
    keeper->socket_inode = status.st_ino;
    return 0;
}

/* The node's socket goes last: the node takes that to mean that all the rest has gone. */
static void free_keeper(struct keeper *keeper)
{
    if (keeper->socket_inode && is_named(keeper, KEEPER_SOCKET, keeper->socket_inode)) {
        unlinkat(keeper->directory, KEEPER_SOCKET, 0);
        unlinkat(keeper->directory, KEEPER_PID_FILE, 0);
    }
    inbox_close(&keeper->inbox);
    keeper_protocol_close(keeper->fds, KEEPER_FD_COUNT);
    int others[] = {keeper->listener, keeper->pid_file, keeper->directory, keeper->stuck_node,
                    keeper->node};
    keeper_protocol_close(others, COUNT_OF(others));
    free(keeper);
}

int keeper_open(const char *node_directory, struct keeper **out, struct problem *problem)
{
    struct keeper *keeper = memory_resize(NULL, sizeof *keeper);
    *keeper = (struct keeper){.directory = -1,
                              .pid_file = -1,
                              .listener = -1,
                              .node = -1,
                              .stuck_node = -1,
                              .fds = {-1, -1, -1}};
    int rc = open_files(keeper, node_directory);
    if (rc == 0) {
        *out = keeper;
        return 0;
    }
    free_keeper(keeper);
    if (rc == -EBUSY)
        return problem_set(problem, rc, "%s has a keeper already",
                           text_escape(node_directory).text);
    problem_set(problem, rc, "cannot start a keeper in %s: %s", text_escape(node_directory).text,
                strerror(-rc));
    return problem_remedy(problem, "name a node directory where this user may write");
}

/* The keeper has no use for the file's text, so a full disk does not stop it. */
void keeper_publish(struct keeper *keeper, pid_t pid)
{
    char text[16];
    int size = snprintf(text, sizeof text, "%d\n", pid);
    (void)!pwrite(keeper->pid_file, text, (size_t)size, 0);
    (void)!ftruncate(keeper->pid_file, size);
}

/* Ending */

/* `reason` is NULL if someone has asked for it. */
static void end_mount(struct keeper *keeper, const char *reason)
{
    keeper->ended = true;
    keeper->deserted = has_mount(keeper) && keeper->node < 0;
    if (!has_mount(keeper))
        return;
    if (mount_point_device(keeper->mount.point) == keeper->mount.device_number &&
        mount_point_detach(keeper->mount.point, keeper->node_directory, keeper->problem) < 0)
        return;
    if (reason) {
        problem_set(keeper->problem, -ENOTCONN, "the mount on %s has ended, because %s",
                    text_escape(keeper->mount.point).text, reason);
        problem_remedy(keeper->problem, "start the node, then restart the programs that used it");
    }
}

static void refuse_requests(struct keeper *keeper)
{
    for (struct inbox_entry *entry = NULL; (entry = inbox_next(&keeper->inbox, entry));) {
        if (inbox_needs_reply(entry))
            inbox_reply(keeper->fds[KEEPER_DEVICE], entry, -ENOTCONN);
        inbox_finish(&keeper->inbox, entry);
    }
}

/* The kernel fails the callers only when the last holder of the device closes it. While a stuck
 * node is one, the keeper must do that itself. */
static void outlast_stuck_node(struct keeper *keeper)
{
    int rc = 0;
    while (keeper->stuck_node >= 0 && is_parking(keeper) && (rc == 0 || rc == -EAGAIN)) {
        refuse_requests(keeper);
        struct pollfd sources[] = {{.fd = keeper->stuck_node, .events = POLLRDHUP},
                                   {.fd = keeper->fds[KEEPER_DEVICE], .events = POLLIN}};
        poll(sources, COUNT_OF(sources), -1);
        if (sources[0].revents)
            return;
        struct inbox_entry *entry;
        rc = inbox_receive(&keeper->inbox, keeper->fds[KEEPER_DEVICE], &entry);
    }
}

/* The callers are let go first, since the disk may be slow. A node that starts meanwhile waits for
 * its greeting, and so finds the whole copy. */
static void leave_ledger(struct keeper *keeper)
{
    keeper_protocol_close(&keeper->fds[KEEPER_DEVICE], 1);
    int rc = ended_ledger_write(keeper->node_directory, keeper->fds[KEEPER_LEDGER]);
    if (rc == 0)
        return;
    problem_set(keeper->problem, rc, "the mount on %s has ended, and its unsent lines are lost",
                text_escape(keeper->mount.point).text);
    problem_remedy(keeper->problem, "see why %s cannot be written (%s), and start the node",
                   text_escape(keeper->node_directory).text, strerror(-rc));
}

/* Without a node */

/* Whether the last node has left unanswered what it was given, apart from requests that may well
 * wait for ever. */
static bool made_no_progress(const struct keeper *keeper)
{
    for (const struct inbox_entry *entry = NULL; (entry = inbox_next(&keeper->inbox, entry));) {
        uint32_t opcode = entry->request.opcode;
        if (entry->request.unique <= keeper->taken_unique && inbox_needs_reply(entry) &&
            opcode != FUSE_READ && opcode != FUSE_SETLKW && opcode != FUSE_IOCTL)
            return true;
    }
    return false;
}

/* Opening checks every entry. Without them, the callers that they stand for would wait for ever. */
static bool reopen_inbox(struct keeper *keeper)
{
    inbox_close(&keeper->inbox);
    if (inbox_open(&keeper->inbox, keeper->fds[KEEPER_INBOX]) < 0)
        end_mount(keeper, "the record of its waiting requests is damaged");
    return !keeper->ended;
}

static void begin_parking(struct keeper *keeper)
{
    if (!reopen_inbox(keeper))
        return;
    uint64_t now_ms = events_now_ms();
    if (now_ms >= keeper->taken_ms + STEADY_MS || !made_no_progress(keeper))
        keeper->deserted_ms = now_ms;
}

static bool is_idle_flush(const struct keeper *keeper, const struct inbox_entry *entry)
{
    const struct fuse_flush_in *flush = (const void *)(&entry->request + 1);
    return entry->request.opcode == FUSE_FLUSH &&
           !inbox_writers_may_have(inbox_writers(&keeper->inbox), flush->fh, flush->lock_owner);
}

static void park_request(struct keeper *keeper)
{
    struct inbox_entry *entry;
    int rc = inbox_receive(&keeper->inbox, keeper->fds[KEEPER_DEVICE], &entry);
    if (rc < 0 && rc != -EAGAIN) {
        end_mount(keeper, rc == -ENODEV ? NULL : "its requests cannot be read");
    } else if (rc == 0 && entry->request.opcode == FUSE_INTERRUPT) {
        inbox_finish(&keeper->inbox, entry); /* A probe brings it back. */
    } else if (rc == 0 && is_idle_flush(keeper, entry)) {
        entry->state = INBOX_PASSED;
        inbox_reply(keeper->fds[KEEPER_DEVICE], entry, 0);
    }
    inbox_unmap_pages(&keeper->inbox);
}

/* A process that a signal has killed waits for the FLUSH of its descriptors, and the kernel sends
 * no INTERRUPT for that. */
static bool must_let_go(const struct keeper *keeper, const struct inbox_entry *entry,
                        uint64_t now_ms)
{
    enum inbox_probe probe = inbox_probe(keeper->fds[KEEPER_DEVICE], entry);
    bool interrupted = probe == INBOX_INTERRUPTED;
    if (probe == INBOX_OVER || (!interrupted && entry->request.opcode != FUSE_FLUSH))
        return false;
    enum caller_state state = caller_inspect((pid_t)entry->request.pid);
    return state == CALLER_LEAVING ||
           (interrupted && state != CALLER_WAITING && now_ms > keeper->deserted_ms + STUCK_MS);
}

/* The caller may live to see the error, and EINTR promises that nothing was done. The state is set
 * first, since a successor would not act on a request that is over and has no such mark. */
static void let_go(const struct keeper *keeper, struct inbox_entry *entry)
{
    bool untouched = entry->state == INBOX_PARKED || entry->request.opcode == FUSE_READ;
    entry->state = INBOX_LET_GO;
    inbox_reply(keeper->fds[KEEPER_DEVICE], entry, untouched ? -EINTR : -ETIMEDOUT);
}

static void review_callers(struct keeper *keeper, uint64_t now_ms)
{
    for (struct inbox_entry *entry = NULL; (entry = inbox_next(&keeper->inbox, entry));) {
        if (entry->state <= INBOX_BEGUN && inbox_needs_reply(entry) &&
            must_let_go(keeper, entry, now_ms))
            let_go(keeper, entry);
    }
    inbox_unmap_pages(&keeper->inbox);
}

static void review(struct keeper *keeper, uint64_t now_ms)
{
    if (keeper->node < 0 && !is_named(keeper, KEEPER_SOCKET, keeper->socket_inode))
        end_mount(keeper, "its node directory was removed or replaced");
    else if (is_parking(keeper) && now_ms >= keeper->deserted_ms + keeper->hold_ms)
        end_mount(keeper, "no node has served it for mount.hold.ms");
    else if (is_parking(keeper) && reopen_inbox(keeper))
        review_callers(keeper, now_ms);
}

/* With a node */

static void greet_node(struct keeper *keeper)
{
    keeper_protocol_close(&keeper->stuck_node, 1);
    keeper->node_killed = false;
    keeper->node = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC);
    struct keeper_message message = {.type = has_mount(keeper) ? KEEPER_MOUNT : KEEPER_EMPTY,
                                     .mount = keeper->mount};
    if (keeper->node >= 0)
        keeper_protocol_send(keeper->node, &message, keeper->fds,
                             has_mount(keeper) ? KEEPER_DEVICE : 0);
}

static void lose_node(struct keeper *keeper)
{
    keeper_protocol_close(&keeper->node, 1);
    if (!has_mount(keeper))
        keeper->ended = true;
    else if (!is_parking(keeper))
        begin_parking(keeper);
}

/* A killed process keeps its socket while any of its threads waits for a hung disk. By the second
 * review it can no longer be running, so the inbox is free. */
static void review_node(struct keeper *keeper)
{
    struct ucred node;
    socklen_t size = sizeof node;
    bool was_killed = keeper->node_killed;
    keeper->node_killed = getsockopt(keeper->node, SOL_SOCKET, SO_PEERCRED, &node, &size) == 0 &&
                          caller_killed(node.pid);
    if (was_killed && keeper->node_killed) {
        keeper->stuck_node = keeper->node;
        keeper->node = -1;
        lose_node(keeper);
    }
}

static void hand_over(struct keeper *keeper, const struct keeper_message *take)
{
    if (!reopen_inbox(keeper))
        return;
    for (const struct inbox_entry *entry = NULL; (entry = inbox_next(&keeper->inbox, entry));)
        keeper->taken_unique = MAX(keeper->taken_unique, entry->request.unique);
    keeper->taken_ms = events_now_ms();
    keeper->hold_ms = take->hold_ms;
    inbox_close(&keeper->inbox);
    keeper_protocol_send(keeper->node, take, &keeper->fds[KEEPER_DEVICE], 1);
}

static void hear_node(struct keeper *keeper)
{
    struct keeper_message message;
    int fds[KEEPER_FD_COUNT];
    if (keeper_protocol_receive(keeper->node, &message, fds) < 0) {
        lose_node(keeper);
    } else if (message.type == KEEPER_MOUNT && !has_mount(keeper) && fds[KEEPER_DEVICE] >= 0) {
        keeper->mount = message.mount;
        keeper->hold_ms = message.hold_ms;
        memcpy(keeper->fds, fds, sizeof fds);
        return;
    } else if (message.type == KEEPER_TAKE && is_parking(keeper)) {
        hand_over(keeper, &message);
    } else {
        end_mount(keeper, message.type == KEEPER_END ? NULL : "its node was not understood");
    }
    keeper_protocol_close(fds, KEEPER_FD_COUNT);
}

/* The loop */

static int watch_signals(void)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    return signalfd(-1, &ending, SFD_CLOEXEC);
}

/* A node that serves has the device too, and will find another keeper. */
static void on_signal(struct keeper *keeper)
{
    if (is_parking(keeper))
        end_mount(keeper, NULL);
    keeper->ended = true;
}

/* It does not poll the device while a node serves, or each request would wake it. */
int keeper_run(struct keeper *keeper, struct problem *problem)
{
    *problem = (struct problem){0};
    keeper->problem = problem;
    int signals = watch_signals();
    for (uint64_t review_ms = 0; !keeper->ended;) {
        bool asleep = keeper->node >= 0 && !is_parking(keeper);
        struct pollfd sources[] = {
            {.fd = keeper->node >= 0 ? keeper->node : keeper->listener, .events = POLLIN},
            {.fd = signals, .events = POLLIN},
            {.fd = is_parking(keeper) ? keeper->fds[KEEPER_DEVICE] : -1, .events = POLLIN},
        };
        poll(sources, COUNT_OF(sources), asleep ? SLEEP_MS : REVIEW_INTERVAL_MS);
        if (sources[0].revents)
            (keeper->node >= 0 ? hear_node : greet_node)(keeper);
        else if (sources[1].revents)
            on_signal(keeper);
        else if (sources[2].revents)
            park_request(keeper);

        if (!keeper->ended && events_now_ms() >= review_ms) {
            if (keeper->node >= 0)
                review_node(keeper);
            review(keeper, events_now_ms());
            review_ms = events_now_ms() + REVIEW_INTERVAL_MS;
        }
    }
    outlast_stuck_node(keeper);
    if (keeper->deserted && is_named(keeper, KEEPER_SOCKET, keeper->socket_inode))
        leave_ledger(keeper);
    keeper_protocol_close(&signals, 1);
    free_keeper(keeper);
    return problem->code;
}
