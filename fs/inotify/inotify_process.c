/* umount fails while a call is being made through the mount. So this process works through a
 * detached clone of the mount, and closes that when the last attached one has gone. Only root may
 * clone. For other users it opens the mount itself, and only for the length of each call. */
#include "fs/inotify/inotify_process.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/mount_point.h"
#include "replication/base/memory.h"

struct target {
    const char *point;
    dev_t device;
    uint64_t mount_id;
    int clone; /* Or -1. */
};

/* What one thread is to do. It has a descriptor of its own for the clone. */
struct job {
    int socket;
    struct target target;
    struct inotify_process_message message;
};

#define MOUNT_TABLE "/proc/self/mountinfo"

/* From Linux 6.8. A statmount() without a mask costs next to nothing, and holds no mount busy. */
#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif
#ifndef SYS_statmount
#define SYS_statmount (SYS_open_tree + 29)
#endif

/* 0 if the kernel has no ids that are never reused. */
static uint64_t mount_id_of(const char *point)
{
    struct statx status;
    int rc = statx(AT_FDCWD, point, AT_STATX_DONT_SYNC, STATX_MNT_ID_UNIQUE, &status);
    return rc == 0 && (status.stx_mask & STATX_MNT_ID_UNIQUE) ? status.stx_mnt_id : 0;
}

/* This spares a reading of the whole table whenever anything on the host is mounted. */
static bool is_attached(uint64_t mount_id)
{
    struct {
        uint32_t size, spare;
        uint64_t mount_id, mask;
    } request = {.size = sizeof request, .mount_id = mount_id};
    uint64_t answer[128];
    return mount_id && syscall(SYS_statmount, &request, answer, sizeof answer, 0) == 0;
}

/* Whether a line of the table has the device as its third field. It is opened anew, since after a
 * rewind() stdio would serve a short table from its buffer. */
static bool is_mounted(dev_t device)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, "%u:%u", major(device), minor(device));
    FILE *table = fopen(MOUNT_TABLE, "re");
    if (!table)
        return false;
    bool found = false;
    for (char field[sizeof wanted]; !found && fscanf(table, "%*s %*s %31s %*[^\n]", field) == 1;)
        found = strcmp(field, wanted) == 0;
    fclose(table);
    return found;
}

/* Device numbers are reused, perhaps by a node that has been mounted in place of ours. */
static bool is_recognised(int root)
{
    struct statfs status;
    return fstatfs(root, &status) == 0 && status.f_blocks == INOTIFY_PROCESS_STATFS_BLOCKS &&
           status.f_bsize == 0;
}

/* Only its owner may set a file's time. Anyone who may write it raises IN_MODIFY by truncating. */
static void touch(int root, const char *path)
{
    static const struct timespec mtime_alone[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}};
    if (utimensat(root, path, mtime_alone, AT_SYMLINK_NOFOLLOW) == 0 || errno != EPERM)
        return;
    char whole[32 + INOTIFY_PROCESS_PATH_BYTES];
    snprintf(whole, sizeof whole, "/proc/self/fd/%d/%s", root, path);
    if (is_recognised(root))
        (void)!truncate(whole, 0);
}

/* A call that this user may not make fails, and so raises no event. */
static void make_call(int root, const struct inotify_process_message *message)
{
    const char *path = message->path;
    if (message->call != INOTIFY_PROCESS_TOUCH && !is_recognised(root))
        return;
    switch (message->call) {
    case INOTIFY_PROCESS_TOUCH:
        touch(root, path);
        break;
    case INOTIFY_PROCESS_MKNOD:
        mknodat(root, path, S_IFREG, 0);
        break;
    case INOTIFY_PROCESS_MKDIR:
        mkdirat(root, path, 0);
        break;
    case INOTIFY_PROCESS_RENAME:
        (void)renameat(root, path, root, message->new_path);
        break;
    case INOTIFY_PROCESS_UNLINK:
        unlinkat(root, path, 0);
        break;
    case INOTIFY_PROCESS_RMDIR:
        unlinkat(root, path, AT_REMOVEDIR);
        break;
    }
}

static void call_through(const struct target *target, const struct inotify_process_message *message)
{
    if (target->clone >= 0) {
        make_call(target->clone, message);
        return;
    }
    /* Something else may be there by now, on which the call would have an effect. */
    int root = open(target->point, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", root);
    if (mount_point_device(link) == target->device)
        make_call(root, message);
    close(root);
}

static void answer(const struct job *job, pid_t thread)
{
    struct inotify_process_answer answer;
    memset(&answer, 0, sizeof answer);
    answer.id = job->message.id;
    answer.thread = thread;
    send(job->socket, &answer, sizeof answer, MSG_NOSIGNAL);
}

static void *do_job(void *context)
{
    struct job *job = context;
    answer(job, gettid());
    call_through(&job->target, &job->message);
    if (job->target.clone >= 0)
        close(job->target.clone);
    answer(job, 0);
    free(job);
    return NULL;
}

/* Returns false if the node has gone. */
static bool take_message(int socket, const struct target *target)
{
    struct inotify_process_message message;
    if (recv(socket, &message, sizeof message, 0) != sizeof message)
        return false;
    struct job *job = memory_resize(NULL, sizeof *job);
    *job = (struct job){socket, *target, message};
    if (target->clone >= 0)
        job->target.clone = fcntl(target->clone, F_DUPFD_CLOEXEC, 0);

    pthread_t thread;
    if (pthread_create(&thread, NULL, do_job, job) == 0)
        pthread_detach(thread);
    else
        do_job(job);
    return true;
}

static void serve(int socket, struct target target)
{
    int table = target.clone >= 0 ? open(MOUNT_TABLE, O_RDONLY | O_CLOEXEC) : -1;
    struct pollfd sources[] = {
        {.fd = socket, .events = POLLIN},
        {.fd = table, .events = POLLPRI, .revents = POLLPRI},
    };
    struct pollfd *messages = &sources[0];
    struct pollfd *mounts = &sources[1];
    do {
        if (mounts->revents && target.clone >= 0 &&
            (table < 0 || !(is_attached(target.mount_id) || is_mounted(target.device)))) {
            close(target.clone);
            target.clone = mounts->fd = -1;
        }
        if (messages->revents && !take_message(socket, &target))
            break;
    } while (TEMP_FAILURE_RETRY(poll(sources, COUNT_OF(sources), -1)) > 0);
    if (table >= 0)
        close(table);
}

static void close_all_but(int kept)
{
    for (int fd = 0; fd < kept; fd++)
        close(fd);
    close_range((unsigned)kept + 1, ~0U, 0);
}

/* Otherwise ps and pidof would take this process for the node. */
static void set_name(const char *name)
{
    prctl(PR_SET_NAME, name);
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    char arguments[4 * KIB];
    ssize_t size = read(fd, arguments, sizeof arguments);
    close(fd);
    if (size > 0) {
        memset(program_invocation_name, 0, (size_t)size);
        snprintf(program_invocation_name, (size_t)size, "%s", name);
    }
}

/* Signals stay blocked: they are meant for the node, and this process ends with it. */
static _Noreturn void run(int socket, const char *point)
{
    close_all_but(socket);
    setsid();
    set_name(INOTIFY_PROCESS_NAME);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* The keeper answers the calls only of one that is dying. */

    /* One byte each way: see inotify_process_attach(). */
    char byte;
    if (chdir("/") < 0 || recv(socket, &byte, 1, 0) != 1)
        _exit(0);
    struct target target = {
        .point = point,
        .device = mount_point_device(point),
        .mount_id = mount_id_of(point),
        .clone = open_tree(AT_FDCWD, point, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC),
    };
    if (send(socket, &byte, 1, MSG_NOSIGNAL) == 1)
        serve(socket, target);
    _exit(0);
}

static int explain(int error, struct problem *problem)
{
    problem_set(problem, error, "cannot start the process that raises inotify events: %s",
                strerror(-error));
    return problem_remedy(problem, "raise the limits on open files and processes");
}

int inotify_process_start(const char *point, struct inotify_process *process,
                          struct problem *problem)
{
    /* That of the program that this process ran before. */
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return explain(-errno, problem);

    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    pid_t pid = fork();
    if (pid == 0)
        run(ends[1], point);
    int rc = pid < 0 ? -errno : 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);

    close(ends[1]);
    if (rc < 0) {
        close(ends[0]);
        return explain(rc, problem);
    }
    *process = (struct inotify_process){pid, ends[0]};
    return 0;
}

int inotify_process_attach(const struct inotify_process *process, struct problem *problem)
{
    char byte = 0;
    ssize_t size = TEMP_FAILURE_RETRY(send(process->socket, &byte, 1, MSG_NOSIGNAL));
    if (size == 1)
        size = TEMP_FAILURE_RETRY(recv(process->socket, &byte, 1, 0));
    return size == 1 ? 0 : explain(size < 0 ? -errno : -EPIPE, problem);
}

void inotify_process_kill(const struct inotify_process *process)
{
    kill(process->pid, SIGKILL);
}

void inotify_process_stop(struct inotify_process *process)
{
    if (!process->pid)
        return;
    close(process->socket);
    inotify_process_kill(process);
    TEMP_FAILURE_RETRY(waitpid(process->pid, NULL, 0));
    *process = (struct inotify_process){0};
}
