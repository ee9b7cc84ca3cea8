#include "tools/lib/member_list.h"

#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"
#include "replication/net/socket.h"

static bool read_member(json_t *member, struct member_list *list)
{
    int number;
    const char *address;
    int awaited;
    int lost;
    int replacement;
    int replicas;
    int witness;
    if (json_unpack(member, "{si ss sb sb si si sb}", "id", &number, "address", &address, "awaited",
                    &awaited, "lost", &lost, "heir", &replacement, "replicas", &replicas, "witness",
                    &witness) < 0 ||
        number < 1 || number > NODE_NUMBER_MAX || replacement < 0 || replacement > NODE_NUMBER_MAX)
        return false;

    node_id id = node_numbers_put(&list->roster.numbers, (node_number)number);
    roster_add(&list->roster, id, address);
    list->awaited |= awaited ? nodeset_of(id) : 0;
    list->witnesses |= witness ? nodeset_of(id) : 0;
    list->lost |= lost ? nodeset_of(id) : 0;
    list->replacements[id] = node_id_of((node_number)replacement);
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
        last_id < 1 || last_id > NODE_NUMBER_MAX)
        return false;

    *list = (struct member_list){.last_number = (node_number)last_id};
    for (int number = MAX(last_id - NODES_MAX, 0) + 1; number <= last_id; number++)
        node_numbers_put(&list->roster.numbers, (node_number)number);
    snprintf(list->cluster_id, sizeof list->cluster_id, "%s", cluster_id);
    size_t i;
    json_t *member;
    json_array_foreach(members, i, member) {
        if (!read_member(member, list))
            return false;
    }
    nodeset used = roster_ids(MIN(list->last_number, NODES_MAX));
    roster_remove(&list->roster, list->lost | (used & ~list->roster.members));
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

/* As this host resolves them. */
static bool is_alias(const char *left, const char *right)
{
    struct address first, second;
    struct endpoints firsts, seconds;
    struct problem problem;
    if (address_parse(left, &first, &problem) < 0 || address_parse(right, &second, &problem) < 0 ||
        first.port != second.port || socket_resolve(&first, &firsts) != 0 ||
        socket_resolve(&second, &seconds) != 0)
        return false;
    for (size_t i = 0; i < firsts.count; i++) {
        for (size_t k = 0; k < seconds.count; k++) {
            if (strcmp(socket_address(&firsts.at[i]).host, socket_address(&seconds.at[k]).host) ==
                0)
                return true;
        }
    }
    return false;
}

node_id member_list_find(const struct member_list *list, const char *address, node_id except)
{
    NODESET_FOREACH(id, list->roster.members & ~nodeset_of(except)) {
        const char *own = list->roster.address[id];
        if (strcmp(own, address) == 0 || is_alias(own, address))
            return id;
    }
    return 0;
}

int member_list_check_known(const struct member_list *list, node_number number,
                            struct problem *problem)
{
    nodeset known = list->roster.members | list->lost;
    node_id id = node_id_of(number);
    if (nodeset_has(known, id) && roster_number(&list->roster, id) == number)
        return 0;
    problem_set(problem, -EINVAL, "the cluster has no node %u%s", number,
                number <= list->last_number ? " any more" : "");
    return problem_remedy(problem, "choose among %s",
                          node_numbers_text(&list->roster.numbers, known).text);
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
