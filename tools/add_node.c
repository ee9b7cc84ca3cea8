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
    const struct admission *admission;
    struct target target;
    struct census census;
    struct cluster cluster;
    struct credential authority;

    node_id id;
    bool admitted; /* By an earlier run, which did not get to keep the directory. */
    struct address_text address;
    struct node_settings settings;
};

static bool has_directory(const struct entrant *entrant, node_id id)
{
    char *path = memory_format("%s/%u", entrant->admission->path, id);
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static int check_cluster(struct entrant *entrant, struct problem *problem)
{
    if (strcmp(entrant->cluster.id, entrant->census.cluster_id) == 0)
        return 0;
    problem_set(problem, -EINVAL, "%s belongs to another cluster than the one mounted at %s",
                text_escape(entrant->admission->path).text,
                text_escape(entrant->target.mount_point).text);
    return problem_remedy(problem, "give the directory that 'isrfs init' made for this one");
}

static int choose_address(struct entrant *entrant, struct problem *problem)
{
    const struct admission *admission = entrant->admission;
    const struct census *census = &entrant->census;
    if (admission->replaced && census_check_known(census, admission->replaced, problem) < 0)
        return problem->code;
    const char *address =
        admission->address ? admission->address : census->roster.address[admission->replaced];
    return description_check_address(address, &entrant->address, problem);
}

static node_id find_occupant(const struct entrant *entrant)
{
    const struct roster *roster = &entrant->census.roster;
    NODESET_FOREACH(id, roster->members & ~nodeset_of(entrant->admission->replaced)) {
        if (strcmp(roster->address[id], entrant->address.text) == 0)
            return id;
    }
    return 0;
}

static int choose_id(struct entrant *entrant, struct problem *problem)
{
    const struct census *census = &entrant->census;
    node_id replaced = entrant->admission->replaced;
    node_id occupant = find_occupant(entrant);
    bool as_asked = replaced
                        ? census->heirs[replaced] == occupant
                        : nodeset_has(census->witnesses, occupant) == entrant->admission->witness;
    entrant->admitted =
        nodeset_has(census->awaited, occupant) && !has_directory(entrant, occupant) && as_asked;
    entrant->id = entrant->admitted ? occupant : census->roster.last_id + 1;
    if (entrant->admitted)
        return 0;

    if (census->heirs[replaced]) {
        problem_set(problem, -EEXIST, "node %u is already being replaced, by node %u", replaced,
                    census->heirs[replaced]);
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
                text_escape(entrant->admission->path).text, entrant->id, entrant->id);
    return problem_remedy(problem, "nothing is overwritten: move it away");
}

static bool read_model(const struct entrant *entrant, node_id id, struct node_settings *settings)
{
    struct problem problem;
    char *path = memory_format("%s/%u", entrant->admission->path, id);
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
    bool found = read_model(entrant, entrant->admission->replaced, settings);
    for (node_id id = 1; id < entrant->id && !found; id++)
        found = read_model(entrant, id, settings);
    if (!found)
        settings_node_defaults(settings);
    if (!suits_any_host(settings->listen, entrant->address.text))
        settings->listen[0] = '\0';
    return settings_parse(entrant->admission->settings, NULL, settings, problem);
}

static int propose(struct entrant *entrant, struct problem *problem)
{
    json_t *order =
        json_pack("{ss si ss si sb}", "command", "add-node", "node", (int)entrant->id, "address",
                  entrant->address.text, "replaced", (int)entrant->admission->replaced, "witness",
                  entrant->admission->witness);
    return census_order(&entrant->target, order, &entrant->census, NULL, problem);
}

/* The directory is written first, and taken back if the cluster refuses. */
static int admit(struct entrant *entrant, struct problem *problem)
{
    struct roster *joined = &entrant->cluster.joined;
    *joined = entrant->census.roster;
    roster_add(joined, entrant->id, entrant->address.text);
    joined->last_id = entrant->id;
    joined->members &= roster_ids(entrant->id) & ~nodeset_of(entrant->admission->replaced);

    struct draft draft;
    draft_begin(&draft);
    founding_draft_node(&draft, entrant->admission->path, &entrant->cluster, &entrant->settings,
                        &entrant->authority);
    if (draft.problem.code == 0 && !entrant->admitted)
        propose(entrant, &draft.problem);
    return draft_end(&draft, problem);
}

int admission_run(const struct admission *admission, struct roster *joined, struct problem *problem)
{
    struct entrant *entrant = memory_zeroed(sizeof *entrant);
    entrant->admission = admission;
    int rc = target_find_mount(admission->mount_point, &entrant->target, problem);
    if (rc == 0)
        rc = founding_read(admission->path, &entrant->cluster, &entrant->authority, problem);
    if (rc == 0)
        rc = census_take(&entrant->target, &entrant->census, problem);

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
