/* isrfs reassign: moves partitions to other nodes while they are in use. */
#include <getopt.h>
#include <stdio.h>

#include "replication/base/text.h"
#include "tools/lib/cli.h"
#include "tools/lib/mover.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs reassign MOUNTPOINT/NAME --replicas ID,...\n"
    "\n"
    "Moves a partition, or every partition of a topic, while it is in use. The old replicas are\n"
    "dropped and deleted only when the new ones are in sync. It returns when that is done.\n"
    "\n"
    "A topic moves a few partitions at a time. If this is interrupted, the moves that have begun\n"
    "go on. Run it again to watch them and begin the rest, with other replicas to change them,\n"
    "or with the old ones to undo them.\n"
    "\n"
    "  --replicas ID,...  the nodes that are to hold it, 1 to 7 of them; the first leads\n"
    "\n"
    "From then on the cluster no longer adds or replaces its replicas by itself.\n";

static int reassign(const struct target *target, const struct placement *placement,
                    struct problem *problem)
{
    json_t *names;
    if (target_names(target, &names, problem) < 0)
        return problem->code;

    size_t count = json_array_size(names);
    struct planned_move *moves = memory_zeroed(count * sizeof *moves);
    for (size_t i = 0; i < count; i++)
        moves[i] = (struct planned_move){.name = json_string_value(json_array_get(names, i)),
                                         .placement = *placement};
    int rc = mover_run(target, moves, count, problem);
    free(moves);
    json_decref(names);
    return rc;
}

int reassign_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"replicas", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct placement placement = {0};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'r':
            if (cli_parse_replicas(argv[0], optarg, &placement) != EXIT_DONE)
                return EXIT_USAGE;
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1 || placement.count == 0)
        return cli_usage_error(argv[0], "reassign takes one MOUNTPOINT/NAME and --replicas");

    struct problem problem;
    struct target target;
    if (target_find(argv[optind], &target, &problem) < 0)
        return cli_fail(&problem);
    if (!target.name[0])
        return cli_usage_error(argv[0], "no name follows the mount point %s",
                               text_escape(argv[optind]).text);
    return reassign(&target, &placement, &problem) < 0 ? cli_fail(&problem) : EXIT_DONE;
}
