/* isrfs node: adds, removes, moves and replaces nodes. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/address.h"
#include "replication/base/text.h"
#include "replication/host/cluster_file.h"
#include "tools/lib/add_node.h"
#include "tools/lib/cli.h"
#include "tools/lib/meter.h"
#include "tools/lib/move_node.h"
#include "tools/lib/number.h"
#include "tools/lib/shell.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs node add DIR HOST:PORT MOUNTPOINT [--witness] [--set KEY=VALUE]...\n"
    "       isrfs node remove ID MOUNTPOINT\n"
    "       isrfs node move ID HOST:PORT MOUNTPOINT\n"
    "       isrfs node replace ID DIR MOUNTPOINT [HOST:PORT] [--set KEY=VALUE]...\n"
    "\n"
    "Changes the nodes of the cluster that is mounted at MOUNTPOINT, while it is in use. DIR is\n"
    "the directory that 'isrfs init' made.\n"
    "\n"
    "  add      admits a node under the next id, and writes DIR/ID, to be copied to its host\n"
    "  remove   moves the node's replicas away, then shuts it out; if this is interrupted the\n"
    "           cluster carries on, and running it again shows how far it has got\n"
    "  move     gives the node a new address, whether it runs or not; nothing is copied\n"
    "  replace  shuts a dead node out, and adds a fresh one that takes over its replicas and its\n"
    "           vote; without HOST:PORT, at the same address\n"
    "\n"
    "  --witness        the new node votes, but never holds a replica\n"
    "  --set KEY=VALUE  a node setting for the new node; the rest are as for the others in DIR\n"
    "\n"
    "Example: isrfs node add cluster delta:7420 /mnt/logs\n";

/* Adding */

static void print_next_steps(const struct add_node_options *options, const struct roster *joined,
                             node_id place)
{
    node_number id = roster_number(joined, place);
    struct address address;
    struct problem problem;
    int rc = address_parse(joined->address[place], &address, &problem);
    assert(rc == 0);

    char *word = shell_word(options->path);
    printf("Added node %u, at %s", id, joined->address[place]);
    if (options->replaced)
        printf(", in place of node %u, which is now shut out", options->replaced);
    if (options->witness)
        printf(", as a witness");
    if (address_is_loopback(&address)) {
        printf(".\nNext, mount it:\n  mkdir -p mnt%u && isrfs mount %s/%u mnt%u\n", id, word, id,
               id);
    } else {
        printf(".\nNext, copy its directory to its host, and mount it there:\n");
        shell_print_copy(word, id, address.host);
        printf("  mkdir -p mnt && isrfs mount isrfs-node%u mnt\n", id);
    }
    free(word);

    if (options->replaced)
        printf("It then copies the replicas by itself; 'isrfs health --wait' tells when it is "
               "done.\n");
    else if (!options->witness)
        printf(
            "Partitions with too few replicas then gain one there, unless someone chose theirs.\n"
            "Once 'isrfs health --wait' passes, 'isrfs rebalance' spreads the load.\n");
}

static int add(struct add_node_options *options, char *path)
{
    options->path = cli_trim_slashes(path);
    struct problem problem;
    struct roster joined;
    node_id id;
    if (add_node_run(options, &joined, &id, &problem) < 0)
        return cli_fail(&problem);
    print_next_steps(options, &joined, id);
    return EXIT_DONE;
}

/* Removing */

static const char *find_obstacle(const json_t *answer, node_number id)
{
    size_t i;
    json_t *member;
    json_array_foreach(json_object_get(answer, "members"), i, member) {
        if (json_integer_value(json_object_get(member, "id")) == id)
            return json_string_value(json_object_get(member, "obstacle"));
    }
    return NULL;
}

static void show_progress(struct meter *meter, node_number id, uint32_t left, const char *obstacle)
{
    struct buffer line = {0};
    if (left)
        buffer_format(&line, "node %u: %u replica%s left to move", id, left, left == 1 ? "" : "s");
    else
        buffer_format(&line, "node %u: holds no replica, and is handing over", id);
    if (obstacle)
        buffer_format(&line, "; %s", obstacle);
    meter_show(meter, (const char *)line.data);
    buffer_free(&line);
}

/* The node answers each request when the removal ends, or after a second. */
static int await_removal(const struct target *target, node_number id, struct member_list *members,
                         struct problem *problem)
{
    struct meter meter = {0};
    int rc = 0;
    for (bool removed = false; !removed;) {
        json_t *answer;
        json_t *request = json_pack("{ss si}", "command", "remove-node", "node", (int)id);
        rc = member_list_request(target, request, members, &answer, problem);
        if (rc < 0)
            break;
        removed = json_is_true(json_object_get(answer, "removed"));
        if (!removed)
            show_progress(&meter, id, members->replica_counts[node_id_of(id)],
                          find_obstacle(answer, id));
        json_decref(answer);
    }
    meter_clear(&meter);
    return rc;
}

static int remove_node(node_number id, const char *mount_point)
{
    struct problem problem;
    struct target target;
    struct member_list members;
    if (target_find_mount(mount_point, &target, &problem) < 0 ||
        member_list_fetch(&target, &members, &problem) < 0)
        return cli_fail(&problem);

    /* A run that was interrupted may have ended since. */
    if (id <= members.last_number && member_list_check_known(&members, id, &problem) < 0) {
        printf("Node %u has already been removed.\n", id);
        return EXIT_DONE;
    }
    if (member_list_check_known(&members, id, &problem) < 0 ||
        await_removal(&target, id, &members, &problem) < 0)
        return cli_fail(&problem);
    printf("Node %u is removed and shut out. Its directory and its data can be deleted.\n", id);
    if (nodeset_count(members.roster.members & ~nodeset_of(node_id_of(id))) == 2)
        printf("The two nodes that are left must both be up. Add a third, if only a witness.\n");
    return EXIT_DONE;
}

/* Moving */

static int move(node_number number, const char *text, const char *mount_point)
{
    struct problem problem;
    struct address_text address;
    struct target target;
    struct member_list members;
    if (cluster_file_check_address(text, &address, &problem) < 0 ||
        target_find_mount(mount_point, &target, &problem) < 0 ||
        member_list_fetch(&target, &members, &problem) < 0 ||
        member_list_check_known(&members, number, &problem) < 0 ||
        move_node_run(&target, &members, number, &address, &problem) < 0)
        return cli_fail(&problem);
    printf("Node %u is now at %s. It listens there as soon as its host has that address,\n"
           "unless its isrfs.conf sets 'listen'. 'isrfs health --wait' tells when all reach it.\n",
           number, address.text);
    return EXIT_DONE;
}

/* The command line */

static int dispatch(char **words, int count, struct slice settings, bool witness)
{
    const char *verb = count > 0 ? words[0] : "";
    struct add_node_options options = {.settings = settings, .witness = witness};
    if (strcmp(verb, "add") == 0) {
        if (count != 4)
            return cli_usage_error("node", "node add takes DIR, HOST:PORT and MOUNTPOINT");
        options.address = words[2];
        options.mount_point = words[3];
        return add(&options, words[1]);
    }

    bool removing = strcmp(verb, "remove") == 0;
    bool moving = strcmp(verb, "move") == 0;
    if (!removing && !moving && strcmp(verb, "replace") != 0)
        return cli_usage_error("node", "node is followed by add, remove, move or replace");
    if (witness)
        return cli_usage_error("node", "only node add takes --witness");
    if (removing && (count != 3 || settings.size))
        return cli_usage_error("node", "node remove takes only ID and MOUNTPOINT");
    if (moving && (count != 4 || settings.size))
        return cli_usage_error("node", "node move takes only ID, HOST:PORT and MOUNTPOINT");
    if (!removing && count != 4 && count != 5)
        return cli_usage_error("node", "node replace takes ID, DIR and MOUNTPOINT");
    node_number id;
    if (!number_parse(words[1], 1, NODE_NUMBER_MAX, &id))
        return cli_usage_error("node", "'%s' is not a node id", text_escape(words[1]).text);
    if (moving)
        return move(id, words[2], words[3]);
    if (removing)
        return remove_node(id, words[2]);

    options.replaced = id;
    options.mount_point = words[3];
    options.address = count == 5 ? words[4] : NULL;
    return add(&options, words[2]);
}

static int run(int argc, char **argv, struct buffer *settings)
{
    static const struct option options[] = {
        {"set", required_argument, NULL, 's'},
        {"witness", no_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool witness = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'w')
            witness = true;
        else if (option == 's')
            buffer_format(settings, "%s\n", optarg);
        else
            return cli_other_option(option, argv, help);
    }
    return dispatch(argv + optind, argc - optind, buffer_slice(settings), witness);
}

int node_main(int argc, char **argv)
{
    struct buffer settings = {0};
    int status = run(argc, argv, &settings);
    buffer_free(&settings);
    return status;
}
