/* isrfs elect: moves leadership, or revives a partition that has no leader. */
#include <getopt.h>
#include <stdio.h>

#include "replication/base/text.h"
#include "tools/lib/cli.h"
#include "tools/lib/number.h"
#include "tools/lib/target.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs elect MOUNTPOINT[/NAME] [--leader ID] [--unclean]\n"
    "\n"
    "Moves leadership to the first assigned replica, and returns when it has moved. NAME is a\n"
    "partition or a topic; without it, all are moved. A replica that may lack committed\n"
    "records is refused.\n"
    "\n"
    "  --leader ID  move it to this node instead\n"
    "  --unclean    revive a partition that has no leader from the best surviving log, even\n"
    "               if committed records are lost\n";

/* Returns whether the election succeeded. */
static bool print_result(const json_t *result)
{
    const char *name = json_string_value(json_object_get(result, "name"));
    struct problem problem;
    if (target_problem(result, &problem)) {
        fprintf(stderr, "isrfs: %s: %s%s%s\n", name, problem.cause, problem.remedy[0] ? "; " : "",
                problem.remedy);
        return false;
    }
    printf("%s: node %lld leads", name, json_integer_value(json_object_get(result, "leader")));
    const json_t *leo = json_object_get(result, "leo");
    if (leo)
        printf("; records from offset %lld on may be lost, and a replica that returns with any "
               "saves them in its NODEDIR/lost+found",
               json_integer_value(leo));
    putchar('\n');
    return true;
}

static int print_answer(const json_t *answer, size_t asked)
{
    const json_t *results = json_object_get(answer, "results");
    int status = EXIT_DONE;
    size_t i;
    json_t *result;
    json_array_foreach(results, i, result) {
        if (!print_result(result))
            status = EXIT_FAILED;
    }

    struct problem problem;
    if (status == EXIT_DONE && target_problem(answer, &problem))
        return cli_fail(&problem);
    if (json_array_size(results) < asked)
        fprintf(stderr, "isrfs: %zu more were not tried\n", asked - json_array_size(results));
    return status;
}

static int elect(const char *path, node_number leader, bool unclean)
{
    struct problem problem;
    struct target target;
    json_t *names;
    if (target_find(path, &target, &problem) < 0 || target_names(&target, &names, &problem) < 0)
        return cli_fail(&problem);

    size_t count = json_array_size(names);
    if (count == 0) {
        json_decref(names);
        return EXIT_DONE;
    }

    json_t *request = json_pack("{ss so si sb}", "command", "elect", "names", names, "leader",
                                (int)leader, "unclean", unclean);
    json_t *answer;
    if (target_request(&target, request, &answer, &problem) < 0)
        return cli_fail(&problem);
    int status = print_answer(answer, count);
    json_decref(answer);
    return status;
}

int elect_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"leader", required_argument, NULL, 'l'},
        {"unclean", no_argument, NULL, 'u'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    node_number leader = 0;
    bool unclean = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'l':
            if (!number_parse(optarg, 1, NODE_NUMBER_MAX, &leader))
                return cli_usage_error(argv[0], "--leader takes a node id from 1 to %d, not '%s'",
                                       NODE_NUMBER_MAX, text_escape(optarg).text);
            break;
        case 'u':
            unclean = true;
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "elect takes one MOUNTPOINT or MOUNTPOINT/NAME");
    return elect(argv[optind], leader, unclean);
}
