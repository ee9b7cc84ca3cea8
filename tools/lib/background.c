#include "tools/lib/background.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/lib/cli.h"

static int await_child(pid_t child, int pipe)
{
    char ready;
    if (TEMP_FAILURE_RETRY(read(pipe, &ready, 1)) == 1)
        return EXIT_DONE;

    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFSIGNALED(status))
        fprintf(stderr, "isrfs: the node died while starting: %s; run it with -f to see its log\n",
                strsignal(WTERMSIG(status)));
    return EXIT_FAILED;
}

/* A pipe or lock that the shell had open must not live for as long as the node does. */
static void close_inherited(int kept)
{
    if (kept > STDERR_FILENO + 1)
        close_range(STDERR_FILENO + 1, (unsigned)kept - 1, 0);
    close_range((unsigned)kept + 1, ~0U, 0);
}

bool background_fork(struct background *background, int *status)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0) {
        fprintf(stderr, "isrfs: cannot start a process: %s\n", strerror(errno));
        *status = EXIT_FAILED;
        return false;
    }
    if (child == 0) {
        close(ends[0]);
        close_inherited(ends[1]);
        background->pipe = ends[1];
        return true;
    }
    close(ends[1]);
    *status = await_child(child, ends[0]);
    close(ends[0]);
    return false;
}

void background_occupy_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

void background_detach(void)
{
    setsid();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null >= 0) {
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            dup2(null, fd);
        close(null);
    }
}

void background_ready(struct background *background)
{
    /* Only now, so that Ctrl-C still ends a start that takes too long. */
    background_detach();

    /* If this fails the parent has gone, and nobody is left to tell. */
    (void)!write(background->pipe, "", 1);
    close(background->pipe);
    background->pipe = -1;
}
