/* Runs one workload, reads the log back, and prints the figures as a line of JSON.
 * It is linked with one client: as file_load, floor_load, nats_load or valkey_load. */
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/figures.h"
#include "tests/bench/workloads.h"

static const char usage[] =
    "usage: [-t SECONDS] [-w WRITERS | -e] [-l LINES] [-n LINES] [-b BYTES]\n"
    "       [-p PID -s SIGNAL] [-d] WORKLOAD PLACE...\n"
    "It writes at the first place, and reads at the last. With -d it reads nothing back.\n"
    "  line     -w writers, spread over the places, append lines for -t seconds or until SIGUSR1\n"
    "           with -e each place is a log with one writer; with -l a write has that many lines\n"
    "  echo     the same, opening and closing for each line\n"
    "  sync     the same, with a sync after each line\n"
    "  stall    sends signal number -s to -p, then appends a line each millisecond for -t seconds\n"
    "  bulk     -n lines in writes of -b bytes, timed until the close; then a timed first read\n"
    "  read     a timed read of the -n lines that bulk wrote\n"
    "  create   makes files of one line beside the log, for -t seconds\n"
    "  lock     takes and releases a lock on the log, for -t seconds\n"
    "  consume  writes -n lines, and has `isrfs consume` move a cursor after each\n"
    "  visible  the time from the start of an append until a waiting reader has the line\n"
    "  followers  the same with one reader, then until all of 100 have it, and the ratio";

static const struct {
    const char *name;
    void (*run)(struct job *job);
} workloads[] = {
    {"line", workload_line},           {"echo", workload_echo},       {"sync", workload_sync},
    {"stall", workload_stall},         {"bulk", workload_bulk},       {"visible", workload_visible},
    {"followers", workload_followers}, {"read", workload_read},       {"create", workload_create},
    {"lock", workload_lock},           {"consume", workload_consume},
};

static struct job job = {
    .writers = 1, .lines_at_once = 1, .seconds = 2, .lines = 1, .write_bytes = 128 * KIB};

static void on_interrupt(int number)
{
    (void)number;
    job.interrupted = true;
}

static double number_argument(double least, double most)
{
    char *end = NULL;
    double value = strtod(optarg, &end);
    if (*end != '\0' || !(value >= least && value <= most))
        errx(2, "'%s' is not a number from %g to %g", optarg, least, most);
    return value;
}

static void take_option(int option)
{
    switch (option) {
    case 't':
        job.seconds = number_argument(0.01, 3600);
        break;
    case 'w':
        job.writers = (size_t)number_argument(1, WRITERS_MAX);
        break;
    case 'e':
        job.separate_logs = true;
        break;
    case 'l':
        job.lines_at_once = (size_t)number_argument(1, 10000);
        break;
    case 'n':
        job.lines = (uint64_t)number_argument(1, 1e9);
        break;
    case 'b':
        job.write_bytes = (size_t)number_argument(1, MIB);
        break;
    case 'p':
        job.victim = (pid_t)number_argument(2, INT32_MAX);
        break;
    case 's':
        job.signal = (int)number_argument(1, SIGSYS);
        break;
    case 'd':
        job.discarded = true;
        break;
    default:
        errx(2, "%s", usage);
    }
}

static void run(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        if (strcmp(name, workloads[i].name) == 0) {
            workloads[i].run(&job);
            return;
        }
    }
    errx(2, "%s", usage);
}

int main(int argc, char **argv)
{
    for (int option; (option = getopt(argc, argv, "t:w:el:n:b:p:s:d")) != -1;)
        take_option(option);
    if (argc - optind < 2)
        errx(2, "%s", usage);
    job.places = argv + optind + 1;
    job.place_count = (size_t)(argc - optind - 1);
    if (job.separate_logs)
        job.writers = job.place_count;
    if (job.writers > WRITERS_MAX)
        errx(2, "-e takes at most %d places", WRITERS_MAX);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);

    run(argv[optind]);
    if (!job.discarded && !workload_check(&job))
        errx(1, "the log does not hold exactly the lines that were acknowledged");
    figures_print();
    return 0;
}
