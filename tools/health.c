/* isrfs health: whether the cluster is well, and if not, why and what to do. */
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/virtual/overview.h"
#include "replication/base/text.h"
#include "replication/net/events.h"
#include "tools/lib/background_call.h"
#include "tools/lib/cli.h"
#include "tools/lib/duration.h"
#include "tools/lib/target.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs health MOUNTPOINT [--wait DURATION] [--json]\n"
    "\n"
    "Exits 0 if the whole cluster is healthy. If not, it prints each cause with its remedy, and\n"
    "exits 1. Among the causes are a node that is down or cannot be reached, a partition without "
    "a\n"
    "leader or with replicas out of sync, damage that is not mended, a disk at 90%, a wrong "
    "clock,\n"
    "an unfinished move or restore, and a certificate in its last 30 days.\n"
    "\n"
    "  --wait DURATION  give it this long to become healthy, such as 30s or 5min\n"
    "  --json           print one object, with the causes in an array\n";

enum {
    RETRY_MS = 100,

    /* A node that runs answers within a second. The rest is for a host that is overloaded. */
    ANSWER_TIMEOUT_MS = 5000,
};

struct health_check {
    const char *path;
    bool found;
    struct target target;
    json_t *overview; /* NULL on a problem. */
    struct problem problem;
};

static void read_overview(void *context)
{
    struct health_check *check = context;
    json_decref(check->overview);
    check->overview = NULL;
    if (!check->found)
        check->found = target_find_mount(check->path, &check->target, &check->problem) == 0;
    if (check->found)
        target_read(&check->target, OVERVIEW_NAME, &check->overview, &check->problem);
}

static bool is_healthy(const json_t *overview)
{
    return overview && json_array_size(json_object_get(overview, "causes")) == 0;
}

static void print_causes(const json_t *causes)
{
    size_t i;
    json_t *cause;
    json_array_foreach(causes, i, cause) {
        printf("- %s\n  remedy: %s\n", json_string_value(json_object_get(cause, "cause")),
               json_string_value(json_object_get(cause, "remedy")));
    }
}

static int conclude(json_t *causes, bool as_json)
{
    bool healthy = json_array_size(causes) == 0;
    if (as_json) {
        json_t *result = json_pack("{sb sO}", "healthy", healthy, "causes", causes);
        json_dumpf(result, stdout, JSON_INDENT(2));
        json_decref(result);
        putchar('\n');
    } else {
        puts(healthy ? "healthy" : "not healthy");
        print_causes(causes);
    }
    return healthy ? EXIT_DONE : EXIT_FAILED;
}

/* A node that gives no answer is a cause like any other. */
static int conclude_unanswered(const struct problem *problem, bool as_json)
{
    json_t *causes =
        json_pack("[{ss ss ss s[] si s[]}]", "kind", "no-answer", "cause", problem->cause, "remedy",
                  problem->remedy, "nodes", "partition_count", 0, "partitions");
    int status = causes ? conclude(causes, as_json) : cli_fail(problem);
    json_decref(causes);
    return status;
}

static int conclude_frozen(const char *path, bool as_json)
{
    struct problem problem;
    problem_set(&problem, -ETIMEDOUT, "the node at %s does not answer", text_escape(path).text);
    problem_remedy(&problem, "see whether its process is stopped, or waits for a disk");
    return conclude_unanswered(&problem, as_json);
}

static int await_health(const char *path, uint64_t wait_ms, bool as_json)
{
    struct health_check check = {.path = path};
    struct background_call call = {.run = read_overview, .context = &check};
    uint64_t deadline_ms = events_now_ms() + wait_ms;
    for (;;) {
        uint64_t left_ms = deadline_ms - MIN(events_now_ms(), deadline_ms);
        background_call_start(&call);
        if (!background_call_wait(&call, MAX(left_ms, ANSWER_TIMEOUT_MS)))
            return background_call_leave(&call, conclude_frozen(path, as_json));
        if (!check.found)
            return cli_fail(&check.problem);
        if (is_healthy(check.overview) || left_ms == 0)
            break;
        usleep((useconds_t)MIN(left_ms, RETRY_MS) * 1000);
    }

    int status = check.overview ? conclude(json_object_get(check.overview, "causes"), as_json)
                                : conclude_unanswered(&check.problem, as_json);
    json_decref(check.overview);
    return status;
}

int health_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"wait", required_argument, NULL, 'w'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t wait_ms = 0;
    bool as_json = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'w':
            if (!duration_parse(optarg, &wait_ms))
                return cli_usage_error(argv[0], "--wait takes " DURATION_EXPECTED ", not '%s'%s",
                                       text_escape(optarg).text, duration_advice(optarg));
            break;
        case 'j':
            as_json = true;
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "health takes one MOUNTPOINT");
    return await_health(argv[optind], wait_ms, as_json);
}
