#include "tools/lib/member_list.h"

#include <stdio.h>

#include "replication/base/text.h"

static bool read_member(json_t *member, struct member_list *list)
{
    int id;
    const char *address;
    int awaited;
    int lost;
    int replacement;
    int replicas;
    int witness;
    if (json_unpack(member, "{si ss sb sb si si sb}", "id", &id, "address", &address, "awaited",
                    &awaited, "lost", &lost, "heir", &replacement, "replicas", &replicas, "witness",
                    &witness) < 0 ||
        id < 1 || id > NODES_MAX || replacement < 0 || replacement > NODES_MAX)
        return false;

    roster_add(&list->roster, (node_id)id, address);
    list->awaited |= awaited ? nodeset_of((node_id)id) : 0;
    list->witnesses |= witness ? nodeset_of((node_id)id) : 0;
    list->lost |= lost ? nodeset_of((node_id)id) : 0;
    list->roster.members &= ~list->lost;
    list->replacements[id] = (node_id)replacement;
    list->replica_counts[id] = (uint32_t)replicas;
    return true;
}

static bool read_answer(json_t *answer, struct member_list *list)
{
    const char *cluster_id;
    int last_id;
    json_t *members;
    if (json_unpack(answer, "{ss si so}", "cluster", &cluster_id, "last_id", &last_id, "members",
                    &members) < 0 ||
        last_id < 1 || last_id > NODES_MAX)
        return false;

    *list = (struct member_list){.roster.last_id = (node_id)last_id};
    snprintf(list->cluster_id, sizeof list->cluster_id, "%s", cluster_id);
    size_t i;
    json_t *member;
    json_array_foreach(members, i, member) {
        if (!read_member(member, list))
            return false;
    }
    return true;
}

int member_list_request(const struct target *target, json_t *request, struct member_list *list,
                        json_t **answer, struct problem *problem)
{
    json_t *root;
    int rc = target_request(target, request, &root, problem);
    if (rc < 0)
        return rc;

    if (target_problem(root, problem)) {
        rc = problem->code;
    } else if (!read_answer(root, list)) {
        problem_set(problem, -EPROTO, "the node's list of members is malformed");
        rc = problem_remedy(problem, "use the isrfs program that the node runs");
    }
    if (rc == 0 && answer)
        *answer = root;
    else
        json_decref(root);
    return rc;
}

int member_list_fetch(const struct target *target, struct member_list *list,
                      struct problem *problem)
{
    return member_list_request(target, json_pack("{ss}", "command", "members"), list, NULL,
                               problem);
}

int member_list_check_known(const struct member_list *list, node_id id, struct problem *problem)
{
    nodeset known = list->roster.members | list->lost;
    if (nodeset_has(known, id))
        return 0;
    problem_set(problem, -EINVAL, "the cluster has no node %u%s", id,
                id <= list->roster.last_id ? " any more" : "");
    return problem_remedy(problem, "choose among %s", text_nodes(known).text);
}

int member_list_check_cluster(const struct member_list *list, const struct target *target,
                              const struct cluster *cluster, const char *path,
                              struct problem *problem)
{
    if (strcmp(cluster->id, list->cluster_id) == 0)
        return 0;
    problem_set(problem, -EINVAL, "%s belongs to another cluster than the one mounted at %s",
                text_escape(path).text, text_escape(target->mount_point).text);
    return problem_remedy(problem, "give the directory that 'isrfs init' made for this one");
}
