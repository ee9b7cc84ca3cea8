/* isrfs describe: who leads and holds each partition. */
#include <getopt.h>
#include <stdio.h>

#include "tools/lib/cli.h"
#include "tools/lib/target.h"
#include "tools/lib/topic.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs describe MOUNTPOINT[/NAME] [--json]\n"
    "\n"
    "Shows the leader, the assigned replicas, those in sync (Isr), and those out of sync that\n"
    "may still lead (Elr). NAME is a partition or a topic; without it, all are shown.\n"
    "\n"
    "  --json  print an array with an object for each partition\n";

/* An entry of the layout, as --json prints it. */
static json_t *description_of(const json_t *partition)
{
    const char *name = json_string_value(json_object_get(partition, "name"));
    struct topic_place place = topic_place(name ? name : "");
    json_t *leader = json_object_get(partition, "leader");
    return json_pack(
        "{ss ss% si sO? sO sO sO sO sO}", "name", name, "topic", name, place.topic_size,
        "partition", (int)place.number, "leader", json_integer_value(leader) ? leader : NULL,
        "leader_epoch", json_object_get(partition, "leader_epoch"), "replicas",
        json_object_get(partition, "ar"), "isr", json_object_get(partition, "isr"), "elr",
        json_object_get(partition, "elr"), "target", json_object_get(partition, "target"));
}

static void print_nodes(const char *label, const json_t *nodes)
{
    printf("\t%s: ", label);
    size_t i;
    json_t *id;
    json_array_foreach(nodes, i, id)
        printf(i ? ",%lld" : "%lld", json_integer_value(id));
}

static void print_line(const json_t *description)
{
    printf("Topic: %s\tPartition: %lld", json_string_value(json_object_get(description, "topic")),
           json_integer_value(json_object_get(description, "partition")));
    json_int_t leader = json_integer_value(json_object_get(description, "leader"));
    if (leader)
        printf("\tLeader: %lld", leader);
    else
        printf("\tLeader: none");
    print_nodes("Replicas", json_object_get(description, "replicas"));
    print_nodes("Isr", json_object_get(description, "isr"));
    print_nodes("Elr", json_object_get(description, "elr"));
    if (json_array_size(json_object_get(description, "target")) > 0)
        print_nodes("Target", json_object_get(description, "target"));
    putchar('\n');
}

static int describe(const char *path, bool as_json)
{
    struct problem problem;
    struct target target;
    json_t *partitions;
    if (target_find(path, &target, &problem) < 0 ||
        target_partitions(&target, &partitions, &problem) < 0)
        return cli_fail(&problem);

    json_t *descriptions = json_array();
    size_t i;
    json_t *each;
    json_array_foreach(partitions, i, each)
        json_array_append_new(descriptions, description_of(each));
    if (as_json) {
        json_dumpf(descriptions, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        json_array_foreach(descriptions, i, each)
            print_line(each);
    }
    json_decref(descriptions);
    json_decref(partitions);
    return EXIT_DONE;
}

int describe_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool as_json = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'j':
            as_json = true;
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "describe takes one MOUNTPOINT or MOUNTPOINT/NAME");
    return describe(argv[optind], as_json);
}
