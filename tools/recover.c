/* isrfs recover: restarts a cluster that has lost its majority for good. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "replication/base/text.h"
#include "replication/host/dir_lock.h"
#include "replication/host/directory.h"
#include "replication/host/prevote_poll.h"
#include "replication/host/process.h"
#include "replication/metadata/membership.h"
#include "replication/node/cluster_recovery.h"
#include "tools/lib/cli.h"
#include "tools/lib/shell.h"
#include "tools/subcommands.h"

enum { NAMES_SHOWN = 20 };

static const char help[] =
    "Usage: isrfs recover NODEDIR [--yes] [--set KEY=VALUE]...\n"
    "\n"
    "Restarts a cluster that has lost a majority of its voters for good. Stop one surviving node,\n"
    "leave all other survivors running, and run this on the stopped one. Every node that does not\n"
    "answer is given up, and shut out if it returns. It says what may be lost, and asks first.\n"
    "\n"
    "  -y, --yes        do not ask\n"
    "  --set KEY=VALUE  a node setting, as given to 'isrfs mount'; only data.dir matters\n";

struct recovery {
    const char *path;
    struct node_directory directory;
    struct tls *tls;
    struct dir_lock dir_lock;
    struct cluster_recovery stored;
    nodeset survivors; /* With this node. */
};

/* Who is left */

static int check_poll(const struct prevote_poll *poll, bool outdated, struct problem *problem)
{
    /* A backup cannot run as it is. */
    bool backup = outdated || poll->outdated;
    nodeset running = poll->reached | (backup ? 0 : nodeset_of(poll->self));
    nodeset voters = poll->metadata->voters;
    node_id silent = nodeset_first(poll->reached & ~poll->consenting & ~poll->objecting);
    if (poll->disowner) {
        problem_set(problem, -EPERM, "node %u says that node %u was removed from the cluster",
                    metadata_number(poll->metadata, poll->disowner),
                    metadata_number(poll->metadata, poll->self));
        return problem_remedy(problem, "recover a node that is still a member, if need be");
    }
    if (nodeset_is_majority(running, voters)) {
        problem_set(problem, -EALREADY, "no majority is lost: the voters are %s, and %s can run",
                    metadata_nodes_text(poll->metadata, voters).text,
                    metadata_nodes_text(poll->metadata, running & voters).text);
        if (backup)
            return problem_remedy(problem, "this is an old copy, so use 'isrfs node replace'");
        return problem_remedy(problem, "mount this node again, and use 'isrfs node replace' or "
                                       "'isrfs node remove' for any that is dead");
    }
    if (poll->objecting) {
        node_number better = metadata_number(poll->metadata, nodeset_first(poll->objecting));
        problem_set(problem, -ESTALE, "node %u has newer metadata than this one, or a controller",
                    better);
        if (backup)
            return problem_remedy(problem, "stop node %u, and recover that one", better);
        return problem_remedy(problem,
                              "mount this node again; if there is then no controller, stop node %u "
                              "and recover that one",
                              better);
    }
    if (!silent)
        return 0;
    problem_set(problem, -ETIMEDOUT, "node %u runs, but does not say how new its metadata is",
                metadata_number(poll->metadata, silent));
    return problem_remedy(problem, "see its log and try again; or stop it, to give it up too");
}

static int find_survivors(struct recovery *recovery, struct problem *problem)
{
    struct buffer question = {0};
    quorum_recovery_ask(&recovery->stored.store, &question);
    struct prevote_poll poll = {
        .cluster = &recovery->directory.cluster,
        .metadata = recovery->stored.metadata,
        .tls = recovery->tls,
        .self = recovery->directory.self,
        .versions = &recovery->stored.versions,
        .question = buffer_slice(&question),
    };
    int rc = prevote_poll_run(&poll, problem);
    buffer_free(&question);
    recovery->survivors = poll.reached | nodeset_of(poll.self);
    return rc < 0 ? rc : check_poll(&poll, recovery->stored.outdated, problem);
}

/* What it will cost */

static void print_partitions(const struct metadata *metadata, nodeset lost, enum remains remains,
                             const char *heading)
{
    uint32_t count = 0;
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        if (!(leadership_replicas(&each->leadership) & lost) ||
            membership_remains(&each->leadership, lost) != remains)
            continue;
        if (count++ == 0)
            printf("  - %s\n   ", heading);
        if (count <= NAMES_SHOWN)
            printf(" %s", each->name);
    }
    if (count > NAMES_SHOWN)
        printf(" and %u more", count - NAMES_SHOWN);
    if (count > 0)
        putchar('\n');
}

static void print_consequences(const struct recovery *recovery)
{
    const struct metadata *metadata = recovery->stored.metadata;
    nodeset lost = metadata->members & ~recovery->survivors;
    NODESET_FOREACH(id, metadata->members)
        printf("node %u at %s %s\n", metadata_number(metadata, id), metadata->nodes[id]->address,
               nodeset_has(lost, id) ? "does not answer: it will be SHUT OUT FOR GOOD" : "stays");
    printf("\nWhat may be lost:\n"
           "  - Files, partitions and settings that changed while the survivors were out of "
           "touch.\n");
    print_partitions(metadata, lost, REMAINS_WHOLE,
                     "Lines appended during such a time, and no others, in:");
    print_partitions(metadata, lost, REMAINS_PARTIAL,
                     "The newest lines, as no surviving replica was in sync, in:");
    print_partitions(metadata, lost, REMAINS_NOTHING,
                     "EVERY LINE, as no replica survives, and their files will be empty, in:");
    printf("\nThe lost nodes must stay down: if they run where they cannot reach a survivor, they\n"
           "may carry on as a second cluster.\n");
}

static int confirm(struct problem *problem)
{
    char reply[16];
    printf("Type 'yes' to go ahead: ");
    fflush(stdout);
    if (!fgets(reply, sizeof reply, stdin)) {
        putchar('\n');
        reply[0] = '\0';
    }
    reply[strcspn(reply, "\r\n")] = '\0';
    if (strcasecmp(reply, "yes") == 0 || strcasecmp(reply, "y") == 0)
        return 0;
    fflush(stdout);
    problem_set(problem, -ECANCELED, "not confirmed, so nothing has changed");
    return problem_remedy(problem, "a script can give --yes");
}

/* The prompt may have waited for hours, and a node that has returned may have made a majority. */
static int check_survivors_again(struct recovery *recovery, struct problem *problem)
{
    nodeset shown = recovery->survivors;
    int rc = find_survivors(recovery, problem);
    if (rc < 0 || recovery->survivors == shown)
        return rc;
    problem_set(problem, -EAGAIN, "the survivors are now %s, so nothing has changed",
                metadata_nodes_text(recovery->stored.metadata, recovery->survivors).text);
    return problem_remedy(problem, "run this again");
}

static void print_next_steps(const struct recovery *recovery)
{
    char *word = shell_word(recovery->path);
    printf("\nRecovered. Next, mount this node; any other survivors then follow it:\n"
           "  isrfs mount %s MOUNTPOINT\n"
           "Then bring the cluster back to strength with 'isrfs node add'. Partitions whose\n"
           "replicas someone chose also need 'isrfs reassign'.\n",
           word);
    free(word);
}

/* Running */

static int recover_storage(struct recovery *recovery, bool confirmed, struct problem *problem)
{
    const struct node_directory *directory = &recovery->directory;
    int rc = cluster_recovery_open(&recovery->stored, disk_posix(), recovery->path,
                                   directory->settings.data_dir, &directory->cluster,
                                   directory->self, problem);
    if (rc == 0)
        rc = find_survivors(recovery, problem);
    if (rc == 0) {
        print_consequences(recovery);
        rc = confirmed ? 0 : confirm(problem);
    }
    if (rc == 0 && !confirmed)
        rc = check_survivors_again(recovery, problem);
    struct clock *clock = process_clock();
    if (rc == 0)
        rc = cluster_recovery_commit(&recovery->stored, recovery->survivors, clock->wall_ns(clock),
                                     problem);
    cluster_recovery_close(&recovery->stored);
    return rc;
}

/* Files that root made in another user's data directory would keep that user's node from
 * starting. */
static int check_owner(const char *data_directory, struct problem *problem)
{
    struct stat status;
    if (stat(data_directory, &status) < 0) {
        problem_set(problem, -errno, "cannot use the data directory %s: %s", data_directory,
                    strerror(errno));
        return problem_remedy(problem, "if it is mounted with --set data.dir, give that here too");
    }
    if (status.st_uid == geteuid())
        return 0;
    problem_set(problem, -EPERM, "%s belongs to user %u", data_directory, status.st_uid);
    return problem_remedy(problem, "run this as the user who mounts the node");
}

static int lock_directories(struct recovery *recovery, struct slice overrides,
                            struct problem *problem)
{
    const struct node_directory *directory = &recovery->directory;
    int rc = node_directory_read(recovery->path, overrides, &recovery->directory, problem);
    if (rc == 0)
        rc = tls_open(recovery->path, directory->cluster.id, directory->number, &recovery->tls,
                      problem);
    if (rc == 0)
        rc = dir_lock_acquire(&recovery->dir_lock, recovery->path, problem);
    if (rc == -EBUSY)
        return problem_remedy(problem, "stop this node first, and only this one");
    if (rc == 0)
        rc = check_owner(directory->settings.data_dir, problem);
    return rc < 0
               ? rc
               : dir_lock_acquire_data(&recovery->dir_lock, directory->settings.data_dir, problem);
}

static int recover(const char *path, struct slice overrides, bool confirmed)
{
    struct problem problem;
    struct recovery *recovery = memory_zeroed(sizeof *recovery);
    recovery->path = path;
    recovery->dir_lock = DIR_LOCK_NONE;
    int rc = lock_directories(recovery, overrides, &problem);
    if (rc == 0)
        rc = recover_storage(recovery, confirmed, &problem);
    if (rc == 0)
        print_next_steps(recovery);
    dir_lock_release(&recovery->dir_lock);
    tls_close(recovery->tls);
    free(recovery);
    return rc < 0 ? cli_fail(&problem) : EXIT_DONE;
}

static int run(int argc, char **argv, struct buffer *settings)
{
    static const struct option options[] = {
        {"yes", no_argument, NULL, 'y'},
        {"set", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    bool confirmed = false;
    for (int option; (option = getopt_long(argc, argv, ":hy", options, NULL)) != -1;) {
        switch (option) {
        case 'y':
            confirmed = true;
            break;
        case 's':
            buffer_format(settings, "%s\n", optarg);
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "recover takes one NODEDIR");
    return recover(argv[optind], buffer_slice(settings), confirmed);
}

int recover_main(int argc, char **argv)
{
    struct buffer settings = {0};
    int status = run(argc, argv, &settings);
    buffer_free(&settings);
    return status;
}
