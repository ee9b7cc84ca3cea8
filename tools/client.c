/* isrfs client: adds and removes clients, and changes their rights. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "replication/metadata/rules.h"
#include "tools/lib/add_client.h"
#include "tools/lib/cli.h"
#include "tools/lib/member_list.h"
#include "tools/lib/shell.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs client add DIR NAME MOUNTPOINT --allow PATTERN:RIGHT[,RIGHT]...\n"
    "       isrfs client set NAME MOUNTPOINT --allow PATTERN:RIGHT[,RIGHT]...\n"
    "       isrfs client remove NAME MOUNTPOINT\n"
    "\n"
    "A client mounts the cluster, but stores nothing and can do only what it is allowed. DIR is\n"
    "the directory that 'isrfs init' made, and MOUNTPOINT is a node's mount.\n"
    "\n"
    "  add     writes DIR/clients/NAME, which may be copied to any number of hosts\n"
    "  set     replaces its rights\n"
    "  remove  shuts it out for good, on all its hosts\n"
    "\n"
    "  --allow PATTERN:RIGHT,...  on the partitions that match a shell pattern; may be repeated\n"
    "      append  create files, append and lock\n"
    "      read    read, use streams and cursors, and lock\n"
    "      manage  rename and remove files, and change the modes, owners and times of any\n"
    "\n"
    "Example: isrfs client add cluster web /mnt/logs --allow 'web-*:append'\n";

static int add(char *path, const char *name, const char *mount_point, const char *rules)
{
    struct problem problem;
    struct add_client_options options = {cli_trim_slashes(path), name, mount_point, rules};
    if (add_client_run(&options, &problem) < 0)
        return cli_fail(&problem);
    char *word = shell_word(options.path);
    printf("Added client %s.\n"
           "Next, copy %s/" CLIENTS_DIRECTORY "/%s to each of its hosts, and mount it there:\n"
           "  mkdir -p mnt && isrfs mount %s mnt\n",
           name, word, name, name);
    free(word);
    return EXIT_DONE;
}

/* Without `rules` it removes the client. */
static int change(const char *name, const char *mount_point, const char *rules)
{
    struct problem problem;
    struct target target;
    struct member_list members;
    if (target_find_mount(mount_point, &target, &problem) < 0)
        return cli_fail(&problem);
    json_t *request = json_pack("{ss ss ss*}", "command", rules ? "set-client" : "remove-client",
                                "name", name, "rules", rules);
    if (member_list_request(&target, request, &members, NULL, &problem) < 0)
        return cli_fail(&problem);
    if (rules)
        printf("Client %s now has the rights %s\n", name, rules);
    else
        printf("Client %s is removed, and its certificates will never work again.\n", name);
    return EXIT_DONE;
}

static int check(const char *name, const struct buffer *allowed, struct problem *problem)
{
    if (!client_name_valid(name)) {
        problem_set(problem, -EINVAL, "'%.100s' is not a valid client name",
                    text_escape(name).text);
        return problem_remedy(problem, CLIENT_NAME_REMEDY);
    }
    struct rules rules = {0};
    int rc = allowed->data ? rules_parse(buffer_slice(allowed), &rules, problem) : 0;
    rules_free(&rules);
    return rc;
}

static int dispatch(char **words, int count, const struct buffer *allowed)
{
    const char *verb = count > 0 ? words[0] : "";
    bool adding = strcmp(verb, "add") == 0;
    bool removing = strcmp(verb, "remove") == 0;
    if (!adding && !removing && strcmp(verb, "set") != 0)
        return cli_usage_error("client", "client is followed by add, set or remove");
    if (count != (adding ? 4 : 3))
        return cli_usage_error("client", "client %s takes %sNAME and MOUNTPOINT", verb,
                               adding ? "DIR, " : "");
    if (removing == (allowed->data != NULL))
        return cli_usage_error("client", "client %s %s --allow", verb,
                               removing ? "takes no" : "needs at least one");

    struct problem problem;
    const char *name = words[count - 2];
    const char *rules = (const char *)allowed->data;
    if (check(name, allowed, &problem) < 0)
        return cli_usage_error("client", "%s; %s", problem.cause, problem.remedy);
    return adding ? add(words[1], name, words[3], rules) : change(name, words[2], rules);
}

static int run(int argc, char **argv, struct buffer *allowed)
{
    static const struct option options[] = {
        {"allow", required_argument, NULL, 'a'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'a')
            return cli_other_option(option, argv, help);
        if (strchr(optarg, ' '))
            return cli_usage_error("client", "bad pattern in '%s': no name holds a space",
                                   text_escape(optarg).text);
        buffer_format(allowed, "%s%s", allowed->data ? " " : "", optarg);
    }
    return dispatch(argv + optind, argc - optind, allowed);
}

int client_main(int argc, char **argv)
{
    struct buffer allowed = {0};
    int status = run(argc, argv, &allowed);
    buffer_free(&allowed);
    return status;
}
