#include "tools/lib/successor.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/mount_point.h"
#include "replication/base/memory.h"
#include "replication/base/text.h"
#include "tools/lib/cli.h"

/* In a successor's environment, this names the installed program. */
static const char variable[] = "ISRFS_SUCCESSOR";

static void find_program(struct successor *successor)
{
    const char *started =
        (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    bool relative = started[0] != '/' && successor->directory;
    snprintf(successor->program, sizeof successor->program, "%s%s%s",
             relative ? successor->directory : "", relative ? "/" : "", started);
}

bool successor_init(struct successor *successor, const char *point, int count, char **arguments)
{
    successor->directory = getcwd(NULL, 0);
    const char *inherited = getenv(variable);
    if (inherited)
        snprintf(successor->program, sizeof successor->program, "%s", inherited);
    else
        find_program(successor);
    if (successor->directory && mount_point_covers(point, successor->directory)) {
        free(successor->directory); /* Going back there would wait for the node itself. */
        successor->directory = NULL;
    }
    setenv(variable, successor->program, true);

    successor->arguments = (char **)memory_zeroed((size_t)(count + 2) * sizeof *arguments);
    successor->arguments[0] = successor->program;
    for (int i = 0; i < count; i++)
        successor->arguments[i + 1] = arguments[i];
    return inherited;
}

void successor_free(struct successor *successor)
{
    free((void *)successor->arguments);
    free(successor->directory);
}

/* Only running it shows that its libraries are there too. */
int successor_check(const struct successor *successor, struct problem *problem)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    char *arguments[] = {"isrfs", "--version", NULL};
    pid_t child;
    int error = posix_spawn(&child, successor->program, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    int status = 0;
    if (error == 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (error == 0 && status == 0)
        return 0;
    problem_set(problem, error ? -error : -ENOEXEC, "not restarting, because %s does not run: %s",
                text_escape(successor->program).text,
                error ? strerror(error) : "its --version fails");
    return problem_remedy(problem, "install the program again, then send SIGUSR2 again");
}

void successor_execute(const struct successor *successor)
{
    if (successor->directory)
        (void)!chdir(successor->directory);
    execv(successor->program, successor->arguments);
    execv("/proc/self/exe", successor->arguments);
    _exit(EXIT_FAILED);
}
