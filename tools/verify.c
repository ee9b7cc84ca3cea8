/* isrfs verify: checks every replica, and has damage repaired from a good one. */
#include <getopt.h>
#include <stdio.h>

#include "tools/lib/cli.h"
#include "tools/lib/comparison.h"
#include "tools/lib/meter.h"
#include "tools/lib/target.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs verify MOUNTPOINT[/NAME]\n"
    "\n"
    "Has every replica's node read the committed journal and bytes from its disk and check them.\n"
    "What is damaged is fetched from another replica. The replicas are then compared with each\n"
    "other, by SHA-256. NAME is a partition or a topic; without it, all are checked. They\n"
    "stay in use.\n"
    "\n"
    "It exits 1 if some damage could not be mended, replicas differ, or one could not be "
    "checked.\n";

struct totals {
    json_int_t records, bytes, mended, unmended;
};

struct check {
    struct target target;
    struct meter meter;
    size_t replica_count;
    size_t checked, unchecked; /* Replicas. */
    size_t different, uncompared; /* Partitions. */
    struct totals total;
};

static json_int_t number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void add(struct totals *totals, const json_t *result)
{
    totals->records += number(result, "records");
    totals->bytes += number(result, "bytes");
    totals->mended += number(result, "mended");
    totals->unmended += number(result, "unmended");
}

static void show_progress(struct check *check, const char *name, json_int_t node, json_int_t bytes,
                          json_int_t bytes_left)
{
    char *line = memory_format("replica %zu of %zu: %s on node %lld, %lld of %lld MiB",
                               check->checked + check->unchecked + 1, check->replica_count, name,
                               node, bytes / MIB, (bytes + bytes_left) / MIB);
    meter_show(&check->meter, line);
    free(line);
}

static int check_replica(struct check *check, const char *name, json_int_t node,
                         struct totals *totals, struct problem *problem)
{
    json_int_t file = 0;
    json_int_t position = 0;
    for (bool finished = false; !finished;) {
        json_t *request = json_pack("{ss s[s] sI sI sI}", "command", "verify", "names", name,
                                    "node", node, "file", file, "position", position);
        json_t *result;
        if (target_request_checked(&check->target, request, &result, problem) < 0)
            return problem->code;
        add(totals, result);
        add(&check->total, result);
        file = number(result, "file");
        position = number(result, "position");
        finished = json_is_true(json_object_get(result, "finished"));
        if (!finished)
            show_progress(check, name, node, totals->bytes, number(result, "bytes_left"));
        json_decref(result);
    }
    return 0;
}

static void print_result(const struct totals *totals, json_int_t node)
{
    printf("%lld records, %lld bytes", totals->records, totals->bytes);
    if (totals->mended)
        printf(", %lld damaged and mended", totals->mended);
    if (totals->unmended)
        printf(", %lld damaged and NOT mended", totals->unmended);
    if (totals->mended || totals->unmended)
        printf("; .cluster/errors on node %lld says where\n", node);
    else
        puts(", sound");
}

/* Whether a failure concerns one replica or partition, so that the others can still be checked. */
static bool is_local(int rc)
{
    return rc == -EHOSTUNREACH || rc == -EIO || rc == -ENOENT || rc == -EINVAL;
}

static void print_difference(const struct comparison *comparison)
{
    const struct stretch *stretch = &comparison->stretch;
    printf("%s: the replicas DIFFER, first within offsets %lld to %lld; 'isrfs dump --print-data' "
           "shows what a node holds\n",
           comparison->name, stretch->from, stretch->to - 1);
    for (size_t i = 0; i < comparison->count; i++) {
        if (stretch->digests[i][0])
            printf("  node %lld: %s\n", comparison->replicas[i].node, stretch->digests[i]);
    }
}

static int compare(struct check *check, struct comparison *comparison, struct problem *problem)
{
    int rc;
    while ((rc = comparison_next(comparison, problem)) == COMPARISON_SAME) {
        char *line = memory_format("comparing %s: offset %lld of %lld", comparison->name,
                                   comparison->stretch.to, comparison->replicas[0].hw);
        if (comparison->stretch.to < comparison->replicas[0].hw)
            meter_show(&check->meter, line);
        free(line);
    }
    meter_clear(&check->meter);
    if (rc < 0 && !is_local(rc))
        return rc;

    if (rc < 0)
        printf("%s: NOT compared: %s\n", comparison->name, problem->cause);
    else if (rc == COMPARISON_DIFFERENT)
        print_difference(comparison);
    else if (comparison->count > 1)
        printf("%s: %zu replicas agree\n", comparison->name, comparison->count);
    fflush(stdout);
    check->different += rc == COMPARISON_DIFFERENT;
    check->uncompared += rc < 0;
    return 0;
}

/* One replica at a time, because a damaged one leaves the ISR until it is mended. Fails only if no
 * other replica could be checked either. */
static int check_partition(struct check *check, const json_t *partition, struct problem *problem)
{
    const char *name = json_string_value(json_object_get(partition, "name"));
    struct comparison comparison = {.target = &check->target, .name = name};
    size_t i;
    json_t *id;
    json_array_foreach(json_object_get(partition, "ar"), i, id) {
        struct totals totals = {0};
        int rc = check_replica(check, name, json_integer_value(id), &totals, problem);
        meter_clear(&check->meter);
        if (rc < 0 && !is_local(rc))
            return rc;

        printf("%s on node %lld: ", name, json_integer_value(id));
        if (rc == 0)
            print_result(&totals, json_integer_value(id));
        else
            printf("NOT checked: %s%s%s\n", problem->cause, problem->remedy[0] ? "; " : "",
                   problem->remedy);
        fflush(stdout);
        check->checked += rc == 0;
        check->unchecked += rc < 0;
        if (rc == 0 && !totals.unmended && comparison.count < ASSIGNED_MAX)
            comparison.replicas[comparison.count++] =
                (struct compared_replica){json_integer_value(id), totals.records};
    }
    return compare(check, &comparison, problem);
}

static int verify(const char *path)
{
    struct problem problem;
    struct check check = {0};
    json_t *partitions;
    if (target_find(path, &check.target, &problem) < 0 ||
        target_partitions(&check.target, &partitions, &problem) < 0)
        return cli_fail(&problem);

    size_t i;
    json_t *partition;
    json_array_foreach(partitions, i, partition)
        check.replica_count += json_array_size(json_object_get(partition, "ar"));
    int rc = 0;
    for (i = 0; rc == 0 && i < json_array_size(partitions); i++)
        rc = check_partition(&check, json_array_get(partitions, i), &problem);
    json_decref(partitions);
    if (rc < 0)
        return cli_fail(&problem);

    printf("%zu of %zu replicas checked, %lld bytes; damaged places: %lld mended, %lld not\n",
           check.checked, check.replica_count, check.total.bytes, check.total.mended,
           check.total.unmended);
    if (check.different)
        printf("partitions whose replicas DIFFER: %zu\n", check.different);
    bool failed = check.unchecked || check.total.unmended || check.different || check.uncompared;
    return failed ? EXIT_FAILED : EXIT_DONE;
}

int verify_main(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", options, NULL);
    if (option != -1)
        return cli_other_option(option, argv, help);
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "verify takes one MOUNTPOINT or MOUNTPOINT/NAME");
    return verify(argv[optind]);
}
