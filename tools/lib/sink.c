#include "tools/lib/sink.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/text.h"

enum { EXIT_NOT_RUN = 127 };

int sink_print(struct slice records, struct problem *problem)
{
    if (fwrite(records.data, 1, records.size, stdout) == records.size && fflush(stdout) == 0)
        return 0;
    return problem_set(problem, -errno, "cannot write the output: %s", strerror(errno));
}

/* Returns a descriptor or a negative errno. Unlike a pipe, a file in memory asks nothing of a
 * command that reads little of it, or none. */
static int make_input(struct slice records)
{
    int fd = memfd_create("records", MFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (size_t done = 0; done < records.size;) {
        ssize_t size = pwrite(fd, records.data + done, records.size - done, (off_t)done);
        if (size < 0) {
            int rc = -errno;
            close(fd);
            return rc;
        }
        done += (size_t)size;
    }
    return fd;
}

static _Noreturn void exec_command(char **command, int input, uint64_t offset, pid_t parent)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, offset);
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent &&
        dup2(input, STDIN_FILENO) >= 0 && setenv("ISRFS_OFFSET", number, 1) == 0)
        execvp(command[0], command);
    fprintf(stderr, "isrfs: cannot run %s: %s\n", text_escape(command[0]).text, strerror(errno));
    _exit(EXIT_NOT_RUN);
}

/* Returns the command's status as waitpid() gives it, or a negative errno. */
static int run(char **command, int input, uint64_t offset)
{
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, there would be no status. */
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0)
        exec_command(command, input, offset, parent);

    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -errno;
    return status;
}

int sink_run(char **command, struct slice records, uint64_t offset, struct problem *problem)
{
    int input = make_input(records);
    int status = input < 0 ? input : run(command, input, offset);
    if (input >= 0)
        close(input);
    if (status == 0)
        return 0;

    struct escaped_text name = text_escape(command[0]);
    if (status < 0)
        return problem_set(problem, status, "cannot run %s: %s", name.text, strerror(-status));
    if (WIFSIGNALED(status))
        return problem_set(problem, -EIO, "%s was killed by signal %d", name.text,
                           WTERMSIG(status));
    return problem_set(problem, -EIO, "%s exited with status %d", name.text, WEXITSTATUS(status));
}
