#include "tests/sim/fleet.h"

#include <stdio.h>

#include "replication/metadata/client_table.h"
#include "tests/sim/script.h"

enum { DIAL_INTERVAL_MS = 100 };

static uint64_t monotonic_ms(struct clock *clock)
{
    return world_now_ms(CONTAINER_OF(clock, struct fleet_host, clock)->world) + 1;
}

static int64_t wall_ns(struct clock *clock)
{
    const struct world *world = CONTAINER_OF(clock, struct fleet_host, clock)->world;
    return FOUNDED_NS + (int64_t)world->timeline.now_us * 1000;
}

static void write_log_line(void *context, enum severity severity, const char *line)
{
    (void)severity;
    TRACE(((struct fleet_host *)context)->world, 0, "a client says: %s", line);
}

struct client *fleet_enter(struct fleet_host *host)
{
    timeline_hasten(&host->world->timeline, &host->turn, 1);
    return node_client(host->node);
}

/* The network */

static struct fleet_host *host_of(struct network *network)
{
    return CONTAINER_OF(network, struct fleet_host, network);
}

static void announce(struct fleet_host *host, node_id id, bool up)
{
    if (host->announced[id] == up)
        return;
    host->announced[id] = up;
    struct network_receiver receiver = node_receiver(host->node);
    receiver.on_link(
        receiver.context,
        &(struct link_event){.peer = id, .lane = LANE_DATA, .change = up ? LINK_UP : LINK_DOWN});
}

static void on_frame(struct client_wire *wire, struct slice frame)
{
    struct fleet_host *host = wire->context;
    struct network_receiver receiver = node_receiver(host->node);
    fleet_enter(host);
    if (!host->reset[wire->node])
        receiver.on_frame(receiver.context, wire->node, LANE_DATA, frame);
}

static void on_down(struct client_wire *wire)
{
    fleet_enter(wire->context);
}

static void network_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                         struct slice body)
{
    (void)lane;
    client_wire_send(&host_of(network)->wires[peer], head, body);
}

static void network_send_now(struct network *network)
{
    (void)network;
}

static struct link_state network_state(struct network *network, node_id peer, enum lane lane)
{
    (void)network, (void)peer, (void)lane;
    return (struct link_state){.capacity = LINK_CAPACITY_MIN};
}

static void network_reset(struct network *network, node_id peer, enum lane lane)
{
    (void)lane;
    host_of(network)->reset[peer] = true;
    fleet_enter(host_of(network));
}

static void network_set_roster(struct network *network, const struct roster *roster)
{
    (void)network, (void)roster;
}

static void review_wires(struct fleet_host *host)
{
    bool dials = world_now_ms(host->world) >= host->dial_ms;
    NODESET_FOREACH(id, host->world->everyone) {
        struct client_wire *wire = &host->wires[id];
        if (host->reset[id])
            client_wire_close(wire);
        host->reset[id] = false;
        if (!wire->peer)
            announce(host, id, false);
        if (!wire->peer && dials)
            announce(host, id, client_wire_connect(wire));
    }
    if (dials)
        host->dial_ms = world_now_ms(host->world) + DIAL_INTERVAL_MS;
}

void fleet_cut(struct fleet_host *host, nodeset nodes, bool cut)
{
    NODESET_FOREACH(id, nodes)
        host->wires[id].cut = cut;
}

/* The process */

static void take_turn(struct timeline_entry *timer)
{
    struct fleet_host *host = CONTAINER_OF(timer, struct fleet_host, turn);
    if (node_stopped(host->node))
        return;
    review_wires(host);
    sim_workers_drain(&host->workers);
    uint64_t deadline_ms = node_step(host->node);
    uint64_t left_ms = deadline_ms - MIN(deadline_ms, monotonic_ms(&host->clock));
    timeline_hasten(&host->world->timeline, timer, MIN(left_ms, DIAL_INTERVAL_MS) * US_PER_MS + 1);
}

static void open_node(struct fleet_host *host, client_id client)
{
    struct world *world = host->world;
    struct node_options options = {
        .cluster = &world->cluster,
        .client = client,
        .node_directory = NODE_DIRECTORY,
        .data_directory = DATA_DIRECTORY,
        .lost_directory = LOST_DIRECTORY,
        .boot_id = "boot",
        .timeout_ms = world->options.timeout_ms,
        .lock_grace_ms = world->options.lock_grace_ms,
        .disk_reserve_bytes = DISK_RESERVE_BYTES,
        .spool_bytes = SPOOL_BYTES,
        .descriptors_max = world->options.descriptors_max,
        .certificate_expiry_s = CERTIFICATE_EXPIRY_S,
        .random = random_next(&world->random),
        .clock = &host->clock,
        .disk = &host->disk->disk,
        .workers = &host->workers.workers,
        .network = &host->network,
        .logger = {host, write_log_line},
    };
    struct problem problem;
    REQUIRE(world,
            node_open(&options, &host->node, &problem) == 0 &&
                node_start(host->node, &problem) == 0,
            "a client does not start: %s", problem.cause);
    client_resumed(node_client(host->node));
}

struct fleet_host *fleet_mount(struct world *world, client_id client)
{
    struct fleet_host *host = memory_zeroed(sizeof *host);
    host->world = world;
    host->clock = (struct clock){monotonic_ms, wall_ns};
    host->network = (struct network){.send = network_send,
                                     .send_now = network_send_now,
                                     .state = network_state,
                                     .reset = network_reset,
                                     .set_roster = network_set_roster};
    host->disk = sim_disk_new(random_next(&world->random));
    host->turn.fire = take_turn;
    sim_workers_init(&host->workers);
    NODESET_FOREACH(id, world->everyone)
        host->wires[id] = (struct client_wire){.world = world,
                                               .client = client,
                                               .node = id,
                                               .on_frame = on_frame,
                                               .on_down = on_down,
                                               .context = host};
    open_node(host, client);

    struct call session = {0};
    node_await_session(host->node, call_begin(&session, NULL));
    fleet_enter(host);
    AWAIT(world, !session.pending);
    REQUIRE(world,
            client_table_session(world->oracle->metadata, client,
                                 client_mount_id(node_client(host->node))),
            "a client gets no session");
    return host;
}

void fleet_free(struct fleet_host *host)
{
    node_close(host->node);
    NODESET_FOREACH(id, host->world->everyone)
        client_wire_close(&host->wires[id]);
    sim_workers_drain(&host->workers);
    timeline_cancel(&host->world->timeline, &host->turn);
    REQUIRE(host->world, host->disk->open_count == 0, "a client leaves a descriptor open");
    sim_disk_free(host->disk);
    free(host);
}

/* Clients */

static void submit(struct world *world, struct command command, const char *name, const char *rules)
{
    snprintf(command.name, sizeof command.name, "%s", name);
    command.rules = (struct slice){(const uint8_t *)rules, strlen(rules)};
    REQUIRE(world, script_submit(world, 1, &command) == 0, "client %s is refused", name);
}

client_id fleet_add_client(struct world *world, const char *name, const char *rules)
{
    client_id id = CLIENT_ID_MIN + HASH_COUNT(world->oracle->metadata->clients);
    submit(world, (struct command){.type = COMMAND_ADD_CLIENT, .target = id}, name, rules);
    return id;
}

void fleet_set_rights(struct world *world, const char *name, const char *rules)
{
    submit(world, (struct command){.type = COMMAND_SET_CLIENT}, name, rules);
}
