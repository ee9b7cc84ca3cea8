/* isrfs init: founds a cluster. */
#include <getopt.h>
#include <stdio.h>

#include "replication/base/address.h"
#include "replication/host/cluster_file.h"
#include "tools/lib/bootstrap.h"
#include "tools/lib/cli.h"
#include "tools/lib/shell.h"
#include "tools/subcommands.h"

#define DEFAULT_ADDRESS "127.0.0.1:7420"

static const char help[] =
    "Usage: isrfs init DIR [HOST:PORT...] [--set KEY=VALUE]...\n"
    "\n"
    "Makes a certificate authority in DIR, and a directory for each node: DIR/1, DIR/2, ...\n"
    "Copy each to its host and mount it there. An existing cluster is never overwritten.\n"
    "\n"
    "  HOST:PORT        where a node's peers reach it: a name, an IPv4 address or [IPv6];\n"
    "                   without any, there is one node, on " DEFAULT_ADDRESS "\n"
    "  --set KEY=VALUE  a node setting for every node, or a default for new partitions\n"
    "  -h, --help       show this text\n"
    "\n"
    "It takes three hosts to survive the loss of one.\n"
    "\n"
    "Example: isrfs init cluster alpha:7420 beta:7420 gamma:7420\n";

static struct address address_of(const struct cluster *cluster, node_id id)
{
    struct address address;
    struct problem problem;
    int rc = address_parse(cluster->address[id], &address, &problem);
    assert(rc == 0);
    return address;
}

static uint32_t count_loopback(const struct cluster *cluster)
{
    uint32_t count = 0;
    for (node_id id = 1; id <= cluster->node_count; id++) {
        struct address address = address_of(cluster, id);
        count += address_is_loopback(&address);
    }
    return count;
}

static void warn_of_weaknesses(const struct cluster *cluster)
{
    if (cluster->node_count == 2)
        fputs("isrfs: warning: two nodes cannot survive the loss of either, because failover "
              "needs a majority; it takes three hosts to survive the loss of one, though the "
              "third may be a witness: see 'isrfs node --help'\n",
              stderr);
    uint32_t loopback = count_loopback(cluster);
    if (loopback > 0 && loopback < cluster->node_count)
        fputs("isrfs: warning: nodes on other hosts cannot connect to a loopback address; give "
              "each node an address that all the others can reach\n",
              stderr);

    struct problem problem;
    struct partition_settings defaults = settings_partition_defaults();
    settings_apply(&defaults, &cluster->defaults);
    if (settings_review(&defaults, cluster->defaults.given, &problem) < 0)
        fprintf(stderr, "isrfs: warning: %s; %s\n", problem.cause, problem.remedy);
}

static void print_local_steps(const char *word, const struct cluster *cluster)
{
    printf("Next, mount %s:\n", cluster->node_count == 1 ? "it" : "each");
    for (node_id id = 1; id <= cluster->node_count; id++)
        printf("  mkdir -p mnt%u && isrfs mount %s/%u mnt%u\n", id, word, id, id);
    printf("Then make a partition and append to it:\n"
           "  mkdir mnt1/orders-0 && echo hello >> mnt1/orders-0/app.log\n");
}

static void print_remote_steps(const char *word, const struct cluster *cluster)
{
    printf("Next, copy each node's directory to its host:\n");
    for (node_id id = 1; id <= cluster->node_count; id++)
        shell_print_copy(word, id, address_of(cluster, id).host);
    printf("Mount it there, as for node 1:\n"
           "  mkdir -p mnt && isrfs mount isrfs-node1 mnt\n"
           "Then make a partition and append to it, on any host:\n"
           "  mkdir mnt/orders-0 && echo hello >> mnt/orders-0/app.log\n");
}

static void print_next_steps(const char *path, const struct cluster *cluster)
{
    char *word = shell_word(path);
    printf("Made a cluster of %u node%s:\n", cluster->node_count,
           cluster->node_count == 1 ? "" : "s");
    for (node_id id = 1; id <= cluster->node_count; id++)
        printf("  %s/%u  %s\n", word, id, cluster->address[id]);
    printf("Keep %s/" AUTHORITY_KEY_FILE " safe: it admits nodes, and no node needs it.\n\n", word);
    if (count_loopback(cluster) == cluster->node_count)
        print_local_steps(word, cluster);
    else
        print_remote_steps(word, cluster);
    free(word);
}

static int create_cluster(const char *path, char **addresses, int count, struct slice settings_text)
{
    struct problem problem;
    struct cluster cluster = {0};
    struct node_settings settings;
    settings_node_defaults(&settings);

    int rc = settings_parse(settings_text, &cluster.defaults, &settings, &problem);
    if (rc == 0 && count == 0)
        rc = cluster_file_add_node(&cluster, DEFAULT_ADDRESS, &problem);
    for (int i = 0; rc == 0 && i < count; i++)
        rc = cluster_file_add_node(&cluster, addresses[i], &problem);
    if (rc == 0)
        rc = bootstrap_write(path, &cluster, &settings, &problem);
    if (rc < 0)
        return cli_fail(&problem);

    print_next_steps(path, &cluster);
    fflush(stdout);
    warn_of_weaknesses(&cluster);
    return EXIT_DONE;
}

static int run(int argc, char **argv, struct buffer *settings)
{
    static const struct option options[] = {
        {"set", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 's')
            return cli_other_option(option, argv, help);
        buffer_format(settings, "%s\n", optarg);
    }
    if (optind == argc || !argv[optind][0])
        return cli_usage_error("init", "init needs a directory");

    char *path = argv[optind];
    struct address address;
    struct problem problem;
    if (address_parse(path, &address, &problem) == 0)
        return cli_usage_error("init", "'%s' is an address: the directory comes first", path);
    return create_cluster(cli_trim_slashes(path), argv + optind + 1, argc - optind - 1,
                          buffer_slice(settings));
}

int init_main(int argc, char **argv)
{
    struct buffer settings = {0};
    int status = run(argc, argv, &settings);
    buffer_free(&settings);
    return status;
}
