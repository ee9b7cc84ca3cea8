#include "tests/sim/client_wire.h"

#include <utlist.h>

#include "tests/sim/links.h"
#include "tests/sim/machine.h"

enum { CAPACITY_BYTES = 64 * KIB, RECHECK_US = 50 * US_PER_MS };

struct wire_frame {
    struct wire_frame *prev, *next;
    struct buffer bytes;
};

static void pass_frames(struct timeline_entry *timer);

static void wake(struct client_wire *wire, uint64_t delay_us)
{
    wire->timer.fire = pass_frames;
    timeline_hasten(&wire->world->timeline, &wire->timer, delay_us);
}

static void add_frame(struct client_wire *wire, struct wire_frame **queue, struct slice head,
                      struct slice body)
{
    struct wire_frame *frame = memory_zeroed(sizeof *frame);
    buffer_append(&frame->bytes, head.data, head.size);
    buffer_append(&frame->bytes, body.data, body.size);
    DL_APPEND(*queue, frame);
    wake(wire, world_delay_us(wire->world, wire->world->options.network_delay_us));
}

/* The caller frees its bytes. */
static struct buffer take_frame(struct wire_frame **queue)
{
    struct wire_frame *frame = *queue;
    struct buffer bytes = frame->bytes;
    DL_DELETE(*queue, frame);
    free(frame);
    return bytes;
}

static void put_back(struct client_wire *wire, struct buffer declined)
{
    struct wire_frame *frame = memory_zeroed(sizeof *frame);
    frame->bytes = declined;
    DL_PREPEND(wire->to_node, frame);
    wire->declined = true;
}

static struct machine *machine_of(const struct client_wire *wire)
{
    return wire->world->machines[wire->node];
}

static struct network_receiver enter_node(const struct client_wire *wire)
{
    machine_enter(machine_of(wire));
    machine_wake(machine_of(wire), 1);
    return node_receiver(machine_of(wire)->node);
}

static void announce(const struct client_wire *wire, enum link_change change)
{
    struct network_receiver receiver = enter_node(wire);
    receiver.on_link(receiver.context,
                     &(struct link_event){.peer = wire->peer,
                                          .lane = LANE_DATA,
                                          .change = change,
                                          .certificate_expiry_s = CERTIFICATE_EXPIRY_S,
                                          .client = wire->client});
}

bool client_wire_connect(struct client_wire *wire)
{
    assert(!wire->peer);
    if (wire->cut || !machine_alive(machine_of(wire)) || machine_of(wire)->paused)
        return false;
    wire->peer = NODES_MAX + ++wire->world->client_wire_count;
    DL_APPEND(wire->world->client_wires, wire);
    announce(wire, LINK_UP);
    return true;
}

static void forget(struct client_wire *wire)
{
    while (wire->to_node)
        free(take_frame(&wire->to_node).data);
    while (wire->to_client)
        free(take_frame(&wire->to_client).data);
    timeline_cancel(&wire->world->timeline, &wire->timer);
    DL_DELETE(wire->world->client_wires, wire);
    wire->peer = 0;
    wire->backlog = 0;
    wire->closing = wire->declined = false;
    if (wire->abandoned_until_us)
        free(wire);
}

void client_wire_close(struct client_wire *wire)
{
    if (!wire->peer)
        return;
    if (machine_of(wire)->node)
        announce(wire, LINK_DOWN);
    forget(wire);
}

void client_wire_abandon(struct client_wire *wire, uint64_t delay_us)
{
    struct world *world = wire->world;
    struct client_wire *rest = memory_resize(NULL, sizeof *rest);
    *rest = (struct client_wire){.world = world,
                                 .client = wire->client,
                                 .node = wire->node,
                                 .deaf = true,
                                 .peer = wire->peer,
                                 .abandoned_until_us = world->timeline.now_us + delay_us + 1};
    if (random_percent(&world->random, 70)) {
        rest->to_node = wire->to_node;
        wire->to_node = NULL;
    }
    rest->closing = wire->closing;
    rest->declined = wire->declined;
    forget(wire);
    DL_APPEND(world->client_wires, rest);
    wake(rest, delay_us + 1);
}

static bool is_running(const struct machine *machine)
{
    return machine_alive(machine) && !machine->paused;
}

static void pass_to_node(struct client_wire *wire)
{
    const struct machine *machine = machine_of(wire);
    while (wire->to_node && !wire->declined && !wire->closing && machine_alive(machine)) {
        struct buffer frame = take_frame(&wire->to_node);
        struct network_receiver receiver = enter_node(wire);
        if (!receiver.on_frame(receiver.context, wire->peer, LANE_DATA, buffer_slice(&frame)))
            put_back(wire, frame);
        else
            buffer_free(&frame);
    }
}

static void pass_to_client(struct client_wire *wire)
{
    if (wire->backlog >= CAPACITY_BYTES)
        machine_wake(machine_of(wire), 1);
    while (wire->to_client && (!wire->host || is_running(wire->host))) {
        struct buffer frame = take_frame(&wire->to_client);
        wire->backlog -= frame.size;
        wire->on_frame(wire, buffer_slice(&frame));
        buffer_free(&frame);
    }
}

static void end(struct client_wire *wire, void (*how)(struct client_wire *wire))
{
    void (*on_down)(struct client_wire *) = wire->on_down;
    how(wire);
    if (on_down)
        on_down(wire);
}

static void pass_frames(struct timeline_entry *timer)
{
    struct client_wire *wire = CONTAINER_OF(timer, struct client_wire, timer);
    bool open = !wire->cut && is_running(machine_of(wire)) &&
                wire->world->timeline.now_us >= wire->abandoned_until_us;
    if (open)
        pass_to_node(wire);
    if (open && !wire->deaf)
        pass_to_client(wire);

    if (wire->closing || (open && wire->abandoned_until_us))
        end(wire, client_wire_close);
    else if (wire->to_node || wire->to_client || wire->abandoned_until_us)
        wake(wire, RECHECK_US);
}

void client_wire_send(struct client_wire *wire, struct slice head, struct slice body)
{
    if (wire->peer)
        add_frame(wire, &wire->to_node, head, body);
}

void client_wire_send_message(struct client_wire *wire, const struct message *message)
{
    struct buffer head = {0};
    message_encode(message, &head);
    client_wire_send(wire, buffer_slice(&head), message->payload);
    buffer_free(&head);
}

/* The nodes' side */

static struct client_wire *find(const struct world *world, node_id peer)
{
    struct client_wire *wire;
    DL_SEARCH_SCALAR(world->client_wires, wire, peer, peer);
    return wire;
}

void client_wires_send(struct world *world, node_id peer, struct slice head, struct slice body)
{
    struct client_wire *wire = find(world, peer);
    if (!wire || wire->closing || !machine_alive(machine_of(wire)))
        return;
    add_frame(wire, &wire->to_client, head, body);
    wire->backlog += head.size + body.size;
}

struct link_state client_wires_state(const struct world *world, node_id peer)
{
    const struct client_wire *wire = find(world, peer);
    return wire ? (struct link_state){.backlog = wire->backlog, .capacity = CAPACITY_BYTES}
                : (struct link_state){0};
}

void client_wires_resume(struct world *world, node_id peer)
{
    struct client_wire *wire = find(world, peer);
    if (!wire)
        return;
    wire->declined = false;
    wake(wire, 1);
}

void client_wires_reset(struct world *world, node_id peer)
{
    struct client_wire *wire = find(world, peer);
    if (!wire)
        return;
    wire->closing = true;
    wake(wire, 1);
}

void client_wires_detach(struct world *world, node_id node)
{
    struct client_wire *wire;
    struct client_wire *next;
    DL_FOREACH_SAFE(world->client_wires, wire, next) {
        if (wire->node == node)
            end(wire, forget);
    }
}
