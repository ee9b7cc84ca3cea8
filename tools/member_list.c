#include "tools/member_list.h"

#include <stdio.h>

#include "replication/base/text.h"

static bool read_member(json_t *member, struct census *census)
{
    int id;
    const char *address;
    int awaited;
    int lost;
    int heir;
    int replicas;
    int witness;
    if (json_unpack(member, "{si ss sb sb si si sb}", "id", &id, "address", &address, "awaited",
                    &awaited, "lost", &lost, "heir", &heir, "replicas", &replicas, "witness",
                    &witness) < 0 ||
        id < 1 || id > NODES_MAX || heir < 0 || heir > NODES_MAX)
        return false;

    roster_add(&census->roster, (node_id)id, address);
    census->awaited |= awaited ? nodeset_of((node_id)id) : 0;
    census->witnesses |= witness ? nodeset_of((node_id)id) : 0;
    census->lost |= lost ? nodeset_of((node_id)id) : 0;
    census->roster.members &= ~census->lost;
    census->heirs[id] = (node_id)heir;
    census->replica_counts[id] = (uint32_t)replicas;
    return true;
}

static bool read_answer(json_t *answer, struct census *census)
{
    const char *cluster_id;
    int last_id;
    json_t *members;
    if (json_unpack(answer, "{ss si so}", "cluster", &cluster_id, "last_id", &last_id, "members",
                    &members) < 0 ||
        last_id < 1 || last_id > NODES_MAX)
        return false;

    *census = (struct census){.roster.last_id = (node_id)last_id};
    snprintf(census->cluster_id, sizeof census->cluster_id, "%s", cluster_id);
    size_t i;
    json_t *member;
    json_array_foreach(members, i, member) {
        if (!read_member(member, census))
            return false;
    }
    return true;
}

int census_order(const struct target *target, json_t *order, struct census *census, json_t **answer,
                 struct problem *problem)
{
    json_t *root;
    int rc = target_order(target, order, &root, problem);
    if (rc < 0)
        return rc;

    if (target_problem(root, problem)) {
        rc = problem->code;
    } else if (!read_answer(root, census)) {
        problem_set(problem, -EPROTO, "the node's list of members is malformed");
        rc = problem_remedy(problem, "use the isrfs program that the node runs");
    }
    if (rc == 0 && answer)
        *answer = root;
    else
        json_decref(root);
    return rc;
}

int census_take(const struct target *target, struct census *census, struct problem *problem)
{
    return census_order(target, json_pack("{ss}", "command", "members"), census, NULL, problem);
}

int census_check_known(const struct census *census, node_id id, struct problem *problem)
{
    nodeset known = census->roster.members | census->lost;
    if (nodeset_has(known, id))
        return 0;
    problem_set(problem, -EINVAL, "the cluster has no node %u%s", id,
                id <= census->roster.last_id ? " any more" : "");
    return problem_remedy(problem, "choose among %s", text_nodes(known).text);
}
