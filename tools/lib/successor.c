#include "tools/lib/successor.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "replication/base/text.h"
#include "tools/lib/cli.h"

/* In a successor's environment, this names the installed program. */
static const char variable[] = "ISRFS_SUCCESSOR";

static void find_program(char program[static PATH_MAX])
{
    const char *started = (const char *)getauxval(AT_EXECFN);
    char *directory = started[0] == '/' ? NULL : get_current_dir_name();
    snprintf(program, PATH_MAX, "%s%s%s", directory ? directory : "", directory ? "/" : "",
             started);
    free(directory);
}

bool successor_init(struct successor *successor, int count, char **arguments)
{
    const char *inherited = getenv(variable);
    if (inherited)
        snprintf(successor->program, sizeof successor->program, "%s", inherited);
    else
        find_program(successor->program);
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
    execv(successor->program, successor->arguments);
    execv("/proc/self/exe", successor->arguments);
    _exit(EXIT_FAILED);
}
