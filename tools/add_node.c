#include "tools/add_node.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "replication/base/text.h"
#include "replication/host/cluster_file.h"
#include "replication/host/directory.h"
#include "replication/metadata/command.h"
#include "tools/bootstrap.h"

struct entrant {
    const struct add_node *add_node;
    struct target target;
    struct member_list members;
    struct cluster cluster;
    struct credential authority;

    node_id id;
    bool admitted; /* By an earlier run, which did not get to keep the directory. */
    struct address_text address;
    struct node_settings settings;
};

static bool has_directory(const struct entrant *entrant, node_id id)
{
    char *path = memory_format("%s/%u", entrant->add_node->path, id);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static int check_cluster(struct entrant *entrant, struct problem *problem)
{
    if (strcmp(entrant->cluster.id, entrant->members.cluster_id) == 0)
        return 0;
    problem_set(problem, -EINVAL, "%s belongs to another cluster than the one mounted at %s",
                text_escape(entrant->add_node->path).text,
                text_escape(entrant->target.mount_point).text);
    return problem_remedy(problem, "give the directory that 'isrfs init' made for this one");
}

static int choose_address(struct entrant *entrant, struct problem *problem)
{
    const struct add_node *add_node = entrant->add_node;
    const struct member_list *members = &entrant->members;
    if (add_node->replaced && member_list_check_known(members, add_node->replaced, problem) < 0)
        return problem->code;
    const char *address =
        add_node->address ? add_node->address : members->roster.address[add_node->replaced];
    return cluster_file_check_address(address, &entrant->address, problem);
}

static node_id find_occupant(const struct entrant *entrant)
{
    const struct roster *roster = &entrant->members.roster;
    NODESET_FOREACH(id, roster->members & ~nodeset_of(entrant->add_node->replaced)) {
        if (strcmp(roster->address[id], entrant->address.text) == 0)
            return id;
    }
    return 0;
}

static int choose_id(struct entrant *entrant, struct problem *problem)
{
    const struct member_list *members = &entrant->members;
    node_id replaced = entrant->add_node->replaced;
    node_id occupant = find_occupant(entrant);
    bool as_asked = replaced
                        ? members->replacements[replaced] == occupant
                        : nodeset_has(members->witnesses, occupant) == entrant->add_node->witness;
    entrant->admitted =
        nodeset_has(members->awaited, occupant) && !has_directory(entrant, occupant) && as_asked;
    entrant->id = entrant->admitted ? occupant : members->roster.last_id + 1;
    if (entrant->admitted)
        return 0;

    if (members->replacements[replaced]) {
        problem_set(problem, -EEXIST, "node %u is already being replaced, by node %u", replaced,
                    members->replacements[replaced]);
        return problem_remedy(problem, "start that one, or replace it in turn");
    }
    if (occupant) {
        problem_set(problem, -EADDRINUSE, "duplicate address: node %u is already at %s", occupant,
                    entrant->address.text);
        return problem_remedy(problem, "give the new node a host or a port of its own; if the old "
                                       "one is dead, use 'isrfs node replace'");
    }
    if (entrant->id > NODES_MAX)
        return refusal_explain(REFUSAL_NODE_LIMIT, problem);
    if (!has_directory(entrant, entrant->id))
        return 0;
    problem_set(problem, -EEXIST, "%s/%u already exists, though the cluster has had no node %u",
                text_escape(entrant->add_node->path).text, entrant->id, entrant->id);
    return problem_remedy(problem, "nothing is overwritten: move it away");
}

static bool read_model(const struct entrant *entrant, node_id id, struct node_settings *settings)
{
    struct problem problem;
    char *path = memory_format("%s/%u", entrant->add_node->path, id);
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
static int choose_settings(struct entrant *entrant, struct problem *problem)
{
    struct node_settings *settings = &entrant->settings;
    bool found = read_model(entrant, entrant->add_node->replaced, settings);
    for (node_id id = 1; id < entrant->id && !found; id++)
        found = read_model(entrant, id, settings);
    if (!found)
        settings_node_defaults(settings);
    if (!suits_any_host(settings->listen, entrant->address.text))
        settings->listen[0] = '\0';
    return settings_parse(entrant->add_node->settings, NULL, settings, problem);
}

static int propose(struct entrant *entrant, struct problem *problem)
{
    json_t *order =
        json_pack("{ss si ss si sb}", "command", "add-node", "node", (int)entrant->id, "address",
                  entrant->address.text, "replaced", (int)entrant->add_node->replaced, "witness",
                  entrant->add_node->witness);
    return member_list_order(&entrant->target, order, &entrant->members, NULL, problem);
}

/* The directory is written first, and taken back if the cluster refuses. */
static int admit(struct entrant *entrant, struct problem *problem)
{
    struct roster *joined = &entrant->cluster.joined;
    *joined = entrant->members.roster;
    roster_add(joined, entrant->id, entrant->address.text);
    joined->last_id = entrant->id;
    joined->members &= roster_ids(entrant->id) & ~nodeset_of(entrant->add_node->replaced);

    struct staged_files staged;
    staged_files_begin(&staged);
    bootstrap_staged_files_node(&staged, entrant->add_node->path, &entrant->cluster,
                                &entrant->settings, &entrant->authority);
    if (staged.problem.code == 0 && !entrant->admitted)
        propose(entrant, &staged.problem);
    return staged_files_end(&staged, problem);
}

int add_node_run(const struct add_node *add_node, struct roster *joined, struct problem *problem)
{
    struct entrant *entrant = memory_zeroed(sizeof *entrant);
    entrant->add_node = add_node;
    int rc = target_find_mount(add_node->mount_point, &entrant->target, problem);
    if (rc == 0)
        rc = bootstrap_read(add_node->path, &entrant->cluster, &entrant->authority, problem);
    if (rc == 0)
        rc = member_list_take(&entrant->target, &entrant->members, problem);

    static int (*const steps[])(struct entrant *, struct problem *) = {
        check_cluster, choose_address, choose_id, choose_settings, admit,
    };
    for (size_t i = 0; rc == 0 && i < COUNT_OF(steps); i++)
        rc = steps[i](entrant, problem);

    *joined = entrant->cluster.joined;
    credential_free(&entrant->authority);
    free(entrant);
    return rc;
}
