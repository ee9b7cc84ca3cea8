#include "fs/virtual/control_request.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/virtual/control_protocol.h"
#include "replication/base/text.h"
#include "replication/metadata/rules.h"

static int malformed(struct problem *problem, const char *detail)
{
    problem_set(problem, -EINVAL, "malformed order: %s", text_escape(detail).text);
    return problem_remedy(problem, "leave the control file to the isrfs command");
}

static int check_names(json_t *names, struct problem *problem)
{
    if (json_array_size(names) == 0 || json_array_size(names) > PARTITIONS_MAX)
        return malformed(problem, "it names no partitions, or too many");

    size_t i;
    json_t *name;
    json_array_foreach(names, i, name) {
        if (!json_is_string(name) || !metadata_valid_partition_name(json_string_value(name)))
            return refusal_explain(REFUSAL_PARTITION_NAME, problem);
    }
    return 0;
}

static node_id name_member(struct control_request *request, json_int_t number)
{
    if (number)
        request->named[request->named_count++] = (node_number)number;
    return node_id_of((node_number)number);
}

static int parse_replicas(struct control_request *request, const json_t *replicas, uint32_t *count,
                          node_id *nodes, struct problem *problem)
{
    if (!json_is_array(replicas) || json_array_size(replicas) > REPLICAS_MAX)
        return refusal_explain(REFUSAL_REPLICAS, problem);

    size_t i;
    json_t *replica;
    json_array_foreach(replicas, i, replica) {
        json_int_t id = json_integer_value(replica);
        if (id < 1 || id > NODE_NUMBER_MAX)
            return refusal_explain(REFUSAL_REPLICAS, problem);
        nodes[(*count)++] = name_member(request, id);
    }
    return 0;
}

static int parse_create(json_t *root, struct control_request *request, struct problem *problem)
{
    json_t *replicas;
    int mode;
    const char *settings;
    json_error_t error;
    if (json_unpack_ex(root, &error, 0, "{so si ss}", "replicas", &replicas, "mode", &mode,
                       "settings", &settings) < 0)
        return malformed(problem, error.text);

    struct command *command = &request->command;
    command->type = COMMAND_CREATE_PARTITION;
    command->attributes.mode = (uint32_t)mode & ACCESSPERMS;
    if (parse_replicas(request, replicas, &command->replica_count, command->replicas, problem) < 0)
        return problem->code;
    request->type = CONTROL_CREATE;
    return settings_parse((struct slice){(const uint8_t *)settings, strlen(settings)},
                          &command->patch, NULL, problem);
}

static int parse_elect(json_t *root, struct control_request *request, struct problem *problem)
{
    json_int_t leader;
    int unclean;
    json_error_t error;
    if (json_unpack_ex(root, &error, 0, "{sI sb}", "leader", &leader, "unclean", &unclean) < 0)
        return malformed(problem, error.text);
    if (leader < 0 || leader > NODE_NUMBER_MAX)
        return malformed(problem, "the leader is no node id");
    request->type = CONTROL_ELECT;
    request->leader = name_member(request, leader);
    request->unclean = unclean;
    return 0;
}

static int parse_reassign(json_t *root, struct control_request *request, struct problem *problem)
{
    request->type = CONTROL_REASSIGN;
    request->command.balancing = json_is_true(json_object_get(root, "balancing"));
    return parse_replicas(request, json_object_get(root, "replicas"), &request->placement.count,
                          request->placement.nodes, problem);
}

static int parse_node_change(json_t *root, enum control_type type, struct control_request *request,
                             struct problem *problem)
{
    json_int_t node;
    json_int_t replaced = 0;
    int witness = false;
    const char *address = "";
    json_error_t error;
    if (json_unpack_ex(root, &error, 0, "{sI s?s s?I s?b}", "node", &node, "address", &address,
                       "replaced", &replaced, "witness", &witness) < 0)
        return malformed(problem, error.text);
    if (node < 1 || node > NODE_NUMBER_MAX || replaced < 0 || replaced > NODE_NUMBER_MAX)
        return refusal_explain(REFUSAL_NO_NODE, problem);
    if (strlen(address) > ADDRESS_BYTES_MAX)
        return refusal_explain(REFUSAL_ADDRESS, problem);

    struct command *command = &request->command;
    request->type = type;
    command->type = type == CONTROL_ADD_NODE    ? COMMAND_ADD_NODE
                    : type == CONTROL_MOVE_NODE ? COMMAND_MOVE_NODE
                                                : COMMAND_REMOVE_NODE;
    command->node = node_id_of((node_number)node);
    command->lap = node_lap_of((node_number)node);
    command->replaced = name_member(request, replaced);
    command->witness = witness;
    memcpy(command->address, address, strlen(address) + 1);
    return 0;
}

static int parse_client_change(json_t *root, enum command_type type,
                               struct control_request *request, struct problem *problem)
{
    const char *name;
    json_t *rules = NULL;
    json_int_t id = 0, expiry_s = 0;
    json_error_t error;
    if (json_unpack_ex(root, &error, 0, "{ss s?o s?I s?I}", "name", &name, "rules", &rules, "id",
                       &id, "expiry", &expiry_s) < 0)
        return malformed(problem, error.text);
    if (!client_name_valid(name))
        return refusal_explain(REFUSAL_CLIENT_NAME, problem);
    if (json_string_length(rules) > RULES_BYTES_MAX || expiry_s < 0 || expiry_s > INT64_MAX / 1000)
        return malformed(problem, "the rights are too long, or the expiry is no date");

    request->type = CONTROL_CHANGE_CLIENT;
    request->rules = json_incref(rules);
    request->command = (struct command){
        .type = type,
        .target = (client_id)id,
        .certificate_expiry_s = expiry_s,
        .rules = {(const uint8_t *)json_string_value(rules), json_string_length(rules)},
    };
    memcpy(request->command.name, name, strlen(name) + 1);
    return 0;
}

static int parse_verify(json_t *root, struct control_request *request, struct problem *problem)
{
    json_int_t node, file, position, end = 0;
    json_error_t error;
    if (json_unpack_ex(root, &error, 0, "{sI sI sI s?I}", "node", &node, "file", &file, "position",
                       &position, "digest_end", &end) < 0)
        return malformed(problem, error.text);
    if (node < 1 || node > NODE_NUMBER_MAX || file < 0 || position < 0 || end < 0 ||
        json_array_size(request->names) != 1)
        return malformed(problem, "it names no one place in one replica");
    request->type = CONTROL_VERIFY;
    request->replica = name_member(request, node);
    request->verification = (struct verification){
        .file = (uint64_t)file, .position = (uint64_t)position, .digest_end = (uint64_t)end};
    return 0;
}

static int parse_root(json_t *root, struct control_request *request, struct problem *problem)
{
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version != CONTROL_VERSION) {
        problem_set(problem, -EPROTONOSUPPORT, "the order has version %lld, and this node takes %d",
                    version, CONTROL_VERSION);
        return problem_remedy(problem, "use the isrfs program that the node runs");
    }
    const char *command;
    json_error_t error;
    if (json_unpack_ex(root, &error, 0, "{ss}", "command", &command) < 0)
        return malformed(problem, error.text);
    if (strcmp(command, "members") == 0) {
        request->type = CONTROL_MEMBERS;
        return 0;
    }
    if (strcmp(command, "add-node") == 0)
        return parse_node_change(root, CONTROL_ADD_NODE, request, problem);
    if (strcmp(command, "remove-node") == 0)
        return parse_node_change(root, CONTROL_REMOVE_NODE, request, problem);
    if (strcmp(command, "move-node") == 0)
        return parse_node_change(root, CONTROL_MOVE_NODE, request, problem);
    if (strcmp(command, "add-client") == 0)
        return parse_client_change(root, COMMAND_ADD_CLIENT, request, problem);
    if (strcmp(command, "set-client") == 0)
        return parse_client_change(root, COMMAND_SET_CLIENT, request, problem);
    if (strcmp(command, "remove-client") == 0)
        return parse_client_change(root, COMMAND_REMOVE_CLIENT, request, problem);

    request->names = json_object_get(root, "names");
    int rc = check_names(request->names, problem);
    if (rc < 0)
        return rc;
    if (strcmp(command, "create") == 0)
        return parse_create(root, request, problem);
    if (strcmp(command, "elect") == 0)
        return parse_elect(root, request, problem);
    if (strcmp(command, "reassign") == 0)
        return parse_reassign(root, request, problem);
    if (strcmp(command, "verify") == 0)
        return parse_verify(root, request, problem);
    if (strcmp(command, "await-move") == 0) {
        request->type = CONTROL_AWAIT_MOVE;
        return 0;
    }
    return malformed(problem, "unknown command");
}

int control_request_parse(struct slice text, struct control_request *request,
                          struct problem *problem)
{
    *request = (struct control_request){0};
    json_error_t error;
    json_t *root = json_loadb((const char *)text.data, text.size, 0, &error);
    if (!root)
        return malformed(problem, error.text);
    int rc = parse_root(root, request, problem);
    request->names = rc == 0 ? json_incref(request->names) : NULL;
    json_decref(root);
    return rc;
}

void control_request_free(struct control_request *request)
{
    json_decref(request->names);
    json_decref(request->rules);
    request->names = request->rules = NULL;
}

const char *control_request_name(const struct control_request *request, size_t index)
{
    return json_string_value(json_array_get(request->names, index));
}

static int check_member(const struct metadata *metadata, node_number number,
                        struct problem *problem)
{
    if (metadata_has_member(metadata, number))
        return 0;
    problem_set(problem, -EINVAL, "the cluster has no node %u", number);
    return problem_remedy(problem, "choose among %s",
                          metadata_nodes_text(metadata, metadata->members).text);
}

int control_request_check(const struct control_request *request, const struct metadata *metadata,
                          struct problem *problem)
{
    size_t count = json_array_size(request->names);
    for (size_t i = 0; i < count; i++) {
        bool exists = metadata_partition_named(metadata, control_request_name(request, i));
        if (exists && request->type == CONTROL_CREATE) {
            problem_set(problem, -EEXIST, "partition %s already exists",
                        control_request_name(request, i));
            return problem_remedy(problem, "choose another name");
        }
        if (!exists && request->type != CONTROL_CREATE)
            return problem_set(problem, -ENOENT, "there is no partition %s",
                               control_request_name(request, i));
    }
    for (uint32_t i = 0; i < request->named_count; i++) {
        if (check_member(metadata, request->named[i], problem) < 0)
            return problem->code;
    }
    if (request->type == CONTROL_CREATE &&
        HASH_CNT(by_id, metadata->partitions) + count > PARTITIONS_MAX)
        return refusal_explain(REFUSAL_PARTITION_LIMIT, problem);
    return 0;
}

json_t *control_problem_as_json(const struct problem *problem)
{
    if (!problem->code)
        return NULL;
    return json_pack("{si so so}", "errno", -problem->code, "cause",
                     json_string_nocheck(problem->cause), "remedy",
                     json_string_nocheck(problem->remedy));
}

void control_answer(json_t *answer, struct call *call)
{
    char *text = json_dumps(answer, JSON_COMPACT);
    json_decref(answer);
    call->bytes = (struct slice){(const uint8_t *)text, text ? strlen(text) : 0};
    call_finish(call, text ? 0 : -EIO);
    free(text);
}
