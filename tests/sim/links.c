#include "tests/sim/links.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/text.h"
#include "tests/sim/client_wire.h"
#include "tests/sim/describe.h"
#include "tests/sim/machine.h"
#include "tests/sim/tcp.h"

/* Sending */

static struct port *port_of(struct network *network)
{
    return CONTAINER_OF(network, struct port, network);
}

static bool has_drained(const struct links *links, const struct end *end)
{
    struct link_state state = tcp_state_of(links, end);
    return end->congested && state.backlog < state.capacity / 2;
}

static void port_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                      struct slice body)
{
    struct port *port = port_of(network);
    if (peer > NODES_MAX) {
        client_wires_send(port->links->world, peer, head, body);
        return;
    }
    struct end *end = tcp_end_of(port->links, port->id, peer, lane);
    size_t size = head.size + body.size;
    REQUIRE(port->links->world, size > 0 && size <= FRAME_BYTES_MAX, "a frame of %zu bytes", size);
    if (end->connection == 0)
        return;

    struct packet *packet = memory_resize(NULL, sizeof *packet + size);
    *packet = (struct packet){.kind = PACKET_FRAME, .connection = end->connection, .size = size};
    if (head.size > 0)
        memcpy(packet->data, head.data, head.size);
    if (body.size > 0)
        memcpy(packet->data + head.size, body.data, body.size);
    DL_APPEND(end->unsent, packet);
    end->unsent_bytes += size;
    end->sent_bytes += size;
    struct link_state state = tcp_state_of(port->links, end);
    end->congested |= state.backlog >= state.capacity;
    port->has_unsent = true;
}

void links_push(struct links *links, node_id id)
{
    struct port *port = &links->ports[id];
    struct machine *machine = links->world->machines[id];
    if (!port->has_unsent || !machine_alive(machine))
        return;
    port->has_unsent = false;
    END_FOREACH(end, port) {
        if (!end->unsent)
            continue;
        uint64_t delay_us = tcp_delay_from(links, id);
        while (end->unsent && end->connection == end->current) {
            struct packet *packet = end->unsent;
            DL_DELETE(end->unsent, packet);
            tcp_transmit(links, end->other, packet, tcp_queueing_us(links, end, packet) + delay_us);
            delay_us +=
                random_percent(&links->world->random, 20) ? tcp_delay_from(links, id) / 4 : 0;
        }
        tcp_free_packets(&end->unsent);
        end->unsent_bytes = 0;
        if (has_drained(links, end))
            machine_wake(machine, 1);
    }
}

static void port_push(struct network *network)
{
    links_push(port_of(network)->links, port_of(network)->id);
}

static struct link_state port_state(struct network *network, node_id peer, enum lane lane)
{
    struct port *port = port_of(network);
    if (peer > NODES_MAX)
        return client_wires_state(port->links->world, peer);
    return tcp_state_of(port->links, tcp_end_of(port->links, port->id, peer, lane));
}

static void port_resume(struct network *network, node_id peer, enum lane lane)
{
    struct port *port = port_of(network);
    if (peer > NODES_MAX) {
        client_wires_resume(port->links->world, peer);
        return;
    }
    struct end *end = tcp_end_of(port->links, port->id, peer, lane);
    if (end->declined)
        machine_wake(port->links->world->machines[port->id], 1);
    end->declined = false;
}

static bool port_host_answers(struct network *network, node_id peer)
{
    return port_of(network)->links->world->machines[peer]->paused;
}

static void port_reset(struct network *network, node_id peer, enum lane lane)
{
    struct port *port = port_of(network);
    struct world *world = port->links->world;
    if (!machine_alive(world->machines[port->id]))
        return;
    if (peer > NODES_MAX) {
        client_wires_reset(world, peer);
        return;
    }
    TRACE(world, port->id, "resets its %s link to n%u", lane == LANE_DATA ? "data" : "control",
          peer);
    world->reached[PATH_LINK_RESET]++;
    struct end *end = tcp_end_of(port->links, port->id, peer, lane);
    end->was_reset |= end->connection != 0;
    if (end->connection == end->current)
        tcp_hang_up(port->links, end);
    tcp_forget_connection(end);
    machine_wake(world->machines[port->id], 1);
}

static void port_set_roster(struct network *network, const struct roster *roster)
{
    struct port *port = port_of(network);
    nodeset dropped = roster_shut_out(roster) & ~port->shut_out;
    port->members = roster->members;
    port->shut_out = roster_shut_out(roster);
    if (!port->listening)
        return;
    NODESET_FOREACH(peer, dropped)
        network_reset_links(network, peer);
    tcp_redial_soon(port->links);
}

/* The answer comes at the start of the next turn. */
static void port_check_address(struct network *network, node_id peer, const char *address)
{
    (void)address;
    struct port *port = port_of(network);
    port->checking |= nodeset_of(peer);
    machine_wake(port->links->world->machines[port->id], 1);
}

/* Receiving */

static void report(struct links *links, const struct end *end, enum link_change change)
{
    static const char *const names[] = {"up", "down", "refused", "disowned", "drained"};
    struct world *world = links->world;
    TRACE(world, end->self, "%s link to n%u is %s", end->lane == LANE_DATA ? "data" : "control",
          end->peer, names[change]);
    world->reached[PATH_LINK_DRAINED] += change == LINK_DRAINED;

    struct link_event event = {.peer = end->peer, .lane = end->lane, .change = change};
    if (change == LINK_UP) {
        event.chain = end->peer_chain;
        event.certificate_expiry_s = CERTIFICATE_EXPIRY_S;
    }
    struct network_receiver receiver = node_receiver(world->machines[end->self]->node);
    receiver.on_link(receiver.context, &event);
}

static void go_down(struct links *links, struct end *end)
{
    bool was_up = end->connection != 0 || end->was_reset;
    end->was_reset = false;
    tcp_forget_connection(end);
    if (was_up)
        report(links, end, LINK_DOWN);
}

/* Returns whether the packet has been used up. */
static bool deliver_frame(struct links *links, struct end *end, const struct packet *packet)
{
    struct world *world = links->world;
    struct message message;
    struct delivery delivery = {
        end->peer, end->self, end->lane, {packet->data, packet->size}, &message};
    REQUIRE(world, message_decode(delivery.frame, &message) == 0, "node %u sent nonsense",
            end->peer);

    enum fate fate = links->filter ? links->filter(links->filter_context, &delivery) : FATE_PASS;
    end->held = fate == FATE_HOLD;
    if (fate == FATE_DROP) {
        if (end->connection == end->current)
            tcp_hang_up(links, end);
        go_down(links, end);
    }
    if (fate == FATE_SKIP) /* Or the lane would seem blocked, and be dropped. */
        end->received_bytes += packet->size;
    if (fate != FATE_PASS)
        return !end->held;

    if (world->options.trace)
        describe_delivery(world, &delivery);
    struct network_receiver receiver = node_receiver(world->machines[end->self]->node);
    bool ahead = end->lane == LANE_DATA &&
                 message.index > node_metadata(world->machines[end->self]->node)->index;
    end->received_bytes += packet->size;
    if (receiver.on_frame(receiver.context, end->peer, end->lane, delivery.frame)) {
        paths_message(world, &message);
        world->reached[PATH_FRAME_DECLINED] += ahead;
        return true;
    }
    TRACE(world, end->self, "declines that for now");
    end->received_bytes -= MIN(packet->size, end->received_bytes);
    end->declined = end->connection != 0;
    return false;
}

static bool deliver_packet(struct links *links, struct end *end, const struct packet *packet)
{
    if (packet->kind == PACKET_FRAME && packet->connection == end->connection)
        return !end->declined && !end->held && !tcp_is_blocked(links, end, packet) &&
               deliver_frame(links, end, packet);
    if (packet->kind == PACKET_FRAME ||
        (packet->kind == PACKET_CLOSE && packet->connection != end->connection))
        return true;

    go_down(links, end);
    if (packet->kind == PACKET_OPEN)
        end->connection = packet->connection;
    if (packet->kind == PACKET_DISOWNED)
        report(links, end, LINK_DISOWNED);
    else if (packet->kind != PACKET_CLOSE)
        report(links, end, packet->kind == PACKET_OPEN ? LINK_UP : LINK_REFUSED);
    return true;
}

static void deliver_end(struct links *links, struct end *end)
{
    struct world *world = links->world;
    struct machine *machine = world->machines[end->self];
    if (end->was_reset)
        go_down(links, end);
    if (has_drained(links, end)) {
        end->congested = false;
        report(links, end, LINK_DRAINED);
    }
    while (end->incoming && !tcp_is_cut(links, end->peer, end->self) && machine_alive(machine)) {
        struct packet *packet = end->incoming;
        if (packet->arrival_us > world->timeline.now_us) {
            machine_wake(machine, packet->arrival_us - world->timeline.now_us);
            break;
        }
        if (!deliver_packet(links, end, packet))
            break;
        tcp_remove_incoming(end, packet);
        if (end->other->congested)
            machine_wake(world->machines[end->peer], world->options.network_delay_us);
    }
}

static void answer_checks(struct links *links, struct port *port)
{
    nodeset asked = port->checking;
    port->checking = 0;
    struct network_receiver receiver = node_receiver(links->world->machines[port->id]->node);
    NODESET_FOREACH(peer, asked) {
        bool reached = links->ports[peer].listening && !tcp_is_cut(links, port->id, peer) &&
                       !tcp_is_cut(links, peer, port->id);
        receiver.on_link(
            receiver.context,
            &(struct link_event){peer, .change = reached ? LINK_REACHED : LINK_UNREACHED});
    }
}

void links_deliver(struct links *links, node_id id)
{
    struct port *port = &links->ports[id];
    if (port->checking)
        answer_checks(links, port);
    size_t first = random_below(&links->world->random, MAX(port->end_count, 1));
    for (size_t i = first; i < first + port->end_count; i++) {
        struct end *end = &port->ends[i < port->end_count ? i : i - port->end_count];
        if (end->incoming || end->was_reset || end->congested)
            deliver_end(links, end);
    }
}

/* Faults */

static void wake_everyone(struct links *links)
{
    NODESET_FOREACH(id, links->world->everyone)
        machine_wake(links->world->machines[id], tcp_delay_from(links, id));
}

void links_cut(struct links *links, nodeset from, nodeset to)
{
    TRACE(links->world, 0, "CUT from %s to %s", text_nodes(from).text, text_nodes(to).text);
    NODESET_FOREACH(id, from)
        links->ports[id].cut_towards |= to;
}

void links_mend(struct links *links, nodeset from, nodeset to)
{
    TRACE(links->world, 0, "MENDED from %s to %s", text_nodes(from).text, text_nodes(to).text);
    NODESET_FOREACH(id, from) {
        links->ports[id].cut_towards &= ~to;
        links->ports[id].blocked_towards &= ~to;
    }
    wake_everyone(links);
}

void links_block(struct links *links, nodeset from, nodeset to)
{
    TRACE(links->world, 0, "BLOCKED from %s to %s", text_nodes(from).text, text_nodes(to).text);
    NODESET_FOREACH(id, from)
        links->ports[id].blocked_towards |= to;
}

void links_throttle(struct links *links, node_id id, uint32_t bytes_per_s)
{
    TRACE(links->world, id, "SENDS at most %u bytes a second", bytes_per_s);
    struct port *port = &links->ports[id];
    port->bytes_per_s = bytes_per_s;
    port->free_us = 0;
    END_FOREACH(end, port)
        end->congested |= end->connection != 0; /* Its capacity has changed. */
    machine_wake(links->world->machines[id], 1);
}

uint32_t links_slowest(const struct links *links)
{
    uint32_t slowest = 0;
    NODESET_FOREACH(id, links->world->everyone) {
        uint32_t own = links->ports[id].bytes_per_s;
        slowest = own && (!slowest || own < slowest) ? own : slowest;
    }
    return slowest;
}

void links_drop(struct links *links, node_id a, node_id b, enum lane lane)
{
    struct end *end = tcp_end_of(links, a, b, lane);
    uint64_t connection = end->current;
    if (connection == 0)
        return;
    TRACE(links->world, 0, "DROPPED the %s connection of n%u and n%u",
          lane == LANE_DATA ? "data" : "control", a, b);
    tcp_hang_up(links, end);
    tcp_lose_tail(links, end);
    tcp_signal_end(links, end, PACKET_CLOSE, connection);
}

void links_slow(struct links *links, node_id id, uint32_t delay_us)
{
    TRACE(links->world, id, "SENDS with %u us of added delay", delay_us);
    links->ports[id].extra_delay_us = delay_us;
}

void links_set_filter(struct links *links, links_filter *filter, void *context)
{
    links->filter = filter;
    links->filter_context = context;
    NODESET_FOREACH(id, links->world->everyone) {
        END_FOREACH(end, &links->ports[id])
            end->held = false;
    }
    wake_everyone(links);
}

void links_inject(struct links *links, node_id from, node_id to, enum lane lane, struct slice frame)
{
    port_send(links_network(links, from), to, lane, frame, (struct slice){0});
    links_push(links, from);
}

/* Life cycle */

void links_attach(struct links *links, node_id id)
{
    links->ports[id].listening = true;
    tcp_redial_soon(links);
}

void links_detach(struct links *links, node_id id)
{
    struct port *port = &links->ports[id];
    port->listening = false;
    port->checking = 0;
    client_wires_detach(links->world, id);
    END_FOREACH(end, port) {
        tcp_hang_up(links, end);
        tcp_forget_connection(end);
        tcp_clear_incoming(end);
        end->was_reset = end->told_refused = false;
    }
    tcp_redial_soon(links);
}

struct network *links_network(struct links *links, node_id id)
{
    return &links->ports[id].network;
}

struct links *links_new(struct world *world)
{
    struct links *links = memory_zeroed(sizeof *links);
    links->world = world;
    links->redial.fire = tcp_redial;
    NODESET_FOREACH(id, world->all_machines) {
        struct port *port = &links->ports[id];
        port->network =
            (struct network){port_send,  port_push,       port_state,        port_resume,
                             port_reset, port_set_roster, port_host_answers, port_check_address};
        port->links = links;
        port->id = id;
        NODESET_FOREACH(peer, world->all_machines & ~nodeset_of(id)) {
            for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
                port->ends[port->end_count++] =
                    (struct end){.self = id,
                                 .peer = peer,
                                 .lane = lane,
                                 .other = tcp_end_of(links, peer, id, lane)};
            }
        }
    }
    return links;
}

void links_free(struct links *links)
{
    for (node_id id = 1; id <= MACHINES_MAX; id++) {
        END_FOREACH(end, &links->ports[id]) {
            tcp_free_packets(&end->unsent);
            tcp_free_packets(&end->incoming);
        }
    }
    free(links);
}
