#include "tests/sim/tcp.h"

#include <utlist.h>

#include "tests/sim/machine.h"

enum {
    REDIAL_US = 150 * US_PER_MS,
    SHORT_FRAME_BYTES_MAX = 120, /* Most messages without a payload, and few with one. */
    CAPACITY_BYTES_MIN = 256,
    TURNS_PER_S = 200,
};

struct end *tcp_end_of(struct links *links, node_id self, node_id peer, enum lane lane)
{
    REQUIRE(links->world,
            peer != self && peer <= NODES_MAX && nodeset_has(links->world->all_machines, peer),
            "node %u has no link to %u", self, peer);
    return &links->ports[self].ends[(peer - 1 - (peer > self)) * LANE_COUNT + lane];
}

bool tcp_is_cut(const struct links *links, node_id from, node_id to)
{
    return nodeset_has(links->ports[from].cut_towards, to);
}

bool tcp_is_blocked(const struct links *links, const struct end *end, const struct packet *packet)
{
    return end->lane == LANE_DATA && packet->size > SHORT_FRAME_BYTES_MAX &&
           nodeset_has(links->ports[end->peer].blocked_towards, end->self);
}

/* Packets */

void tcp_free_packets(struct packet **list)
{
    struct packet *packet, *next;
    DL_FOREACH_SAFE(*list, packet, next)
        free(packet);
    *list = NULL;
}

void tcp_remove_incoming(struct end *end, struct packet *packet)
{
    DL_DELETE(end->incoming, packet);
    end->incoming_bytes -= packet->size;
    free(packet);
}

void tcp_clear_incoming(struct end *end)
{
    tcp_free_packets(&end->incoming);
    end->incoming_bytes = 0;
    end->held = false;
}

void tcp_lose_tail(struct links *links, struct end *end)
{
    struct packet *last = end->incoming ? end->incoming->prev : NULL;
    while (last && last->kind == PACKET_FRAME && random_percent(&links->world->random, 70)) {
        struct packet *before = last == end->incoming ? NULL : last->prev;
        tcp_remove_incoming(end, last);
        last = before;
    }
}

void tcp_transmit(struct links *links, struct end *to, struct packet *packet, uint64_t delay_us)
{
    struct world *world = links->world;
    packet->arrival_us = world->timeline.now_us + delay_us;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of a tail that was deleted.
    DL_APPEND(to->incoming, packet);
    to->incoming_bytes += packet->size;
    if (to->incoming == packet)
        machine_wake(world->machines[to->self], delay_us);
}

uint64_t tcp_delay_from(struct links *links, node_id id)
{
    return world_delay_us(links->world,
                          links->world->options.network_delay_us + links->ports[id].extra_delay_us);
}

uint64_t tcp_queueing_us(struct links *links, const struct end *from, const struct packet *packet)
{
    struct port *port = &links->ports[from->self];
    uint64_t now_us = links->world->timeline.now_us;
    if (!port->bytes_per_s || from->lane != LANE_DATA)
        return 0;
    port->free_us =
        MAX(port->free_us, now_us) + packet->size * 1000 * US_PER_MS / port->bytes_per_s;
    return port->free_us - now_us;
}

void tcp_signal_end(struct links *links, struct end *to, enum packet_kind kind, uint64_t connection)
{
    struct packet *packet = memory_zeroed(sizeof *packet);
    packet->kind = kind;
    packet->connection = connection;
    tcp_transmit(links, to, packet, tcp_delay_from(links, to->peer));
}

/* Connections */

void tcp_redial_soon(struct links *links)
{
    timeline_hasten(&links->world->timeline, &links->redial,
                    random_below(&links->world->random, REDIAL_US));
}

void tcp_forget_connection(struct end *end)
{
    tcp_free_packets(&end->unsent);
    end->unsent_bytes = end->sent_bytes = end->received_bytes = 0;
    end->connection = 0;
    end->declined = end->held = end->congested = false;
}

void tcp_hang_up(struct links *links, struct end *end)
{
    uint64_t connection = end->current;
    if (connection == 0)
        return;
    end->current = end->other->current = 0;
    tcp_lose_tail(links, end->other);
    if (links->world->machines[end->self]->powered)
        tcp_signal_end(links, end->other, PACKET_CLOSE, connection);
    tcp_redial_soon(links);
}

static void open_end(struct links *links, struct end *end)
{
    tcp_clear_incoming(end);
    end->current = links->connection_count;
    end->peer_chain = *node_storage_chain(links->world->machines[end->peer]->node);
    end->told_refused = false;
    tcp_signal_end(links, end, PACKET_OPEN, end->current);
}

/* Returns whether it is worth trying again later. */
static bool dial(struct links *links, struct end *end)
{
    const struct machine *self = links->world->machines[end->self];
    const struct machine *peer = links->world->machines[end->peer];
    if (self->paused || peer->paused || !peer->powered || tcp_is_cut(links, end->self, end->peer) ||
        tcp_is_cut(links, end->peer, end->self) || random_percent(&links->world->random, 20))
        return true;

    const struct port *dialed = &links->ports[end->peer];
    if (dialed->listening && nodeset_has(dialed->shut_out, end->self)) {
        tcp_clear_incoming(end);
        tcp_signal_end(links, end, PACKET_DISOWNED, 0);
    } else if (dialed->listening) {
        links->connection_count++;
        open_end(links, end);
        open_end(links, end->other);
    } else if (!end->told_refused) {
        end->told_refused = true;
        tcp_clear_incoming(end);
        tcp_signal_end(links, end, PACKET_REFUSED, 0);
    }
    return false;
}

void tcp_redial(struct timeline_entry *timer)
{
    struct links *links = CONTAINER_OF(timer, struct links, redial);
    bool again = false;
    NODESET_FOREACH(id, links->world->everyone) {
        struct port *port = &links->ports[id];
        END_FOREACH(end, port) {
            if (port->listening && end->current == 0 && nodeset_has(port->members, end->peer))
                again |= dial(links, end);
        }
    }
    if (again)
        tcp_redial_soon(links);
}

/* What is in flight counts as backlog, but for what a socket would hold. */
struct link_state tcp_state_of(const struct links *links, const struct end *end)
{
    if (!end->connection)
        return (struct link_state){0};
    size_t bytes_per_s = links->ports[end->self].bytes_per_s;
    size_t capacity = bytes_per_s ? MAX(bytes_per_s / TURNS_PER_S, CAPACITY_BYTES_MIN)
                                  : MIB / links->world->options.frame_weight;
    size_t in_flight = end->other->incoming_bytes;

    /* A frame that a filter holds stands for one that has come, and that the node is slow with. */
    bool held = end->held && end->lane == LANE_DATA;
    return (struct link_state){
        .backlog = end->unsent_bytes + in_flight - MIN(in_flight, capacity),
        .capacity = capacity,
        .sent_bytes = end->sent_bytes,
        .received_bytes = end->received_bytes + (held ? end->incoming_bytes : 0),
    };
}
