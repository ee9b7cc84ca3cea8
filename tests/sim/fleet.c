#include "tests/sim/fleet.h"

#include <stdio.h>

#include "replication/metadata/client_table.h"
#include "replication/metadata/membership.h"
#include "tests/sim/oracle_clients.h"
#include "tests/sim/read_checks.h"
#include "tests/sim/script.h"

static const char *const names[] = {"web", "job"};

static struct command command_for(enum command_type type, const char *name, const char *rules)
{
    struct command command = {.type = type, .rules = {(const uint8_t *)rules, strlen(rules)}};
    snprintf(command.name, sizeof command.name, "%s", name);
    return command;
}

static struct command command_to_add(const struct world *world, const char *name, const char *rules)
{
    struct command command = command_for(COMMAND_ADD_CLIENT, name, rules);
    command.target = CLIENT_ID_MIN + HASH_COUNT(world->oracle->metadata->clients);
    return command;
}

static node_id free_id(const struct world *world)
{
    return nodeset_first(roster_ids(HOSTS_MAX) & ~roster_ids(MACHINES_MAX) & ~world->client_hosts);
}

static struct machine *install(struct world *world, client_id client)
{
    node_id id = free_id(world);
    assert(id);
    struct machine *host = world->machines[id] = machine_new(world, id);
    world->client_hosts |= nodeset_of(id);
    host->client = client;
    host->keeper.wanted = world->machines[1]->keeper.wanted;
    host->sync_time.sync_us = world->machines[1]->sync_time.sync_us;
    host->uplinks = uplinks_new(host);
    membership_roster(world->oracle->metadata, &host->joined);
    return host;
}

/* For scripts */

client_id fleet_add_client(struct world *world, const char *name, const char *rules)
{
    struct command command = command_to_add(world, name, rules);
    REQUIRE(world, script_submit(world, 1, &command) == 0, "client %s is refused", name);
    return command.target;
}

void fleet_set_rights(struct world *world, const char *name, const char *rules)
{
    struct command command = command_for(COMMAND_SET_CLIENT, name, rules);
    REQUIRE(world, script_submit(world, 1, &command) == 0, "client %s is refused", name);
}

struct machine *fleet_mount(struct world *world, client_id client)
{
    struct machine *host = install(world, client);
    REQUIRE(world, machine_start(host) == 0, "a client does not start: %s", host->failure.cause);
    struct call session = {0};
    node_await_session(host->node, call_begin(&session, NULL));
    AWAIT(world, !session.pending);
    REQUIRE(world, oracle_clients_session(host), "a client gets no session");
    return host;
}

void fleet_free(struct machine *host)
{
    struct world *world = host->world;
    machine_crash(host);
    read_checks_forget(world->oracle, host->id);
    world->client_hosts &= ~nodeset_of(host->id);
    world->machines[host->id] = NULL;
    machine_free(host);
}

struct client *fleet_enter(struct machine *host)
{
    machine_enter(host);
    machine_wake(host, 1);
    return node_client(host->node);
}

void fleet_cut(struct machine *host, nodeset nodes, bool cut)
{
    uplinks_cut(host->uplinks, nodes, cut);
}

/* For seeds */

static const char *some_rules(struct random *random, uint32_t all_percent)
{
    static const char *const some[] = {
        "*:append",
        "*:read",
        "*:append,read",
        "*[02468]:append,read,manage",
        "*[13579]:append *[0-4]:read",
        "nothing:read",
    };
    return random_percent(random, all_percent) ? ALL_RIGHTS
                                               : some[random_below(random, COUNT_OF(some))];
}

bool fleet_add_missing(struct sim_client *user)
{
    struct world *world = user->machine->world;
    for (size_t i = 0; i < MIN(COUNT_OF(names), world->options.client_host_count); i++) {
        if (user->machine->client || client_table_named(world->oracle->metadata, names[i]))
            continue;
        struct command command = command_to_add(world, names[i], some_rules(&world->random, 80));
        sim_client_submit(user, &command);
        return true;
    }
    return false;
}

void fleet_follow(struct world *world, client_id added)
{
    uint32_t total = world->options.client_host_count;
    bool first = strcmp(client_table_find(world->oracle->metadata, added)->name, names[0]) == 0;
    for (uint32_t count = (total + first) / 2; count > 0 && free_id(world); count--)
        install(world, added);
}

void fleet_change_rights(struct machine *host)
{
    struct world *world = host->world;
    const struct machine *through = world->machines[random_node(&world->random, world->everyone)];
    if (!machine_alive(through) || through->paused)
        return;
    const char *name = client_table_find(world->oracle->metadata, host->client)->name;
    struct command command =
        random_percent(&world->random, 10)
            ? command_for(COMMAND_REMOVE_CLIENT, name, "")
            : command_for(COMMAND_SET_CLIENT, name, some_rules(&world->random, 50));
    sim_client_submit(sim_client_new(world, through->id), &command);
}

bool fleet_grant_all(struct sim_client *user, const struct machine *host)
{
    const struct meta_client *client =
        client_table_find(host->world->oracle->metadata, host->client);
    if (client->removed || strcmp(client->rules.text, ALL_RIGHTS) == 0)
        return false;
    struct command command = command_for(COMMAND_SET_CLIENT, client->name, ALL_RIGHTS);
    sim_client_submit(user, &command);
    return true;
}
