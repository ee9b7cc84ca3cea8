#include "tools/lib/sink.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/text.h"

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

static bool output_is_closed(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && output.revents & (POLLERR | POLLHUP);
}

int sink_run(struct job job, struct slice records, struct problem *problem)
{
    job.input = make_input(records);
    int status = job.input < 0 ? job.input : job_run(&job);
    if (job.input >= 0)
        close(job.input);
    if (status == 0)
        return 0;

    struct escaped_text name = text_escape(job.command[0]);
    if (status < 0 && status != -ETIME)
        return problem_set(problem, status, "cannot run %s: %s", name.text, strerror(-status));
    if (output_is_closed())
        return problem_set(problem, -EPIPE, "%s failed, and nothing reads its output", name.text);

    if (status == -ETIME)
        problem_set(problem, status, "%s timed out after %g s", name.text,
                    (double)job.timeout_ms / 1000);
    else if (WIFSIGNALED(status))
        problem_set(problem, -EIO, "%s was killed by signal %d", name.text, WTERMSIG(status));
    else
        problem_set(problem, -EIO, "%s exited with status %d", name.text, WEXITSTATUS(status));
    return SINK_FAILED;
}
