#include "tests/sim/links.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/text.h"
#include "tests/sim/describe.h"
#include "tests/sim/machine.h"

enum { SOCKET_BUFFER_BYTES = 64 * KIB, REDIAL_US = 150 * US_PER_MS };

enum packet_kind { PACKET_FRAME, PACKET_OPEN, PACKET_CLOSE, PACKET_REFUSED };

struct packet {
    enum packet_kind kind;
    uint64_t connection;
    uint64_t arrival_us;
    struct packet *prev, *next;
    size_t size;
    uint8_t data[];
};

/* One node's end of one link. */
struct end {
    node_id self, peer;
    enum lane lane;
    struct end *other;
    uint64_t connection; /* The one that this node has been told is up, or 0. */
    uint64_t current; /* The one that still works, or 0. The same at both ends. */
    uint64_t peer_storage_id;
    struct packet *unsent; /* Queued in this turn. */
    struct packet *incoming;
    size_t unsent_bytes, incoming_bytes;
    bool declined, held, congested, told_refused;
    bool was_reset; /* The node is still to hear LINK_DOWN. */
};

struct port {
    struct network network;
    struct links *links;
    node_id id;
    bool listening;
    bool has_unsent;
    nodeset cut_towards;
    uint32_t extra_delay_us;
    struct end ends[MACHINES_MAX * LANE_COUNT];
    size_t end_count;
};

struct links {
    struct world *world;
    struct port ports[MACHINES_MAX + 1];
    uint64_t connection_count;
    struct timer redial;
    links_filter *filter;
    void *filter_context;
};

#define END_FOREACH(end, port)                                                                     \
    for (struct end *end = (port)->ends; (end) < (port)->ends + (port)->end_count; (end)++)

static struct end *end_of(struct links *links, node_id self, node_id peer, enum lane lane)
{
    REQUIRE(links->world,
            peer != self && peer <= NODES_MAX && nodeset_has(links->world->everyone, peer),
            "node %u has no link to %u", self, peer);
    return &links->ports[self].ends[(peer - 1 - (peer > self)) * LANE_COUNT + lane];
}

static bool is_cut(const struct links *links, node_id from, node_id to)
{
    return nodeset_has(links->ports[from].cut_towards, to);
}

/* Packets */

static void free_packets(struct packet **list)
{
    struct packet *packet, *next;
    DL_FOREACH_SAFE(*list, packet, next)
        free(packet);
    *list = NULL;
}

static void remove_incoming(struct end *end, struct packet *packet)
{
    DL_DELETE(end->incoming, packet);
    end->incoming_bytes -= packet->size;
    free(packet);
}

static void clear_incoming(struct end *end)
{
    free_packets(&end->incoming);
    end->incoming_bytes = 0;
    end->held = false;
}

static void lose_tail(struct links *links, struct end *end)
{
    while (end->incoming && end->incoming->prev->kind == PACKET_FRAME &&
           random_percent(&links->world->random, 70))
        remove_incoming(end, end->incoming->prev);
}

static void transmit(struct links *links, struct end *to, struct packet *packet, uint64_t delay_us)
{
    struct world *world = links->world;
    packet->arrival_us = world->timeline.now_us + delay_us;
    DL_APPEND(to->incoming, packet);
    to->incoming_bytes += packet->size;
    if (to->incoming == packet)
        machine_wake(world->machines[to->self], delay_us);
}

static uint64_t delay_from(struct links *links, node_id id)
{
    return world_delay_us(links->world,
                          links->world->options.network_delay_us + links->ports[id].extra_delay_us);
}

static void signal_end(struct links *links, struct end *to, enum packet_kind kind,
                       uint64_t connection)
{
    struct packet *packet = memory_zeroed(sizeof *packet);
    packet->kind = kind;
    packet->connection = connection;
    transmit(links, to, packet, delay_from(links, to->peer));
}

/* Connections */

static void redial_soon(struct links *links)
{
    timeline_hasten(&links->world->timeline, &links->redial,
                    random_below(&links->world->random, REDIAL_US));
}

static void forget_connection(struct end *end)
{
    free_packets(&end->unsent);
    end->unsent_bytes = 0;
    end->connection = 0;
    end->declined = end->held = end->congested = false;
}

/* Breaks the connection at this end. The other hears of it only if this host can say so. */
static void hang_up(struct links *links, struct end *end)
{
    uint64_t connection = end->current;
    if (connection == 0)
        return;
    end->current = end->other->current = 0;
    lose_tail(links, end->other);
    if (links->world->machines[end->self]->powered)
        signal_end(links, end->other, PACKET_CLOSE, connection);
    redial_soon(links);
}

static void open_end(struct links *links, struct end *end)
{
    clear_incoming(end);
    end->current = links->connection_count;
    end->peer_storage_id = node_storage_id(links->world->machines[end->peer]->node);
    end->told_refused = false;
    signal_end(links, end, PACKET_OPEN, end->current);
}

/* Returns whether it is worth trying again later. */
static bool dial(struct links *links, struct end *end)
{
    const struct machine *self = links->world->machines[end->self];
    const struct machine *peer = links->world->machines[end->peer];
    if (self->paused || peer->paused || !peer->powered || is_cut(links, end->self, end->peer) ||
        is_cut(links, end->peer, end->self) || random_percent(&links->world->random, 20))
        return true;

    if (links->ports[end->peer].listening) {
        links->connection_count++;
        open_end(links, end);
        open_end(links, end->other);
    } else if (!end->told_refused) {
        end->told_refused = true;
        clear_incoming(end);
        signal_end(links, end, PACKET_REFUSED, 0);
    }
    return false;
}

static void redial(struct timer *timer)
{
    struct links *links = CONTAINER_OF(timer, struct links, redial);
    bool again = false;
    NODESET_FOREACH(id, links->world->everyone) {
        END_FOREACH(end, &links->ports[id]) {
            if (links->ports[id].listening && end->current == 0)
                again |= dial(links, end);
        }
    }
    if (again)
        redial_soon(links);
}

/* Sending */

static struct port *port_of(struct network *network)
{
    return CONTAINER_OF(network, struct port, network);
}

static size_t backlog_of(const struct links *links, const struct end *end)
{
    size_t weight = links->world->options.frame_weight;
    size_t in_flight = end->connection ? end->other->incoming_bytes * weight : 0;
    return end->unsent_bytes * weight + in_flight - MIN(in_flight, SOCKET_BUFFER_BYTES);
}

static void port_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                      struct slice body)
{
    struct port *port = port_of(network);
    struct end *end = end_of(port->links, port->id, peer, lane);
    size_t size = head.size + body.size;
    REQUIRE(port->links->world, size > 0 && size <= FRAME_BYTES_MAX, "a frame of %zu bytes", size);
    if (end->connection == 0)
        return;

    struct packet *packet = memory_resize(NULL, sizeof *packet + size);
    *packet = (struct packet){.kind = PACKET_FRAME, .connection = end->connection, .size = size};
    memcpy(packet->data, head.data, head.size);
    if (body.size > 0)
        memcpy(packet->data + head.size, body.data, body.size);
    DL_APPEND(end->unsent, packet);
    end->unsent_bytes += size;
    end->congested |= backlog_of(port->links, end) >= BACKLOG_BYTES_HIGH;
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
        uint64_t delay_us = delay_from(links, id);
        while (end->unsent && end->connection == end->current) {
            struct packet *packet = end->unsent;
            DL_DELETE(end->unsent, packet);
            transmit(links, end->other, packet, delay_us);
            delay_us += random_percent(&links->world->random, 20) ? delay_from(links, id) / 4 : 0;
        }
        free_packets(&end->unsent);
        end->unsent_bytes = 0;
        if (end->congested && backlog_of(links, end) < BACKLOG_BYTES_HIGH / 2)
            machine_wake(machine, 1);
    }
}

static void port_push(struct network *network)
{
    links_push(port_of(network)->links, port_of(network)->id);
}

static size_t port_backlog(struct network *network, node_id peer, enum lane lane)
{
    struct port *port = port_of(network);
    return backlog_of(port->links, end_of(port->links, port->id, peer, lane));
}

static void port_resume(struct network *network, node_id peer, enum lane lane)
{
    struct port *port = port_of(network);
    struct end *end = end_of(port->links, port->id, peer, lane);
    if (end->declined)
        machine_wake(port->links->world->machines[port->id], 1);
    end->declined = false;
}

static void port_reset(struct network *network, node_id peer)
{
    struct port *port = port_of(network);
    struct world *world = port->links->world;
    if (!machine_alive(world->machines[port->id]))
        return;
    TRACE(world, port->id, "resets its links to n%u", peer);
    world->reached[PATH_LINK_RESET]++;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        struct end *end = end_of(port->links, port->id, peer, lane);
        end->was_reset |= end->connection != 0;
        if (end->connection == end->current)
            hang_up(port->links, end);
        forget_connection(end);
    }
    machine_wake(world->machines[port->id], 1);
}

/* Receiving */

static void report(struct links *links, const struct end *end, enum link_change change)
{
    static const char *const names[] = {"up", "down", "refused", "drained"};
    struct world *world = links->world;
    TRACE(world, end->self, "%s link to n%u is %s", end->lane == LANE_DATA ? "data" : "control",
          end->peer, names[change]);
    world->reached[PATH_LINK_DRAINED] += change == LINK_DRAINED;

    struct link_event event = {.peer = end->peer, .lane = end->lane, .change = change};
    if (change == LINK_UP) {
        event.storage_id = end->peer_storage_id;
        event.certificate_expiry_s = CERTIFICATE_EXPIRY_S;
    }
    struct network_receiver receiver = node_receiver(world->machines[end->self]->node);
    receiver.on_link(receiver.context, &event);
}

static void go_down(struct links *links, struct end *end)
{
    bool was_up = end->connection != 0 || end->was_reset;
    end->was_reset = false;
    forget_connection(end);
    if (was_up)
        report(links, end, LINK_DOWN);
}

/* Returns whether the packet has been used up. */
static bool deliver_frame(struct links *links, struct end *end, const struct packet *packet)
{
    struct world *world = links->world;
    struct message message;
    struct delivery parcel = {
        end->peer, end->self, end->lane, {packet->data, packet->size}, &message};
    REQUIRE(world, message_decode(parcel.frame, &message) == 0, "node %u sent nonsense", end->peer);

    enum fate fate = links->filter ? links->filter(links->filter_context, &parcel) : FATE_PASS;
    end->held = fate == FATE_HOLD;
    if (fate == FATE_DROP) {
        if (end->connection == end->current)
            hang_up(links, end);
        go_down(links, end);
    }
    if (fate != FATE_PASS)
        return !end->held;

    if (world->options.trace)
        describe_parcel(world, &parcel);
    struct network_receiver receiver = node_receiver(world->machines[end->self]->node);
    if (receiver.on_frame(receiver.context, end->peer, end->lane, parcel.frame)) {
        paths_message(world, &message);
        return true;
    }
    TRACE(world, end->self, "declines that for now");
    world->reached[PATH_FRAME_DECLINED]++;
    end->declined = end->connection != 0;
    return false;
}

static bool deliver_packet(struct links *links, struct end *end, const struct packet *packet)
{
    if (packet->kind == PACKET_FRAME && packet->connection == end->connection)
        return !end->declined && !end->held && deliver_frame(links, end, packet);
    if (packet->kind == PACKET_FRAME ||
        (packet->kind == PACKET_CLOSE && packet->connection != end->connection))
        return true;

    go_down(links, end);
    if (packet->kind == PACKET_OPEN)
        end->connection = packet->connection;
    if (packet->kind != PACKET_CLOSE)
        report(links, end, packet->kind == PACKET_OPEN ? LINK_UP : LINK_REFUSED);
    return true;
}

static void deliver_end(struct links *links, struct end *end)
{
    struct world *world = links->world;
    struct machine *machine = world->machines[end->self];
    if (end->was_reset)
        go_down(links, end);
    if (end->congested && backlog_of(links, end) < BACKLOG_BYTES_HIGH / 2) {
        end->congested = false;
        report(links, end, LINK_DRAINED);
    }
    while (end->incoming && !is_cut(links, end->peer, end->self) && machine_alive(machine)) {
        struct packet *packet = end->incoming;
        if (packet->arrival_us > world->timeline.now_us) {
            machine_wake(machine, packet->arrival_us - world->timeline.now_us);
            break;
        }
        if (!deliver_packet(links, end, packet))
            break;
        remove_incoming(end, packet);
        if (end->other->congested)
            machine_wake(world->machines[end->peer], world->options.network_delay_us);
    }
}

void links_deliver(struct links *links, node_id id)
{
    struct port *port = &links->ports[id];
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
        machine_wake(links->world->machines[id], delay_from(links, id));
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
    NODESET_FOREACH(id, from)
        links->ports[id].cut_towards &= ~to;
    wake_everyone(links);
}

void links_drop(struct links *links, node_id a, node_id b, enum lane lane)
{
    struct end *end = end_of(links, a, b, lane);
    uint64_t connection = end->current;
    if (connection == 0)
        return;
    TRACE(links->world, 0, "DROPPED the %s connection of n%u and n%u",
          lane == LANE_DATA ? "data" : "control", a, b);
    hang_up(links, end);
    lose_tail(links, end);
    signal_end(links, end, PACKET_CLOSE, connection);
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
    redial_soon(links);
}

void links_detach(struct links *links, node_id id)
{
    struct port *port = &links->ports[id];
    port->listening = false;
    END_FOREACH(end, port) {
        hang_up(links, end);
        forget_connection(end);
        clear_incoming(end);
        end->was_reset = end->told_refused = false;
    }
    redial_soon(links);
}

struct network *links_network(struct links *links, node_id id)
{
    return &links->ports[id].network;
}

struct links *links_new(struct world *world)
{
    struct links *links = memory_zeroed(sizeof *links);
    links->world = world;
    links->redial.fire = redial;
    NODESET_FOREACH(id, world->everyone) {
        struct port *port = &links->ports[id];
        port->network =
            (struct network){port_send, port_push, port_backlog, port_resume, port_reset};
        port->links = links;
        port->id = id;
        NODESET_FOREACH(peer, world->everyone & ~nodeset_of(id)) {
            for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
                port->ends[port->end_count++] = (struct end){
                    .self = id, .peer = peer, .lane = lane, .other = end_of(links, peer, id, lane)};
            }
        }
    }
    return links;
}

void links_free(struct links *links)
{
    for (node_id id = 1; id <= MACHINES_MAX; id++) {
        END_FOREACH(end, &links->ports[id]) {
            free_packets(&end->unsent);
            free_packets(&end->incoming);
        }
    }
    free(links);
}
