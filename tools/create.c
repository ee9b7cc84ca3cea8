/* isrfs create: mkdir with choices. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "replication/base/text.h"
#include "replication/metadata/metadata.h"
#include "tools/lib/cli.h"
#include "tools/lib/number.h"
#include "tools/lib/target.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs create MOUNTPOINT/NAME [--partitions N] [--replicas ID,...]\n"
    "                    [--set KEY=VALUE]...\n"
    "\n"
    "Makes a partition, as mkdir does, and returns when it takes writes.\n"
    "\n"
    "  --partitions N     make a topic instead: the partitions NAME-0 to NAME-(N-1)\n"
    "  --replicas ID,...  the nodes that hold it; the first leads. The cluster then never\n"
    "                     adds or replaces a replica by itself\n"
    "  --set KEY=VALUE    a partition setting; MOUNTPOINT/.cluster/config has the defaults\n";

struct choices {
    uint32_t partitions; /* 0 for one partition with exactly the name given. */
    struct placement replicas; /* None: the cluster chooses. */
    struct settings_patch settings;
};

static int add_name(json_t *names, const char *name, struct problem *problem)
{
    if (!metadata_valid_partition_name(name)) {
        problem_set(problem, -EINVAL, "invalid partition name '%s'", text_escape(name).text);
        return problem_remedy(problem,
                              "use up to %d letters, digits, '.', '_' and '-', with no dot first",
                              PARTITION_NAME_BYTES_MAX);
    }
    json_array_append_new(names, json_string(name));
    return 0;
}

static int add_names(json_t *names, const char *name, uint32_t partitions, struct problem *problem)
{
    if (partitions == 0)
        return add_name(names, name, problem);

    int rc = 0;
    for (uint32_t i = 0; i < partitions && rc == 0; i++) {
        char *numbered = memory_format("%s-%u", name, i);
        rc = add_name(names, numbered, problem);
        free(numbered);
    }
    return rc;
}

/* Takes over `names`. */
static json_t *make_request(json_t *names, const struct choices *choices)
{
    json_t *replicas = target_placement(&choices->replicas);
    struct buffer settings = {0};
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (choices->settings.given & 1U << setting) {
            buffer_format(&settings, "%s=", settings_name(setting));
            settings_format_value(&settings, setting, choices->settings.value[setting]);
            buffer_format(&settings, "\n");
        }
    }
    buffer_append(&settings, "", 1);

    mode_t mask = umask(0);
    umask(mask);
    json_t *request =
        json_pack("{ss so so si ss}", "command", "create", "names", names, "replicas", replicas,
                  "mode", (int)(ACCESSPERMS & ~mask), "settings", (const char *)settings.data);
    buffer_free(&settings);
    return request;
}

/* A partition that was made has a "leader", even if that is none. */
static void report_leftovers(const json_t *answer, const struct choices *choices)
{
    size_t made = 0;
    size_t i;
    json_t *result;
    json_array_foreach(json_object_get(answer, "results"), i, result)
        made += json_object_get(result, "leader") != NULL;
    if (made > 0 && choices->partitions > 0)
        fprintf(stderr, "isrfs: %zu of the %u partitions were made, and remain\n", made,
                choices->partitions);
    else if (made > 0)
        fputs("isrfs: the partition was made, and remains\n", stderr);
}

/* All the partitions have the same settings. */
static void report_warning(const json_t *answer)
{
    const json_t *first = json_array_get(json_object_get(answer, "results"), 0);
    const json_t *warning = json_object_get(first, "warning");
    const char *cause = json_string_value(json_object_get(warning, "cause"));
    const char *remedy = json_string_value(json_object_get(warning, "remedy"));
    if (cause && remedy)
        fprintf(stderr, "isrfs: warning: %s; %s\n", cause, remedy);
}

static int create(const char *path, const struct choices *choices)
{
    struct problem problem;
    struct target target;
    if (target_find(path, &target, &problem) < 0)
        return cli_fail(&problem);
    if (!target.name[0])
        return cli_usage_error("create", "no name follows the mount point %s",
                               text_escape(path).text);

    json_t *names = json_array();
    if (add_names(names, target.name, choices->partitions, &problem) < 0) {
        json_decref(names);
        return cli_fail(&problem);
    }
    json_t *answer;
    if (target_request(&target, make_request(names, choices), &answer, &problem) < 0)
        return cli_fail(&problem);

    report_warning(answer);
    int status = EXIT_DONE;
    if (target_problem(answer, &problem)) {
        status = cli_fail(&problem);
        report_leftovers(answer, choices);
    }
    json_decref(answer);
    return status;
}

int create_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"partitions", required_argument, NULL, 'p'},
        {"replicas", required_argument, NULL, 'r'},
        {"set", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct choices choices = {0};
    struct problem problem;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'p':
            if (!number_parse(optarg, 1, PARTITIONS_MAX, &choices.partitions))
                return cli_usage_error(argv[0], "--partitions takes 1 to %d, not '%s'",
                                       PARTITIONS_MAX, text_escape(optarg).text);
            break;
        case 'r':
            if (cli_parse_replicas(argv[0], optarg, &choices.replicas) != EXIT_DONE)
                return EXIT_USAGE;
            break;
        case 's':
            if (settings_parse((struct slice){(const uint8_t *)optarg, strlen(optarg)},
                               &choices.settings, NULL, &problem) < 0)
                return cli_fail(&problem);
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 1)
        return cli_usage_error(argv[0], "create takes one MOUNTPOINT/NAME");
    return create(argv[optind], &choices);
}
