#include "fs/keeper/keeper_link.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/text.h"
#include "replication/net/events.h"

enum {
    /* Long enough for systemd to start the next keeper, in the unit where it belongs. */
    REPLACE_MS = 500,
    RETRY_MS = 10000,
};

/* `isrfs keep` returns once the keeper listens. This node's own program is run, since the installed
 * one may be another release or gone. */
static void start_keeper(const struct keeper_link *link)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    char *arguments[] = {"isrfs-keeper", "keep", (char *)link->node_directory, NULL};
    pid_t child;
    if (posix_spawn(&child, "/proc/self/exe", &actions, NULL, arguments, environ) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    posix_spawn_file_actions_destroy(&actions);
}

/* Connects, and hears what the keeper has. Returns -ENOENT if there is none. */
static int greet(struct keeper_link *link, struct keeper_message *message,
                 int fds[static KEEPER_FD_COUNT])
{
    int directory = open(link->node_directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -errno;
    int socket = keeper_protocol_connect(directory);
    close(directory);
    int rc = socket < 0 ? socket : keeper_protocol_receive(socket, message, fds);
    if (rc == 0)
        link->socket = socket;
    else
        keeper_protocol_close(&socket, 1);
    return rc == -ECONNREFUSED || rc == -EPIPE ? -ENOENT : rc;
}

int keeper_link_open(struct keeper_link *link, struct problem *problem)
{
    struct keeper_message message = {0};
    int rc = greet(link, &message, link->fds);
    link->resumable = rc == 0 && message.type == KEEPER_MOUNT;
    link->mount = message.mount;
    if (rc == 0 || rc == -ENOENT)
        return 0;
    problem_set(problem, rc, "cannot use the keeper of %s: %s",
                text_escape(link->node_directory).text,
                rc == -EAGAIN   ? "it does not answer"
                : rc == -EACCES ? "it is another user's"
                                : strerror(-rc));
    return problem_remedy(problem, "to end its mount, kill the process that " KEEPER_PID_FILE
                                   " names and remove " KEEPER_SOCKET);
}

int keeper_link_new_file(struct keeper_link *link, enum keeper_fd which, struct problem *problem)
{
    keeper_protocol_close(&link->fds[which], 1);
    link->fds[which] =
        memfd_create(which == KEEPER_INBOX ? "isrfs-inbox" : "isrfs-ledger", MFD_CLOEXEC);
    if (link->fds[which] >= 0)
        return 0;
    int error = errno;
    problem_set(problem, -error, "cannot make a memory file: %s", strerror(error));
    return problem_remedy(problem, "raise the limit on open files");
}

static int tell(const struct keeper_link *link, enum keeper_message_type type)
{
    struct keeper_message message = {.type = type, .hold_ms = link->hold_ms, .mount = link->mount};
    return keeper_protocol_send(link->socket, &message, link->fds,
                                type == KEEPER_MOUNT ? KEEPER_FD_COUNT : 0);
}

static void hang_up(struct keeper_link *link)
{
    if (link->lost)
        event_free(link->lost);
    link->lost = NULL;
    link->resumable = false;
    keeper_protocol_close(&link->socket, 1);
}

bool keeper_link_take(struct keeper_link *link)
{
    assert(link->resumable);
    link->resumable = false;
    struct keeper_message message;
    int fds[KEEPER_FD_COUNT];
    if (tell(link, KEEPER_TAKE) < 0 || keeper_protocol_receive(link->socket, &message, fds) < 0) {
        hang_up(link);
        return false;
    }
    link->fds[KEEPER_DEVICE] = fds[0];
    return true;
}

/* Keeping a keeper */

static void on_lost(evutil_socket_t socket, short what, void *context)
{
    (void)socket, (void)what;
    struct keeper_link *link = context;
    hang_up(link);
    events_add_after(link->retry, REPLACE_MS);
}

static void watch_socket(struct keeper_link *link)
{
    if (link->socket < 0) {
        events_add_after(link->retry, RETRY_MS);
    } else if (!link->lost) {
        link->lost = events_new(link->events, link->socket, EV_READ, on_lost, link);
        event_add(link->lost, NULL);
    }
}

static int find_empty_keeper(struct keeper_link *link)
{
    struct keeper_message message = {0};
    int fds[KEEPER_FD_COUNT] = {-1, -1, -1};
    int rc = greet(link, &message, fds);
    if (rc == -ENOENT) {
        start_keeper(link);
        rc = greet(link, &message, fds);
    }
    keeper_protocol_close(fds, KEEPER_FD_COUNT);
    return rc == 0 && message.type != KEEPER_EMPTY ? -EBUSY : rc;
}

static void hand_to_keeper(struct keeper_link *link)
{
    int rc = link->socket >= 0 ? tell(link, KEEPER_MOUNT) : -EPIPE;
    if (rc < 0) {
        hang_up(link);
        rc = find_empty_keeper(link);
        if (rc == 0)
            rc = tell(link, KEEPER_MOUNT);
    }
    if (rc < 0)
        hang_up(link);
    if (rc < 0 && !link->reported) {
        struct problem problem;
        problem_set(&problem, rc, "the mount has no keeper, so it would end if this node crashed");
        problem_remedy(&problem, "run 'isrfs keep %s' to see why",
                       text_escape(link->node_directory).text);
        link->report(link, &problem);
    }
    link->reported = rc < 0;
}

void keeper_link_give(struct keeper_link *link, int device)
{
    link->fds[KEEPER_DEVICE] = device;
    hand_to_keeper(link);
}

bool keeper_link_ensure(struct keeper_link *link)
{
    char byte;
    if (link->socket < 0 || recv(link->socket, &byte, 1, MSG_DONTWAIT | MSG_PEEK) >= 0 ||
        errno != EAGAIN) {
        hang_up(link);
        hand_to_keeper(link);
        watch_socket(link);
    }
    return link->socket >= 0;
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    keeper_link_ensure(context);
}

void keeper_link_watch(struct keeper_link *link, struct event_base *events)
{
    link->events = events;
    link->retry = events_new(events, -1, 0, on_retry, link);
    watch_socket(link);
}

void keeper_link_unwatch(struct keeper_link *link)
{
    if (link->lost)
        event_free(link->lost);
    if (link->retry)
        event_free(link->retry);
    link->lost = link->retry = NULL;
}

/* Ending */

void keeper_link_end(struct keeper_link *link)
{
    char byte;
    if (link->socket >= 0 && tell(link, KEEPER_END) == 0)
        TEMP_FAILURE_RETRY(recv(link->socket, &byte, 1, 0));
    hang_up(link);
}

void keeper_link_close(struct keeper_link *link)
{
    keeper_link_unwatch(link);
    keeper_protocol_close(link->fds, KEEPER_FD_COUNT);
    hang_up(link);
}
