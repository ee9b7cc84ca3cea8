/* Runs many seeds on every core. Each core has a process, so a seed that asserts or hangs takes
 * only that with it. */
#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "tests/sim/seed.h"

/* Of processor time, so that a busy machine fails no seed. */
enum { RUNNERS_MAX = 64, SEED_SECONDS_MAX = 60 };

static const char usage[] = "usage: sim [--seeds N] [--first-seed K] [--trace] [--fail-fast]\n"
                            "  --seeds N       how many seeds to run (100; with --trace, 1)\n"
                            "  --first-seed K  the first of them (1)\n"
                            "  --trace         print everything that happens\n"
                            "  --fail-fast     start no seed after one has failed\n";

struct options {
    uint64_t seed_count, first_seed;
    bool trace, fail_fast;
};

/* In memory that all the processes share. */
struct board {
    _Atomic uint64_t taken, passed, step_count, simulated_ms;
    _Atomic uint64_t times[PATH_COUNT], seeds[PATH_COUNT];
    struct runner {
        pid_t pid;
        bool busy;
        uint64_t seed;
    } runners[RUNNERS_MAX];
};

static bool parse_number(const char *text, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && *end == '\0' && errno == 0 && *number <= INT64_MAX;
}

static bool parse_options(int argc, char **argv, struct options *options)
{
    static const struct option known[] = {
        {"seeds", required_argument, NULL, 'n'},
        {"first-seed", required_argument, NULL, 'k'},
        {"trace", no_argument, NULL, 't'},
        {"fail-fast", no_argument, NULL, 'f'},
        {0},
    };
    *options = (struct options){.first_seed = 1};
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        options->trace |= letter == 't';
        options->fail_fast |= letter == 'f';
        if (letter == '?' || (letter == 'k' && !parse_number(optarg, &options->first_seed)) ||
            (letter == 'n' &&
             (!parse_number(optarg, &options->seed_count) || !options->seed_count)))
            return false;
    }
    if (options->seed_count == 0)
        options->seed_count = options->trace ? 1 : 100;
    return optind == argc;
}

static void run_seeds(const struct options *options, struct board *board, struct runner *runner)
{
    for (uint64_t place; (place = board->taken++) < options->seed_count;) {
        runner->seed = options->first_seed + place;
        runner->busy = true;
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = SEED_SECONDS_MAX}, NULL);
        struct seed_result result;
        seed_run(runner->seed, options->trace, &result);
        runner->busy = false;

        board->passed++;
        board->step_count += result.step_count;
        board->simulated_ms += result.simulated_ms;
        for (enum path path = 0; path < PATH_COUNT; path++) {
            board->times[path] += result.reached[path];
            board->seeds[path] += result.reached[path] > 0;
        }
    }
}

static void start_runner(const struct options *options, struct board *board, struct runner *runner)
{
    fflush(stdout);
    runner->busy = false;
    pid_t pid = fork();
    if (pid < 0) {
        perror("sim: fork");
        exit(1);
    }
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_seeds(options, board, runner);
        exit(0);
    }
    runner->pid = pid;
}

static void report_failure(const struct runner *runner, int status, const char *program)
{
    if (!runner->busy) {
        printf("FAILED: a runner did not exit cleanly after its seeds\n");
        return;
    }
    const char *how = "failed";
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT)
        how = WTERMSIG(status) == SIGPROF ? "hung" : "crashed";
    printf("FAILED: seed %" PRIu64 " %s; replay it with: %s --first-seed %" PRIu64 " --trace\n",
           runner->seed, how, program, runner->seed);
}

/* Returns how many seeds failed. */
static uint64_t run_all(const struct options *options, struct board *board, const char *program)
{
    cpu_set_t cores;
    size_t count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
    count = options->trace ? 1 : MIN(count, RUNNERS_MAX);
    for (size_t i = 0; i < count; i++)
        start_runner(options, board, &board->runners[i]);

    uint64_t failed = 0;
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        struct runner *runner = board->runners;
        while (runner->pid != pid)
            runner++;
        if (status == 0)
            continue;
        failed++;
        report_failure(runner, status, program);
        if (options->fail_fast)
            board->taken = options->seed_count;
        if (runner->busy)
            start_runner(options, board, runner);
    }
    return failed;
}

static void print_paths(const struct board *board)
{
    printf("%10s %8s  %s\n", "times", "seeds", "path");
    for (enum path path = 0; path < PATH_COUNT; path++)
        printf("%10" PRIu64 " %8" PRIu64 "  %s%s\n", board->times[path], board->seeds[path],
               paths_text(path), board->seeds[path] ? "" : " (NOT REACHED)");

    struct rusage spent;
    getrusage(RUSAGE_CHILDREN, &spent);
    double seconds = (double)(spent.ru_utime.tv_sec + spent.ru_stime.tv_sec) +
                     (double)(spent.ru_utime.tv_usec + spent.ru_stime.tv_usec) / 1e6;
    printf("%" PRIu64 " steps and %" PRIu64 " simulated seconds in %.1f s of processor time\n",
           board->step_count, board->simulated_ms / 1000, seconds);
}

int main(int argc, char **argv)
{
    struct options options;
    if (!parse_options(argc, argv, &options)) {
        fputs(usage, stderr);
        return 2;
    }
    struct board *board =
        mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED) {
        perror("sim: mmap");
        return 1;
    }

    /* A failing seed replays, so it needs no core file. One seed's memory serves the next. And a
     * buffer that stdio allocated in the middle of a seed would look like a leak. */
    static char output_buffer[BUFSIZ];
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB);
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);

    uint64_t failed = run_all(&options, board, argv[0]);
    if (!options.trace && board->passed > 0)
        print_paths(board);
    printf("%" PRIu64 " passed, %" PRIu64 " failed\n", board->passed, failed);
    return failed > 0;
}
