/* isrfs rebalance: evens out replicas and leaders. */
#include <getopt.h>
#include <stdio.h>

#include "fs/virtual/control_protocol.h"
#include "tools/lib/cli.h"
#include "tools/lib/mover.h"
#include "tools/lib/plan.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs rebalance MOUNTPOINT [--dry-run]\n"
    "\n"
    "Evens out the number of replicas, and then of leaders, over the nodes that are up and have\n"
    "room. It copies as few replicas as it can, a few at a time, while they are in use. A\n"
    "partition that is being moved, is not wholly in sync, or is on any other node, stays where\n"
    "it is.\n"
    "\n"
    "If this is interrupted, the moves that have begun go on. Run it again for the rest.\n"
    "\n"
    "  --dry-run  print the changes and make none\n";

struct rebalance {
    struct target target;
    const json_t *partitions; /* The layout's. */
    struct plan_entry *entries; /* One for each. */
    size_t count;
    struct node_numbers numbers;
};

static const json_t *field(const struct rebalance *rebalance, size_t index, const char *key)
{
    return json_object_get(json_array_get(rebalance->partitions, index), key);
}

static const char *name_of(const struct rebalance *rebalance, size_t index)
{
    return json_string_value(field(rebalance, index, "name"));
}

static node_number number_of(const json_t *id)
{
    return (node_number)MIN(MAX(json_integer_value(id), 0), NODE_NUMBER_MAX);
}

static struct placement placement_of(struct node_numbers *numbers, const json_t *nodes)
{
    struct placement placement = {.count = (uint32_t)MIN(json_array_size(nodes), REPLICAS_MAX)};
    for (uint32_t i = 0; i < placement.count; i++)
        placement.nodes[i] = node_numbers_put(numbers, number_of(json_array_get(nodes, i)));
    return placement;
}

static nodeset nodeset_in(struct node_numbers *numbers, const json_t *nodes)
{
    nodeset set = 0;
    size_t i;
    json_t *id;
    json_array_foreach(nodes, i, id)
        set |= nodeset_of(node_numbers_put(numbers, number_of(id)));
    return set;
}

/* The cluster would refuse a target that names a leaving node, and a lead for one that is full. */
static void make_plan(struct rebalance *rebalance, const json_t *layout)
{
    nodeset hosts = nodeset_in(&rebalance->numbers, json_object_get(layout, "hosts"));
    rebalance->partitions = json_object_get(layout, "partitions");
    rebalance->count = json_array_size(rebalance->partitions);
    rebalance->entries = memory_zeroed(rebalance->count * sizeof *rebalance->entries);
    for (size_t i = 0; i < rebalance->count; i++) {
        const json_t *replicas = field(rebalance, i, "ar");
        const json_t *target = field(rebalance, i, "target");
        bool moving = json_array_size(target) > 0;
        bool whole = nodeset_in(&rebalance->numbers, replicas) ==
                     (nodeset_in(&rebalance->numbers, field(rebalance, i, "isr")) & hosts);
        rebalance->entries[i] = (struct plan_entry){
            placement_of(&rebalance->numbers, moving ? target : replicas), moving || !whole};
    }
    plan_balance(rebalance->entries, rebalance->count, hosts);

    /* From here on the placements hold numbers, as the cluster is asked in those. */
    for (size_t i = 0; i < rebalance->count; i++) {
        struct placement *placement = &rebalance->entries[i].placement;
        for (uint32_t j = 0; j < placement->count; j++)
            placement->nodes[j] = node_numbers_get(&rebalance->numbers, placement->nodes[j]);
    }
}

static bool to_move(const struct rebalance *rebalance, size_t index)
{
    const struct plan_entry *entry = &rebalance->entries[index];
    json_t *planned = target_placement(&entry->placement);
    bool differs = !json_equal(planned, field(rebalance, index, "ar"));
    json_decref(planned);
    return differs && !entry->fixed;
}

/* A move puts its first replica in the lead by itself. */
static bool to_elect(const struct rebalance *rebalance, size_t index)
{
    const struct plan_entry *entry = &rebalance->entries[index];
    return !entry->fixed && !to_move(rebalance, index) &&
           number_of(field(rebalance, index, "leader")) != entry->placement.nodes[0];
}

static void print_move(const struct rebalance *rebalance, size_t index)
{
    json_t *planned = target_placement(&rebalance->entries[index].placement);
    struct buffer text = {0};
    buffer_format(&text, "%s: from ", name_of(rebalance, index));
    target_format_nodes(&text, field(rebalance, index, "ar"));
    buffer_format(&text, " to ");
    target_format_nodes(&text, planned);
    puts((const char *)text.data);
    buffer_free(&text);
    json_decref(planned);
}

/* Returns how many changes there are. */
static size_t print_plan(const struct rebalance *rebalance)
{
    size_t changes = 0;
    for (size_t i = 0; i < rebalance->count; i++) {
        if (rebalance->entries[i].fixed)
            fprintf(stderr,
                    "isrfs: %s stays as it is: it is being moved, or a replica is out of sync or "
                    "on a node that is full or leaving\n",
                    name_of(rebalance, i));
        else if (to_move(rebalance, i))
            print_move(rebalance, i);
        else if (to_elect(rebalance, i))
            printf("%s: the lead returns to node %u\n", name_of(rebalance, i),
                   rebalance->entries[i].placement.nodes[0]);
        changes += to_move(rebalance, i) || to_elect(rebalance, i);
    }
    fflush(stdout);
    return changes;
}

static int move_all(const struct rebalance *rebalance, struct problem *problem)
{
    struct planned_move *moves = memory_zeroed(rebalance->count * sizeof *moves);
    size_t count = 0;
    for (size_t i = 0; i < rebalance->count; i++) {
        if (to_move(rebalance, i))
            moves[count++] = (struct planned_move){.name = name_of(rebalance, i),
                                                   .placement = rebalance->entries[i].placement,
                                                   .from = field(rebalance, i, "ar")};
    }
    int rc = mover_run(&rebalance->target, moves, count, problem);
    free(moves);
    return rc;
}

static int elect_all(const struct rebalance *rebalance, struct problem *problem)
{
    json_t *names = json_array();
    for (size_t i = 0; i < rebalance->count; i++) {
        if (to_elect(rebalance, i))
            json_array_append_new(names, json_string(name_of(rebalance, i)));
    }
    if (json_array_size(names) == 0) {
        json_decref(names);
        return 0;
    }
    json_t *request = json_pack("{ss so si sb}", "command", "elect", "names", names, "leader", 0,
                                "unclean", false);
    return target_request_checked(&rebalance->target, request, NULL, problem);
}

static int rebalance_mount(const char *path, bool dry_run, struct problem *problem)
{
    struct rebalance rebalance;
    json_t *layout;
    if (target_find_mount(path, &rebalance.target, problem) < 0 ||
        target_read(&rebalance.target, LAYOUT_NAME, &layout, problem) < 0)
        return problem->code;

    make_plan(&rebalance, layout);
    int rc = 0;
    if (print_plan(&rebalance) == 0)
        puts("nothing to move");
    else if (!dry_run)
        rc = elect_all(&rebalance, problem) < 0 ? problem->code : move_all(&rebalance, problem);
    free(rebalance.entries);
    json_decref(layout);
    return rc;
}

int rebalance_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"dry-run", no_argument, NULL, 'n'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool dry_run = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'n')
            return cli_other_option(option, argv, help);
        dry_run = true;
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "rebalance takes one MOUNTPOINT");

    struct problem problem;
    int rc = rebalance_mount(argv[optind], dry_run, &problem);
    return rc < 0 ? cli_fail(&problem) : EXIT_DONE;
}
