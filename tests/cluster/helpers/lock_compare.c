/* lock_compare SEED STEPS ACCESS LOCAL_FILE FILE: several processes make random calls that do not
 * wait, each on both files, and the answers must be the same. Now and then one is killed and
 * another forked, which inherits descriptors that all share. ACCESS is "any", or "rw" to open no
 * descriptor for reading only. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROCESS_COUNT = 4, SLOT_COUNT = 4, INHERITED_COUNT = 2, BYTE_COUNT = 24 };
enum side { LOCAL, MOUNTED, SIDE_COUNT };
enum kind { KIND_FCNTL, KIND_FLOCK, KIND_OPEN, KIND_DUPLICATE };

struct step {
    enum kind kind;
    int slot;
    int command; /* Or flock()'s operation, or open()'s access mode. */
    bool in_thread;
    struct flock lock;

    int errors[SIDE_COUNT];
    struct flock answers[SIDE_COUNT];
};

struct process {
    pid_t pid;
    int socket;
};

static const char *paths[SIDE_COUNT];
static int slots[SIDE_COUNT][SLOT_COUNT];
static bool read_only_too;
static unsigned short random_state[3];

static int below(int limit)
{
    return (int)(nrand48(random_state) % limit);
}

static int replace(int *slot, int fd)
{
    if (*slot >= 0)
        close(*slot);
    return *slot = fd;
}

static int perform_on(struct step *step, enum side side)
{
    int *slot = &slots[side][step->slot];
    step->answers[side] = step->lock;
    switch (step->kind) {
    case KIND_FCNTL:
        return fcntl(*slot, step->command, &step->answers[side]);
    case KIND_FLOCK:
        return flock(*slot, step->command | LOCK_NB);
    case KIND_OPEN:
        return replace(slot, open(paths[side], step->command | O_APPEND | O_CLOEXEC));
    default:
        return replace(slot, fcntl(slots[side][0], F_DUPFD_CLOEXEC, 0));
    }
}

static void *perform(void *context)
{
    struct step *step = context;
    for (enum side side = LOCAL; side < SIDE_COUNT; side++)
        step->errors[side] = perform_on(step, side) < 0 ? errno : 0;
    return NULL;
}

static void serve(int socket)
{
    struct step step;
    while (read(socket, &step, sizeof step) == sizeof step) {
        pthread_t thread;
        if (step.in_thread && pthread_create(&thread, NULL, perform, &step) == 0)
            pthread_join(thread, NULL);
        else
            perform(&step);
        if (write(socket, &step, sizeof step) < 0)
            break;
    }
    _exit(0);
}

static struct process spawn(void)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        err(1, "socketpair");
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    close(sockets[pid ? 1 : 0]);
    if (pid == 0)
        serve(sockets[1]);
    return (struct process){pid, sockets[0]};
}

static void end(struct process process)
{
    kill(process.pid, SIGKILL);
    waitpid(process.pid, NULL, 0);
    close(process.socket);
}

static int random_access(void)
{
    return read_only_too && below(3) == 0 ? O_RDONLY : O_RDWR;
}

static struct step random_step(void)
{
    static const int commands[] = {F_SETLK, F_SETLK, F_SETLK, F_OFD_SETLK, F_GETLK, F_GETLK};
    static const short types[] = {F_RDLCK, F_WRLCK, F_UNLCK};
    static const int operations[] = {LOCK_SH, LOCK_EX, LOCK_UN};
    struct step step = {.slot = below(SLOT_COUNT)};
    step.in_thread = below(10) == 0;
    int dice = below(100);
    if (dice < 8) {
        step.kind = dice < 6 ? KIND_OPEN : KIND_DUPLICATE;
        step.command = random_access();
    } else if (dice < 12) {
        step.kind = KIND_FLOCK;
        step.command = operations[below(3)];
    } else {
        step.command = commands[below(6)];
        step.lock.l_type = types[below(step.command == F_GETLK ? 2 : 3)];
        step.lock.l_start = below(BYTE_COUNT);
        step.lock.l_len = below(9) - 2;
    }
    return step;
}

/* FUSE has no way to say that the holder is an open file description, whose pid is -1. */
static bool agree(const struct step *step)
{
    const struct flock *local = &step->answers[LOCAL];
    const struct flock *mounted = &step->answers[MOUNTED];
    return step->errors[LOCAL] == step->errors[MOUNTED] && local->l_type == mounted->l_type &&
           (local->l_type == F_UNLCK ||
            (local->l_start == mounted->l_start && local->l_len == mounted->l_len &&
             (local->l_pid == -1 || local->l_pid == mounted->l_pid)));
}

static void describe(const struct step *step)
{
    warnx("kind %d, command %d, type %d, start %ld, length %ld", step->kind, step->command,
          step->lock.l_type, step->lock.l_start, step->lock.l_len);
    for (enum side side = LOCAL; side < SIDE_COUNT; side++) {
        const struct flock *answer = &step->answers[side];
        warnx("%s: errno %d, type %d, start %ld, length %ld, pid %d", paths[side],
              step->errors[side], answer->l_type, answer->l_start, answer->l_len, answer->l_pid);
    }
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: lock_compare SEED STEPS ACCESS LOCAL_FILE FILE");
    random_state[1] = (unsigned short)strtol(argv[1], NULL, 10);
    long step_count = strtol(argv[2], NULL, 10);
    read_only_too = strcmp(argv[3], "any") == 0;
    paths[LOCAL] = argv[4];
    paths[MOUNTED] = argv[5];

    memset(slots, -1, sizeof slots);
    for (int slot = 0; slot < INHERITED_COUNT; slot++) {
        struct step step = {.kind = KIND_OPEN, .slot = slot};
        step.command = slot && read_only_too ? O_RDONLY : O_RDWR;
        perform(&step);
        if (step.errors[LOCAL] || step.errors[MOUNTED])
            errx(1, "cannot open both files");
    }
    struct process processes[PROCESS_COUNT];
    for (int i = 0; i < PROCESS_COUNT; i++)
        processes[i] = spawn();

    bool same = true;
    for (long i = 0; i < step_count && same; i++) {
        struct process *process = &processes[below(PROCESS_COUNT)];
        if (below(100) == 0) {
            end(*process);
            *process = spawn();
        }
        struct step step = random_step();
        same = write(process->socket, &step, sizeof step) == sizeof step &&
               read(process->socket, &step, sizeof step) == sizeof step && agree(&step);
        if (!same) {
            warnx("step %ld differs", i);
            describe(&step);
        }
    }
    for (int i = 0; i < PROCESS_COUNT; i++)
        end(processes[i]);
    return !same;
}
