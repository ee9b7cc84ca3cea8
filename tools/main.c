/* The isrfs command: picks a subcommand from the table, and runs it. */
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "tools/lib/cli.h"
#include "tools/subcommands.h"

static const char version[] = "2.0.0";

static const struct subcommand {
    const char *name;
    int (*main)(int argc, char **argv);
    const char *summary;
} subcommands[] = {
    {"init", init_main, "make a cluster: its authority and a directory for each node"},
    {"mount", mount_main, "run a node or a client, and mount it"},
    {"keep", keep_main, "start the process that holds a mount while its node restarts"},
    {"create", create_main, "make a partition or a topic, with chosen replicas and settings"},
    {"describe", describe_main, "show the leader and replicas of partitions"},
    {"elect", elect_main, "move leadership, or revive a partition that has no leader"},
    {"reassign", reassign_main, "move a partition to other nodes while it is in use"},
    {"rebalance", rebalance_main, "even out replicas and leaders"},
    {"verify", verify_main, "check every replica's bytes, and repair from a good one"},
    {"consume", consume_main, "get through a file's records from a replicated cursor"},
    {"mirror", mirror_main, "keep a copy of a partition, at this site or another"},
    {"backup", backup_main, "write a partition to an archive, while it is in use"},
    {"restore", restore_main, "make a partition from an archive"},
    {"dump", dump_main, "print the batches on a node's disk and check them"},
    {"health", health_main, "say whether the cluster is healthy, and if not, why"},
    {"top", top_main, "watch each replica's LEO against HW, live"},
    {"node", node_main, "add, remove, move or replace a node"},
    {"client", client_main,
     "add, change or remove hosts that have narrow rights and store nothing"},
    {"recover", recover_main, "restart a cluster that has lost its majority for good"},
    {"renew", renew_main, "make new certificates for the nodes and clients"},
};

static void print_help(FILE *stream)
{
    fputs("Usage: isrfs COMMAND [ARGUMENT]...\n"
          "       isrfs --help | --version\n"
          "\n"
          "A file system of append-only files, replicated between hosts.\n"
          "\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(stream, "  %-10s%s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\n"
          "Every command has --help. Exit status: 0 done, 1 failed, 2 wrong usage.\n",
          stream);
}

/* For the type fuse.isrfs, mount(8) has mount.fuse3 run: isrfs NODEDIR MOUNTPOINT -o OPTIONS */
static bool is_call_from_mount(int argc, char **argv)
{
    return argc >= 3 && argv[1][0] != '-' &&
           (strchr(argv[1], '/') || (argc == 5 && strcmp(argv[3], "-o") == 0));
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_help(stdout);
        return EXIT_DONE;
    }
    if (strcmp(word, "--version") == 0) {
        printf("isrfs %s\n", version);
        return EXIT_DONE;
    }
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(word, subcommands[i].name) == 0)
            return subcommands[i].main(argc - 1, argv + 1);
    }
    if (is_call_from_mount(argc, argv)) {
        argv[0] = "mount";
        return mount_main(argc, argv);
    }
    fprintf(stderr, "isrfs: unknown %s '%s'; see 'isrfs --help'\n",
            word[0] == '-' ? "option" : "command", text_escape(word).text);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    int status = run(argc, argv);

    /* A script must not take output that was cut short for the whole. */
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_DONE) {
        fprintf(stderr, "isrfs: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILED;
    }
    return status;
}
