#include "tools/lib/add_node.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "replication/base/text.h"
#include "replication/host/cluster_file.h"
#include "replication/host/directory.h"
#include "replication/metadata/command.h"
#include "tools/lib/bootstrap.h"

struct new_node {
    const struct add_node_options *options;
    struct target target;
    struct member_list members;
    struct cluster cluster;
    struct credential authority;

    node_number number;
    bool admitted; /* By an earlier run, which did not get to keep the directory. */
    struct address_text address;
    struct node_settings settings;
};

static bool has_directory(const struct new_node *node, node_number number)
{
    char *path = memory_format("%s/%u", node->options->path, number);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static int check_cluster(struct new_node *node, struct problem *problem)
{
    return member_list_check_cluster(&node->members, &node->target, &node->cluster,
                                     node->options->path, problem);
}

static int choose_address(struct new_node *node, struct problem *problem)
{
    const struct add_node_options *options = node->options;
    const struct member_list *members = &node->members;
    if (options->replaced && member_list_check_known(members, options->replaced, problem) < 0)
        return problem->code;
    const char *address = options->address ? options->address
                                           : members->roster.address[node_id_of(options->replaced)];
    return cluster_file_check_address(address, &node->address, problem);
}

static int choose_id(struct new_node *node, struct problem *problem)
{
    const struct member_list *members = &node->members;
    const struct roster *roster = &members->roster;
    node_id replaced = node_id_of(node->options->replaced);
    node_id occupant = member_list_find(members, node->address.text, replaced);
    bool as_asked = replaced ? members->replacements[replaced] == occupant
                             : nodeset_has(members->witnesses, occupant) == node->options->witness;
    node->admitted = nodeset_has(members->awaited, occupant) &&
                     strcmp(roster->address[occupant], node->address.text) == 0 &&
                     !has_directory(node, roster_number(roster, occupant)) && as_asked;
    node->number = node->admitted
                       ? roster_number(roster, occupant)
                       : node_number_after(members->last_number, roster->members | members->lost);
    if (node->admitted)
        return 0;

    if (members->replacements[replaced]) {
        problem_set(problem, -EEXIST, "node %u is already being replaced, by node %u",
                    node->options->replaced,
                    roster_number(roster, members->replacements[replaced]));
        return problem_remedy(problem, "start that one, or replace it in turn");
    }
    if (occupant) {
        problem_set(problem, -EADDRINUSE, "duplicate address: node %u is already at %s",
                    roster_number(roster, occupant), node->address.text);
        return problem_remedy(problem, "give the new node a host or a port of its own; if the old "
                                       "one is dead, use 'isrfs node replace'");
    }
    if (!node->number)
        return refusal_explain(REFUSAL_NODE_LIMIT, problem);
    if (!has_directory(node, node->number))
        return 0;
    problem_set(problem, -EEXIST, "%s/%u already exists, though the cluster has had no node %u",
                text_escape(node->options->path).text, node->number, node->number);
    return problem_remedy(problem, "nothing is overwritten: move it away");
}

static bool read_settings_of(const struct new_node *node, node_number number,
                             struct node_settings *settings)
{
    struct problem problem;
    char *path = memory_format("%s/%u", node->options->path, number);
    settings_node_defaults(settings);
    int rc = node_directory_read_settings(path, settings, &problem);
    free(path);
    return rc == 0;
}

/* Only "every interface, on this port" can mean the same on another host. */
static bool suits_any_host(const char *listen, const char *address)
{
    struct address listening;
    struct address reached;
    struct problem problem;
    return address_parse(listen, &listening, &problem) == 0 &&
           address_parse(address, &reached, &problem) == 0 && address_is_wildcard(&listening) &&
           listening.port == reached.port;
}

/* What `init --set` chose for every node is recorded only in the nodes' own directories. */
static int choose_settings(struct new_node *node, struct problem *problem)
{
    struct node_settings *settings = &node->settings;
    bool found = read_settings_of(node, node->options->replaced, settings);
    const struct roster *roster = &node->members.roster;
    nodeset others = roster->members | roster->shut_out;
    for (node_id id; !found && (id = node_numbers_take_first(&roster->numbers, &others));)
        found = read_settings_of(node, roster_number(roster, id), settings);
    if (!found)
        settings_node_defaults(settings);
    if (!suits_any_host(settings->listen, node->address.text))
        settings->listen[0] = '\0';
    return settings_parse(node->options->settings, NULL, settings, problem);
}

static int propose(struct new_node *node, struct problem *problem)
{
    json_t *request = json_pack("{ss si ss si sb}", "command", "add-node", "node",
                                (int)node->number, "address", node->address.text, "replaced",
                                (int)node->options->replaced, "witness", node->options->witness);
    return member_list_request(&node->target, request, &node->members, NULL, problem);
}

/* The directory is written first, and taken back if the cluster refuses. */
static int admit(struct new_node *node, struct problem *problem)
{
    struct roster *joined = &node->cluster.joined;
    *joined = node->members.roster;
    node_id id = node_id_of(node->number);
    roster_advance(joined, id, node_lap_of(node->number));
    roster_add(joined, id, node->address.text);
    roster_remove(joined, nodeset_of(node_id_of(node->options->replaced)));

    struct staged_files staged;
    staged_files_begin(&staged);
    bootstrap_stage_node(&staged, node->options->path, &node->cluster, id, &node->settings,
                         &node->authority);
    if (staged.problem.code == 0 && !node->admitted)
        propose(node, &staged.problem);
    return staged_files_end(&staged, problem);
}

int add_node_run(const struct add_node_options *options, struct roster *joined, node_id *id,
                 struct problem *problem)
{
    struct new_node *node = memory_zeroed(sizeof *node);
    node->options = options;
    int rc = target_find_mount(options->mount_point, &node->target, problem);
    if (rc == 0)
        rc = bootstrap_read(options->path, &node->cluster, &node->authority, problem);
    if (rc == 0)
        rc = member_list_fetch(&node->target, &node->members, problem);

    static int (*const steps[])(struct new_node *, struct problem *) = {
        check_cluster, choose_address, choose_id, choose_settings, admit,
    };
    for (size_t i = 0; rc == 0 && i < COUNT_OF(steps); i++)
        rc = steps[i](node, problem);

    *joined = node->cluster.joined;
    *id = node_id_of(node->number);
    credential_free(&node->authority);
    free(node);
    return rc;
}
