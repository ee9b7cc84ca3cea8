#include "replication/host/cluster_file.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/text.h"

enum { CLUSTER_FILE_VERSION = 2 };

int cluster_file_check_address(const char *address, struct address_text *canonical,
                               struct problem *problem)
{
    struct address parsed;
    int rc = address_parse(address, &parsed, problem);
    if (rc < 0)
        return rc;

    *canonical = address_format(&parsed);
    if (!address_is_wildcard(&parsed))
        return 0;
    problem_set(problem, -EINVAL, "bad address '%s': no peer can connect to it", canonical->text);
    return problem_remedy(problem,
                          "give the host's own name or address; to use every "
                          "interface, add --set listen=0.0.0.0:%u",
                          parsed.port);
}

int cluster_file_add_node(struct cluster *cluster, const char *address, struct problem *problem)
{
    if (cluster->node_count == NODES_MAX) {
        problem_set(problem, -EINVAL, "a cluster has %d nodes at most", NODES_MAX);
        return problem_remedy(problem, "give fewer addresses");
    }
    struct address_text canonical;
    int rc = cluster_file_check_address(address, &canonical, problem);
    if (rc < 0)
        return rc;
    for (node_id id = 1; id <= cluster->node_count; id++) {
        if (strcmp(cluster->address[id], canonical.text) != 0)
            continue;
        problem_set(problem, -EINVAL, "duplicate address: nodes %u and %u would both be at %s", id,
                    cluster->node_count + 1, canonical.text);
        return problem_remedy(problem, "give each node a host or a port of its own");
    }
    memcpy(cluster->address[++cluster->node_count], canonical.text, sizeof canonical.text);
    return 0;
}

void cluster_file_set_home(struct cluster *cluster, const char *path)
{
    bool usable = strlen(path) <= CLUSTER_HOME_BYTES_MAX && text_is_shell_word(path);
    snprintf(cluster->home, sizeof cluster->home, "%s", usable ? path : "");
}

static json_t *format_defaults(const struct settings_patch *defaults)
{
    json_t *lines = json_array();
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!(defaults->given & (1U << setting)))
            continue;
        struct buffer line = {0};
        buffer_format(&line, "%s=", settings_name(setting));
        settings_format_value(&line, setting, defaults->value[setting]);
        json_array_append_new(lines, json_string((const char *)line.data));
        buffer_free(&line);
    }
    return lines;
}

/* The address of each id, or null for one that was shut out. Only nodes that were added later have
 * this list. */
static json_t *format_joined(const struct roster *joined)
{
    json_t *addresses = joined->members ? json_array() : NULL;
    NODESET_FOREACH(id, roster_ids(MIN(roster_last_number(joined), NODES_MAX)))
        json_array_append_new(addresses, nodeset_has(joined->members, id)
                                             ? json_string(joined->address[id])
                                             : json_null());
    return addresses;
}

/* The lap of each of those, once any is above 0. */
static json_t *format_laps(const struct roster *joined)
{
    json_t *laps = roster_last_number(joined) > NODES_MAX ? json_array() : NULL;
    for (node_id id = 1; laps && id <= NODES_MAX; id++)
        json_array_append_new(laps, json_integer(joined->numbers.laps[id]));
    return laps;
}

void cluster_file_format(struct buffer *text, const struct cluster *cluster, node_id self)
{
    json_t *addresses = json_array();
    for (node_id id = 1; id <= cluster->node_count; id++)
        json_array_append_new(addresses, json_string(cluster->address[id]));

    json_t *root = json_pack(
        "{si ss sI si so so so* so* ss* ss*}", "version", CLUSTER_FILE_VERSION, "cluster",
        cluster->id, "founded_ns", (json_int_t)cluster->founded_ns, "node",
        (int)node_number_at(self, cluster_lap(cluster, self)), "addresses", addresses, "defaults",
        format_defaults(&cluster->defaults), "joined", format_joined(&cluster->joined), "laps",
        format_laps(&cluster->joined), "home", cluster->home[0] ? cluster->home : NULL, "client",
        cluster->client[0] ? cluster->client : NULL);
    char *dumped = json_dumps(root, JSON_INDENT(2));
    assert(dumped);
    buffer_format(text, "%s\n", dumped);
    free(dumped);
    json_decref(root);
}

static int parse_addresses(const json_t *addresses, struct cluster *cluster,
                           struct problem *problem)
{
    if (json_array_size(addresses) == 0)
        return problem_set(problem, -EINVAL, "it lists no addresses");
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < json_array_size(addresses); i++) {
        const char *address = json_string_value(json_array_get(addresses, i));
        rc = cluster_file_add_node(cluster, address ? address : "", problem);
    }
    return rc;
}

static int parse_joined(const json_t *addresses, struct cluster *cluster, struct problem *problem)
{
    size_t count = json_array_size(addresses);
    if (count < MIN(cluster->node_count + !cluster->client[0], NODES_MAX) || count > NODES_MAX)
        return problem_set(problem, -EINVAL, "it has an impossible list of the members it joined");
    for (node_id id = 1; id <= count; id++) {
        const json_t *address = json_array_get(addresses, id - 1);
        if (json_is_null(address))
            continue;
        struct address_text canonical;
        const char *text = json_is_string(address) ? json_string_value(address) : "";
        if (cluster_file_check_address(text, &canonical, problem) < 0)
            return problem->code;
        roster_add(&cluster->joined, id, canonical.text);
    }
    roster_remove(&cluster->joined, roster_ids((node_id)count) & ~cluster->joined.members);
    return 0;
}

static int parse_laps(const json_t *laps, struct roster *joined, struct problem *problem)
{
    bool valid = json_array_size(laps) == NODES_MAX && roster_last_number(joined) == NODES_MAX;
    for (node_id id = 1; valid && id <= NODES_MAX; id++) {
        const json_t *lap = json_array_get(laps, id - 1);
        valid = json_is_integer(lap) && (uint64_t)json_integer_value(lap) <= LAP_MAX;
        joined->numbers.laps[id] = (uint32_t)json_integer_value(lap);
    }
    return valid ? 0 : problem_set(problem, -EINVAL, "it has an impossible list of laps");
}

static bool has_address(const struct cluster *cluster, json_int_t node)
{
    const struct roster *joined = &cluster->joined;
    if (cluster->client[0])
        return node == 0;
    if (joined->shut_out || joined->members) {
        node_id id = node > cluster->node_count ? node_id_of((node_number)node) : 0;
        return nodeset_has(joined->members, id) && roster_number(joined, id) == node;
    }
    return node >= 0 && node <= cluster->node_count;
}

/* Release 1.0.0 wrote every time without a unit, which a small retention.ms now needs. */
static const char *missing_unit(const char *line)
{
    static const char key[] = "retention.ms=";
    bool bare = strncmp(line, key, strlen(key)) == 0 && isdigit((uint8_t)line[strlen(key)]) &&
                isdigit((uint8_t)line[strlen(line) - 1]);
    return bare ? "ms" : "";
}

static int parse_defaults(const json_t *defaults, json_int_t version, struct cluster *cluster,
                          struct problem *problem)
{
    if (!json_is_array(defaults))
        return problem_set(problem, -EINVAL, "its defaults are not a list");
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < json_array_size(defaults); i++) {
        const char *line = json_string_value(json_array_get(defaults, i));
        if (!line)
            return problem_set(problem, -EINVAL, "one of its defaults is not a string");
        struct buffer text = {0};
        buffer_format(&text, "%s%s", line, version == 1 ? missing_unit(line) : "");
        rc = settings_parse(buffer_slice(&text), &cluster->defaults, NULL, problem);
        buffer_free(&text);
    }
    return rc;
}

static int parse_root(json_t *root, struct cluster *cluster, node_id *self, struct problem *problem)
{
    json_int_t version;
    if (json_unpack(root, "{sI}", "version", &version) < 0)
        return problem_set(problem, -EINVAL, "it has no version");
    if (version < 1 || version > CLUSTER_FILE_VERSION)
        return problem_set(problem, -EPROTONOSUPPORT,
                           "it has version %lld, and this isrfs reads up to version %d",
                           (long long)version, CLUSTER_FILE_VERSION);

    const char *id;
    json_int_t founded_ns;
    json_int_t node;
    json_t *addresses;
    json_t *defaults;
    json_t *joined = NULL;
    json_t *laps = NULL;
    const char *home = "";
    const char *client = "";
    json_error_t error;
    if (json_unpack_ex(root, &error, JSON_STRICT, "{sI ss sI sI so so s?o s?o s?s s?s}", "version",
                       &version, "cluster", &id, "founded_ns", &founded_ns, "node", &node,
                       "addresses", &addresses, "defaults", &defaults, "joined", &joined, "laps",
                       &laps, "home", &home, "client", &client) < 0)
        return problem_set(problem, -EINVAL, "%s", text_escape(error.text).text);
    if (strlen(id) != CLUSTER_ID_BYTES || id[strspn(id, "0123456789abcdef")])
        return problem_set(problem, -EINVAL, "its cluster id is not %d hexadecimal digits",
                           CLUSTER_ID_BYTES);
    memcpy(cluster->id, id, sizeof cluster->id);
    cluster->founded_ns = founded_ns;
    cluster_file_set_home(cluster, home);
    if (client[0] && !client_name_valid(client))
        return problem_set(problem, -EINVAL, "it has an impossible name for a client");
    snprintf(cluster->client, sizeof cluster->client, "%s", client);

    int rc = parse_addresses(addresses, cluster, problem);
    if (rc == 0 && joined)
        rc = parse_joined(joined, cluster, problem);
    if (rc == 0 && laps)
        rc = parse_laps(laps, &cluster->joined, problem);
    if (rc < 0)
        return rc;
    if (!has_address(cluster, node))
        return problem_set(problem, -EINVAL, "it has no address for node %lld", (long long)node);
    *self = node_id_of((node_number)node);
    rc = parse_defaults(defaults, version, cluster, problem);
    if (version == 1)
        settings_upgrade_format_1(&cluster->defaults);
    return rc;
}

int cluster_file_parse(struct slice text, struct cluster *cluster, node_id *self,
                       struct problem *problem)
{
    memset(cluster, 0, sizeof *cluster);
    json_error_t error;
    json_t *root = json_loadb(text.size ? (const char *)text.data : "", text.size,
                              JSON_REJECT_DUPLICATES, &error);
    int rc = root ? parse_root(root, cluster, self, problem)
                  : problem_set(problem, -EINVAL, "line %d: %s", error.line,
                                text_escape(error.text).text);
    json_decref(root);
    if (rc == -EPROTONOSUPPORT)
        problem_remedy(problem, "use the release of isrfs that wrote it, or a later one");
    else if (rc < 0)
        problem_remedy(problem, "copy it again from the directory that 'isrfs init' made");
    return rc;
}
