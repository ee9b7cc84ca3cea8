/* isrfs renew: gives the nodes and clients new keys and certificates.
 *
 * The authority keeps its key and its name, and gets a longer life. So old and new certificates
 * are good under the old ca.pem and the new alike, and nodes can change over in any order. */
#include <dirent.h>
#include <getopt.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "replication/base/text.h"
#include "replication/host/directory.h"
#include "tools/lib/authority.h"
#include "tools/lib/bootstrap.h"
#include "tools/lib/cli.h"
#include "tools/lib/number.h"
#include "tools/lib/staged_files.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs renew DIR [ID...]\n"
    "\n"
    "Writes a new key and certificate, good for ten years, for each node and client of the "
    "cluster\n"
    "that 'isrfs init DIR' made, and extends the authority's own. It prints which files to copy\n"
    "where. SIGHUP then makes a mount load them, without a pause.\n"
    "\n"
    "  ID  renew only this node; otherwise, every node and client that DIR has a record of\n";

struct renewal {
    const char *path;
    struct cluster cluster;
    struct roster roster;
    struct credential authority;
    struct validity validity;
    struct staged_files staged;
    struct node_numbers chosen; /* Those on the command line. */
    bool with_clients;
    struct buffer client_lines; /* What to copy for the clients that were renewed. */
};

/* The directory of each node that was added records the members as of then. One that cannot be
 * read is still taken for a node's, unless a later one knows that node to be gone. */
static nodeset find_nodes(struct renewal *renewal)
{
    struct node_directory *node = memory_zeroed(sizeof *node);
    struct roster *roster = &renewal->roster;
    struct dirent **entries = NULL;
    nodeset present = 0;
    cluster_roster(&renewal->cluster, roster);
    int count = scandir(renewal->path, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        char *directory = memory_format("%s/%s", renewal->path, entries[i]->d_name);
        node_number number;
        struct stat status;
        struct problem problem;
        if (number_parse(entries[i]->d_name, 1, NODE_NUMBER_MAX, &number) &&
            stat(directory, &status) == 0 && S_ISDIR(status.st_mode)) {
            roster_advance(roster, node_id_of(number), node_lap_of(number));
            present |= nodeset_of(node_id_of(number));
            if (node_directory_read(directory, (struct slice){0}, node, &problem) == 0 &&
                strcmp(node->cluster.id, renewal->cluster.id) == 0)
                roster_merge(roster, &node->cluster.joined);
        }
        free(directory);
        free(entries[i]);
    }
    free((void *)entries);
    free(node);
    return (roster->members | present) & ~roster_shut_out(roster);
}

static void write_authority(struct renewal *renewal, const char *directory)
{
    struct buffer text = {0};
    credential_format_certificate(&text, &renewal->authority);
    staged_files_replacement(&renewal->staged, directory, AUTHORITY_CERTIFICATE_FILE, &text);
}

/* Its directory may have been moved to its host rather than copied. */
static void write_node(struct renewal *renewal, node_number id)
{
    struct staged_files *staged = &renewal->staged;
    struct credential node;
    if (staged->problem.code < 0 || authority_issue(&renewal->authority, renewal->cluster.id, id,
                                                    renewal->validity, &node, &staged->problem) < 0)
        return;

    char *directory = memory_format("%s/%u", renewal->path, id);
    struct buffer text = {0};
    staged_files_ensure_directory(staged, directory);
    write_authority(renewal, directory);
    credential_format_certificate(&text, &node);
    staged_files_replacement(staged, directory, NODE_CERTIFICATE_FILE, &text);
    credential_format_key(&text, &node);
    staged_files_replacement(staged, directory, NODE_KEY_FILE, &text);
    free(directory);
    credential_free(&node);
}

/* A client's id is recorded only in its certificate. Its addresses are brought up to date too. */
static void write_client(struct renewal *renewal, const char *directory, const char *name)
{
    struct problem problem;
    struct identity identity;
    X509 *old = identity_load_certificate(directory, NODE_CERTIFICATE_FILE, &problem);
    bool known = old && identity_read(old, &identity) && strcmp(identity.client_name, name) == 0 &&
                 strcmp(identity.cluster_id, renewal->cluster.id) == 0;
    X509_free(old);
    if (!known) {
        fprintf(stderr, "isrfs: warning: %s has no certificate of that client, and is left out\n",
                text_escape(directory).text);
        return;
    }
    struct cluster *cluster = memory_copy(&renewal->cluster, sizeof *cluster);
    cluster->joined = renewal->roster;
    memcpy(cluster->client, identity.client_name, sizeof cluster->client);
    bootstrap_stage_client(&renewal->staged, renewal->path, cluster, identity.client,
                           renewal->validity, &renewal->authority);
    free(cluster);
    buffer_format(&renewal->client_lines,
                  "  %s/{" AUTHORITY_CERTIFICATE_FILE "," NODE_CERTIFICATE_FILE "," NODE_KEY_FILE
                  "}  to each host of client %s\n",
                  text_escape(directory).text, name);
}

static void write_clients(struct renewal *renewal)
{
    char *path = memory_format("%s/" CLIENTS_DIRECTORY, renewal->path);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        char *directory = memory_format("%s/%s", path, entries[i]->d_name);
        if (client_name_valid(entries[i]->d_name))
            write_client(renewal, directory, entries[i]->d_name);
        free(directory);
        free(entries[i]);
    }
    free((void *)entries);
    free(path);
}

static void print_next_steps(const struct renewal *renewal, nodeset nodes)
{
    printf("Made certificates that are good until %s.\n"
           "Next, copy these three files into each node's directory, over the old ones:\n",
           text_time(renewal->validity.until_s * 1000).text);
    NODESET_FOREACH(id, nodes) {
        const char *address = renewal->roster.address[id];
        node_number number = roster_number(&renewal->roster, id);
        printf("  %s/%u/{" AUTHORITY_CERTIFICATE_FILE "," NODE_CERTIFICATE_FILE "," NODE_KEY_FILE
               "}  to node %u%s%s\n",
               text_escape(renewal->path).text, number, number, address[0] ? " at " : "", address);
    }
    if (renewal->client_lines.data)
        fputs((const char *)renewal->client_lines.data, stdout);
    printf("Then have each load them, in any order:\n"
           "  kill -HUP \"$(cat NODEDIR/isrfs.pid)\"\n"
           ".cluster/nodes then shows the new dates. Skip a node that it no longer lists; for one\n"
           "that is missing above, run 'isrfs renew DIR ID'.\n");
}

/* Takes back from `known` those that the command line is the first to mention. */
static int check_chosen(struct renewal *renewal, nodeset chosen, nodeset *known,
                        struct problem *problem)
{
    NODESET_FOREACH(id, chosen) {
        if (roster_refuses(&renewal->roster, id, renewal->chosen.laps[id])) {
            problem_set(problem, -ENOENT, "node %u has been removed from the cluster",
                        node_numbers_get(&renewal->chosen, id));
            return problem_remedy(problem, ".cluster/nodes lists the members");
        }
        if (roster_advance(&renewal->roster, id, renewal->chosen.laps[id]))
            *known &= ~nodeset_of(id);
    }
    return 0;
}

static int write_all(struct renewal *renewal, nodeset nodes, struct problem *problem)
{
    if (authority_extend(&renewal->authority, renewal->cluster.id, renewal->validity, problem) < 0)
        return problem->code;
    staged_files_begin(&renewal->staged);
    write_authority(renewal, renewal->path);
    NODESET_FOREACH(id, nodes)
        write_node(renewal, roster_number(&renewal->roster, id));
    if (renewal->with_clients)
        write_clients(renewal);
    return staged_files_end(&renewal->staged, problem);
}

static int renew(const char *path, nodeset chosen, const struct node_numbers *numbers)
{
    struct problem problem;
    struct renewal renewal = {.path = path,
                              .validity = authority_validity(time(NULL)),
                              .chosen = *numbers,
                              .with_clients = !chosen};
    if (bootstrap_read(path, &renewal.cluster, &renewal.authority, &problem) < 0)
        return cli_fail(&problem);

    nodeset known = find_nodes(&renewal);
    nodeset nodes = chosen ? chosen : known;
    int rc = check_chosen(&renewal, chosen, &known, &problem);
    if (rc == 0)
        rc = write_all(&renewal, nodes, &problem);
    credential_free(&renewal.authority);
    if (rc < 0) {
        buffer_free(&renewal.client_lines);
        return cli_fail(&problem);
    }
    NODESET_FOREACH(id, nodes & ~known)
        fprintf(stderr,
                "isrfs: warning: %s had no record of node %u; if .cluster/nodes does not list it, "
                "remove %s/%u\n",
                text_escape(path).text, node_numbers_get(numbers, id), text_escape(path).text,
                node_numbers_get(numbers, id));
    print_next_steps(&renewal, nodes);
    buffer_free(&renewal.client_lines);
    return EXIT_DONE;
}

int renew_main(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", options, NULL);
    if (option != -1)
        return cli_other_option(option, argv, help);
    if (optind == argc || !argv[optind][0])
        return cli_usage_error(argv[0], "renew needs the directory that 'isrfs init' made");

    nodeset chosen = 0;
    struct node_numbers numbers = {0};
    for (int i = optind + 1; i < argc; i++) {
        node_number number;
        if (!number_parse(argv[i], 1, NODE_NUMBER_MAX, &number))
            return cli_usage_error(argv[0], "'%s' is not a node id", text_escape(argv[i]).text);
        chosen |= nodeset_of(node_numbers_put(&numbers, number));
    }
    return renew(cli_trim_slashes(argv[optind]), chosen, &numbers);
}
