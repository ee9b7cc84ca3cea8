/* isrfs keep: starts a node's keeper, in the background. */
#include <fcntl.h>
#include <getopt.h>
#include <string.h>
#include <sys/prctl.h>
#include <syslog.h>
#include <unistd.h>

#include "fs/keeper/keeper.h"
#include "tools/lib/background.h"
#include "tools/lib/cli.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs keep NODEDIR\n"
    "\n"
    "Starts the keeper, a small process that holds the node's mount while the node restarts.\n"
    "'isrfs mount' starts one if there is none, so only a service manager needs this, to\n"
    "keep the two apart. The keeper exits when the mount ends.\n";

/* The fork also leaves behind the pages that loading the libraries has touched, which would be most
 * of the keeper's memory. */
static int keep(const char *node_directory)
{
    close_range(STDERR_FILENO + 1, ~0U, 0);
    struct keeper *keeper;
    struct problem problem;
    if (keeper_open(node_directory, &keeper, &problem) < 0)
        return cli_fail(&problem);

    prctl(PR_SET_NAME, "isrfs-keeper");
    pid_t child = chdir("/") < 0 ? -1 : fork();
    if (child < 0) {
        problem_set(&problem, -errno, "cannot start a process: %s", strerror(errno));
        _exit(cli_fail(&problem));
    }
    if (child > 0) {
        keeper_publish(keeper, child);
        _exit(EXIT_DONE); /* The keeper's files are the child's now. */
    }

    background_detach();
    if (keeper_run(keeper, &problem) < 0) {
        /* Only now: whoever reads the log may have been waiting for the mount. */
        openlog("isrfs-keeper", LOG_PID, LOG_DAEMON);
        syslog(LOG_ERR, "%s; %s", problem.cause, problem.remedy);
    }
    return EXIT_DONE;
}

int keep_main(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", options, NULL);
    if (option != -1)
        return cli_other_option(option, argv, help);
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "keep takes a node directory");
    background_occupy_standard_descriptors();
    return keep(argv[optind]);
}
