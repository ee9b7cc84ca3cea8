#include "tests/sim/script.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

/* One script runs at a time. */
static struct {
    struct message_rule *rules;
    size_t rule_count;
    uint64_t held_commands;
} story;

static void fail_test(void)
{
    fail();
}

static bool is_registered(const struct world *world, node_id id)
{
    const struct machine *machine = world->machines[id];
    const struct meta_node *own = machine->node ? node_metadata(machine->node)->nodes[id] : NULL;
    return own && own->certificate_expiry_s == CERTIFICATE_EXPIRY_S + machine->start_count;
}

struct world *script_begin_with(struct world_options options)
{
    memset(&story, 0, sizeof story);
    options.trace |= getenv("SIM_TRACE") != NULL;
    options.on_violation = fail_test;
    struct world *world = world_new(&options);
    NODESET_FOREACH(id, world->everyone)
        assert_int_equal(machine_start(world->machines[id]), 0);
    AWAIT(world, world_founded(world));
    return world;
}

struct world *script_begin(uint32_t node_count)
{
    return script_begin_with((struct world_options){.seed = 1, .node_count = node_count});
}

nodeset script_nodes(const char *list)
{
    nodeset nodes = 0;
    for (; *list; list++)
        nodes |= *list == ',' ? 0 : nodeset_of((node_id)(*list - '0'));
    return nodes;
}

/* Calls */

int script_wait(struct sim_client *client)
{
    AWAIT(client->machine->world, !client->busy);
    return client->rc;
}

int script_submit(struct world *world, node_id id, const struct command *command)
{
    struct sim_client *client = sim_client_new(world, id);
    sim_client_submit(client, command);
    return script_wait(client);
}

int script_elect(struct world *world, node_id id, uint32_t partition, node_id leader, bool unclean)
{
    struct sim_client *client = sim_client_new(world, id);
    sim_client_elect(client, partition, leader, unclean);
    return script_wait(client);
}

struct sim_client *script_open(struct world *world, node_id id, uint64_t file)
{
    struct sim_client *client = sim_client_new(world, id);
    AWAIT(world, metadata_file(node_metadata(client->machine->node), file));
    assert_int_equal(sim_client_open(client, file), 0);
    return client;
}

int script_write(struct sim_client *client, uint32_t line_count)
{
    int rc = 0;
    for (uint32_t i = 0; i < line_count && rc == 0; i++) {
        sim_client_write_lines(client, 1, 4, false);
        rc = script_wait(client);
    }
    return rc;
}

int script_write_text(struct sim_client *client, const char *text)
{
    sim_client_write(client, text);
    return script_wait(client);
}

int script_sync(struct sim_client *client)
{
    sim_client_sync(client);
    return script_wait(client);
}

int script_read(struct sim_client *client)
{
    sim_client_read(client, 0, READ_BYTES_MAX);
    return script_wait(client);
}

int64_t script_size(struct world *world, node_id id, uint64_t file)
{
    struct sim_client *client = sim_client_new(world, id);
    sim_client_stat(client, file);
    return script_wait(client) < 0 ? client->rc : (int64_t)client->size;
}

/* Names */

static struct sim_client *administer(struct world *world, const struct command *command)
{
    node_id id = nodeset_first(world->oracle->metadata->live);
    while (id && (!world->machines[id]->node || world->machines[id]->paused))
        id = nodeset_after(world->oracle->metadata->live, id);
    assert_int_not_equal(id, 0);

    struct sim_client *client = sim_client_new(world, id);
    sim_client_submit(client, command);
    REQUIRE(world, script_wait(client) == 0, "a command failed: %s", client->problem.cause);
    return client;
}

static struct settings_patch patch_of(const struct world *world, const char *settings)
{
    char *text = memory_string(settings);
    for (char *space = text; (space = strchr(space, ' '));)
        *space = '\n';
    struct settings_patch patch = {0};
    struct problem problem;
    int rc = settings_parse((struct slice){(uint8_t *)text, strlen(text)}, &patch, NULL, &problem);
    free(text);
    REQUIRE(world, rc == 0, "%s", problem.cause);
    return patch;
}

uint32_t script_partition(struct world *world, const char *name, const char *replicas,
                          const char *settings)
{
    struct command command = {
        .type = COMMAND_CREATE_PARTITION,
        .attributes.mode = 0755,
        .patch = patch_of(world, settings),
    };
    snprintf(command.name, sizeof command.name, "%s", name);
    for (; *replicas; replicas++) {
        if (*replicas != ',')
            command.replicas[command.replica_count++] = (node_id)(*replicas - '0');
    }
    struct sim_client *client = administer(world, &command);
    uint32_t partition = (uint32_t)client->id;
    sim_client_await_writable(client, partition);
    assert_int_equal(script_wait(client), 0);
    return partition;
}

uint64_t script_file(struct world *world, uint32_t partition, const char *name)
{
    struct command command = {
        .type = COMMAND_CREATE_FILE, .partition = partition, .attributes.mode = 0644};
    snprintf(command.name, sizeof command.name, "%s", name);
    return administer(world, &command)->id;
}

void script_configure(struct world *world, uint32_t partition, const char *settings)
{
    struct command command = {
        .type = COMMAND_CONFIGURE, .partition = partition, .patch = patch_of(world, settings)};
    administer(world, &command);
}

/* Faults */

void script_isolate(struct world *world, nodeset nodes)
{
    links_cut(world->links, nodes, world->everyone & ~nodes);
    links_cut(world->links, world->everyone & ~nodes, nodes);
}

void script_rejoin(struct world *world, nodeset nodes)
{
    links_mend(world->links, nodes, world->everyone & ~nodes);
    links_mend(world->links, world->everyone & ~nodes, nodes);
}

void script_restart(struct world *world, node_id id)
{
    assert_int_equal(machine_start(world->machines[id]), 0);
    AWAIT(world, is_registered(world, id));
}

void script_stop(struct world *world, node_id id)
{
    machine_stop(world->machines[id]);
    AWAIT(world, !world->machines[id]->node);
}

static enum fate apply_rules(void *context, const struct delivery *delivery)
{
    (void)context;
    for (size_t i = 0; i < story.rule_count; i++) {
        struct message_rule *rule = &story.rules[i];
        if (rule->type == delivery->message->type &&
            (!rule->from || rule->from == delivery->from) &&
            (!rule->to || rule->to == delivery->to)) {
            rule->count++;
            return rule->fate;
        }
    }
    return FATE_PASS;
}

void script_rules(struct world *world, struct message_rule *rules, size_t count)
{
    story.rules = rules;
    story.rule_count = count;
    links_set_filter(world->links, apply_rules, NULL);
}

static bool holds_command(void *context, const struct command *command)
{
    (void)context;
    return story.held_commands >> command->type & 1;
}

void script_hold_commands(struct world *world, enum command_type type, bool held)
{
    story.held_commands = (story.held_commands & ~(1ULL << type)) | (uint64_t)held << type;
    world->holds_command = holds_command;
}

/* Looking inside */

const struct leadership *script_leadership(const struct world *world, uint32_t partition)
{
    return &oracle_partition(world->oracle, partition)->leadership;
}

struct log *script_log(const struct world *world, node_id id, uint32_t partition)
{
    struct log *log = oracle_partition(world->oracle, partition)->replicas[id].log;
    REQUIRE(world, log, "node %u has no open log of partition %u", id, partition);
    return log;
}

const struct log_state *script_state(const struct world *world, node_id id, uint32_t partition)
{
    return log_state(script_log(world, id, partition));
}

bool script_in_sync(const struct world *world, uint32_t partition_id)
{
    const struct partition_model *partition = oracle_partition(world->oracle, partition_id);
    return oracle_in_sync(partition, leadership_replicas(&partition->leadership));
}
