#include "replication/host/dir_lock.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "replication/base/disk.h"
#include "replication/net/events.h"

enum {
    BYTE_RUNNING = 0,
    BYTE_EXITING = 1,

    PROBE_INTERVAL_MS = 5,

    /* A holder that is seen asleep this often has no unmount to handle, and will stay. */
    IDLE_PROBES = 60,

    TIMEOUT_MS = 3000, /* For a holder that is starting, stopped, very busy or not in /proc. */
    EXIT_TIMEOUT_MS = 60000,
    DATA_TIMEOUT_MS = 500, /* A dying process lets go of its files one at a time. */
};

struct holder {
    pid_t pid; /* 0 if unknown. */
    bool exiting;
    bool asleep;
};

static struct flock byte_lock(off_t byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static bool find_lock(int fd, off_t byte, struct flock *lock)
{
    *lock = byte_lock(byte);
    return fcntl(fd, F_GETLK, lock) == 0 && lock->l_type != F_UNLCK;
}

/* A killed process cannot announce its exit, and a slow disk can hold it up for long. So a zombie,
 * or a process with a fatal signal pending, counts as exiting too. */
static void inspect_process(struct holder *holder)
{
    static const char state[] = "State:\t";
    static const char pending[] = "ShdPnd:\t";
    const uint64_t fatal = 1U << (SIGKILL - 1) | 1U << (SIGTERM - 1) | 1U << (SIGINT - 1);

    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", holder->pid);
    FILE *status = fopen(line, "re");
    if (!status)
        return;
    while (fgets(line, sizeof line, status)) {
        if (strncmp(line, state, strlen(state)) == 0) {
            holder->asleep = line[strlen(state)] == 'S';
            holder->exiting |= line[strlen(state)] == 'Z';
        } else if (strncmp(line, pending, strlen(pending)) == 0) {
            holder->exiting |= (strtoull(line + strlen(pending), NULL, 16) & fatal) != 0;
        }
    }
    fclose(status);
}

static struct holder probe(int directory)
{
    struct holder holder = {0};
    int fd = openat(directory, PID_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return holder;
    struct flock lock;
    holder.exiting = find_lock(fd, BYTE_EXITING, &lock);
    if (find_lock(fd, BYTE_RUNNING, &lock) && lock.l_pid > 0) {
        holder.pid = lock.l_pid;
        inspect_process(&holder);
    }
    close(fd);
    return holder;
}

static int refuse(const char *path, struct holder holder, struct problem *problem)
{
    char who[32] = "another process";
    if (holder.pid)
        snprintf(who, sizeof who, "process %d", holder.pid);
    if (holder.exiting) {
        problem_set(problem, -EBUSY, "%s is still in use by %s, which has been exiting for %d s",
                    path, who, EXIT_TIMEOUT_MS / 1000);
        return problem_remedy(problem, "check whether its disk has hung, then try again");
    }
    problem_set(problem, -EBUSY, "%s is already in use by %s", path, who);
    return problem_remedy(problem, "a node is mounted once: use that mount, or unmount it first");
}

static int try_lock(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : 0;
}

static int open_directory(const char *path, int *fd)
{
    *fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? -errno : 0;
}

static int explain(const char *action, const char *path, int error, struct problem *problem)
{
    problem_set(problem, error, "cannot %s %s: %s", action, path, strerror(-error));
    return problem_remedy(problem, "it must be a directory on a local disk with free space, where "
                                   "this user may write");
}

/* `umount` returns before the holder has heard of it, so one look is not enough to refuse. */
int dir_lock_acquire(struct dir_lock *dir_lock, const char *path, struct problem *problem)
{
    int rc = open_directory(path, &dir_lock->node_directory);
    if (rc < 0)
        return explain("open", path, rc, problem);

    uint64_t start_ms = events_now_ms();
    uint64_t deadline_ms = start_ms + TIMEOUT_MS;
    uint32_t idle_probes = 0;
    while ((rc = try_lock(dir_lock->node_directory)) == -EWOULDBLOCK) {
        struct holder holder = probe(dir_lock->node_directory);
        uint64_t now_ms = events_now_ms();
        if (holder.exiting)
            deadline_ms = MIN(now_ms + TIMEOUT_MS, start_ms + EXIT_TIMEOUT_MS);
        else if (holder.asleep)
            idle_probes++;
        if (now_ms >= deadline_ms || idle_probes == IDLE_PROBES)
            return refuse(path, holder, problem);
        usleep(PROBE_INTERVAL_MS * 1000);
    }
    return rc < 0 ? explain("lock", path, rc, problem) : 0;
}

static bool same_file(int one, int other)
{
    struct stat first;
    struct stat second;
    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

int dir_lock_acquire_data(struct dir_lock *dir_lock, const char *path, struct problem *problem)
{
    int rc = open_directory(path, &dir_lock->data_directory);
    if (rc == -ENOENT) {
        rc = disk_ensure_directory(disk_posix(), path);
        if (rc == 0)
            rc = open_directory(path, &dir_lock->data_directory);
    }
    if (rc < 0)
        return explain("use the data directory", path, rc, problem);
    if (same_file(dir_lock->data_directory, dir_lock->node_directory))
        return 0;

    uint64_t deadline_ms = events_now_ms() + DATA_TIMEOUT_MS;
    while ((rc = try_lock(dir_lock->data_directory)) == -EWOULDBLOCK) {
        if (events_now_ms() >= deadline_ms) {
            problem_set(problem, -EBUSY, "the data directory %s is in use by another node", path);
            return problem_remedy(problem, "give each node a data.dir of its own");
        }
        usleep(PROBE_INTERVAL_MS * 1000);
    }
    return rc < 0 ? explain("lock", path, rc, problem) : 0;
}

/* The old content is overwritten, not replaced, which needs no new block on a full disk. */
int dir_lock_publish(struct dir_lock *dir_lock, const char *path, struct problem *problem)
{
    char text[16];
    int size = snprintf(text, sizeof text, "%d\n", getpid());
    struct flock lock = byte_lock(BYTE_RUNNING);
    int fd = dir_lock->pid_file =
        openat(dir_lock->node_directory, PID_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0 || fcntl(fd, F_SETLK, &lock) < 0 || pwrite(fd, text, (size_t)size, 0) < 0 ||
        ftruncate(fd, size) < 0)
        return explain("write " PID_FILE " in", path, -errno, problem);
    return 0;
}

void dir_lock_announce_exit(struct dir_lock *dir_lock)
{
    struct flock lock = byte_lock(BYTE_EXITING);
    if (dir_lock->pid_file >= 0)
        fcntl(dir_lock->pid_file, F_SETLK, &lock);
}

void dir_lock_release(struct dir_lock *dir_lock)
{
    if (dir_lock->pid_file >= 0) {
        unlinkat(dir_lock->node_directory, PID_FILE, 0);
        close(dir_lock->pid_file);
    }
    if (dir_lock->data_directory >= 0)
        close(dir_lock->data_directory);
    if (dir_lock->node_directory >= 0)
        close(dir_lock->node_directory);
    *dir_lock = DIR_LOCK_NONE;
}
