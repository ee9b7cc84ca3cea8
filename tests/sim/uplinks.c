#include "tests/sim/uplinks.h"

#include "replication/base/codec.h"
#include "replication/base/text.h"
#include "tests/sim/describe.h"

enum { DIAL_INTERVAL_MS = 100, LINGER_US_MAX = 5000 * US_PER_MS };

static struct uplinks *uplinks_of(struct network *network)
{
    return CONTAINER_OF(network, struct uplinks, network);
}

/* Sending */

static void network_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                         struct slice body)
{
    (void)lane;
    struct uplinks *uplinks = uplinks_of(network);
    struct codec codec = codec_encoder(&uplinks->unsent);
    codec_node(&codec, &peer);
    codec_slice(&codec, &head, FRAME_BYTES_MAX);
    codec_slice(&codec, &body, FRAME_BYTES_MAX);
}

void uplinks_push(struct uplinks *uplinks)
{
    struct codec codec = codec_decoder(buffer_slice(&uplinks->unsent));
    while (codec.input.size > 0 && machine_alive(uplinks->machine)) {
        node_id peer;
        struct slice head, body;
        codec_node(&codec, &peer);
        codec_slice(&codec, &head, FRAME_BYTES_MAX);
        codec_slice(&codec, &body, FRAME_BYTES_MAX);
        if (nodeset_has(uplinks->announced & ~uplinks->reset, peer))
            client_wire_send(&uplinks->wires[peer], head, body);
    }
    uplinks->unsent.size = 0;
}

static void network_send_now(struct network *network)
{
    uplinks_push(uplinks_of(network));
}

static struct link_state network_state(struct network *network, node_id peer, enum lane lane)
{
    (void)network, (void)peer, (void)lane;
    return (struct link_state){.capacity = LINK_CAPACITY_MIN};
}

static void network_reset(struct network *network, node_id peer, enum lane lane)
{
    (void)lane;
    uplinks_drop(uplinks_of(network), nodeset_of(peer));
}

static void network_set_roster(struct network *network, const struct roster *roster)
{
    struct uplinks *uplinks = uplinks_of(network);
    uplinks->members = roster->members & ~roster_shut_out(roster);
    uplinks_drop(uplinks, ~uplinks->members);
}

/* Receiving */

static void on_frame(struct client_wire *wire, struct slice frame)
{
    struct machine *machine = wire->host;
    struct message message;
    REQUIRE(machine->world, message_decode(frame, &message) == 0, "node %u sent nonsense",
            wire->node);
    describe_delivery(machine->world,
                      &(struct delivery){wire->node, machine->id, LANE_DATA, frame, &message});
    machine_enter(machine);
    machine_wake(machine, 1);
    struct network_receiver receiver = node_receiver(machine->node);
    if (!nodeset_has(machine->uplinks->reset, wire->node))
        receiver.on_frame(receiver.context, wire->node, LANE_DATA, frame);
}

static void on_down(struct client_wire *wire)
{
    machine_wake(wire->host, 1);
}

static void report(struct uplinks *uplinks, node_id id, enum link_change change)
{
    struct machine *machine = uplinks->machine;
    if (change != LINK_REFUSED)
        TRACE(machine->world, machine->id, "link to n%u is %s", id,
              change == LINK_UP ? "up" : "down");
    uplinks->reset &= ~nodeset_of(id);
    uplinks->announced &= ~nodeset_of(id);
    uplinks->announced |= change == LINK_UP ? nodeset_of(id) : 0;
    struct network_receiver receiver = node_receiver(machine->node);
    receiver.on_link(receiver.context,
                     &(struct link_event){.peer = id, .lane = LANE_DATA, .change = change});
}

/* Connections */

static bool host_answers(const struct client_wire *wire)
{
    return !wire->cut && wire->world->machines[wire->node]->powered;
}

/* Unless it can be told, the node goes on with its end for a while. */
static void hang_up(struct client_wire *wire)
{
    struct world *world = wire->world;
    if (wire->peer)
        client_wire_abandon(wire, wire->cut || !wire->host->powered
                                      ? random_below(&world->random, LINGER_US_MAX)
                                      : world_delay_us(world, world->options.network_delay_us));
}

static void dial(struct uplinks *uplinks, struct client_wire *wire)
{
    if (client_wire_connect(wire)) {
        machine_enter(uplinks->machine);
        report(uplinks, wire->node, LINK_UP);
    } else if (host_answers(wire) && !wire->world->machines[wire->node]->node) {
        report(uplinks, wire->node, LINK_REFUSED);
    }
}

void uplinks_review(struct uplinks *uplinks)
{
    struct machine *machine = uplinks->machine;
    uplinks_push(uplinks);
    NODESET_FOREACH(id, uplinks->announced) {
        struct client_wire *wire = &uplinks->wires[id];
        if (nodeset_has(uplinks->reset, id) || (!wire->peer && host_answers(wire))) {
            hang_up(wire);
            report(uplinks, id, LINK_DOWN);
        }
    }

    uplinks_push(uplinks);
    uint64_t now_ms = world_now_ms(machine->world);
    if (now_ms >= uplinks->dial_ms && (uplinks->members & ~uplinks->announced)) {
        uplinks->dial_ms = now_ms + DIAL_INTERVAL_MS;
        NODESET_FOREACH(id, uplinks->members & ~uplinks->announced)
            dial(uplinks, &uplinks->wires[id]);
    }
    if (uplinks->members & ~uplinks->announced)
        machine_wake(machine, (uplinks->dial_ms - now_ms) * US_PER_MS);
}

void uplinks_detach(struct uplinks *uplinks)
{
    NODESET_FOREACH(id, uplinks->announced)
        hang_up(&uplinks->wires[id]);
    uplinks->members = uplinks->announced = uplinks->reset = 0;
    buffer_free(&uplinks->unsent);
}

void uplinks_cut(struct uplinks *uplinks, nodeset nodes, bool cut)
{
    struct machine *machine = uplinks->machine;
    TRACE(machine->world, machine->id, "%s %s", cut ? "IS CUT from" : "IS MENDED towards",
          text_nodes(nodes).text);
    NODESET_FOREACH(id, nodes)
        uplinks->wires[id].cut = cut;
    machine_wake(machine, 1);
}

void uplinks_drop(struct uplinks *uplinks, nodeset nodes)
{
    uplinks->reset |= nodes & uplinks->announced;
    machine_wake(uplinks->machine, 1);
}

struct uplinks *uplinks_new(struct machine *machine)
{
    struct uplinks *uplinks = memory_zeroed(sizeof *uplinks);
    uplinks->machine = machine;
    uplinks->network = (struct network){.send = network_send,
                                        .send_now = network_send_now,
                                        .state = network_state,
                                        .reset = network_reset,
                                        .set_roster = network_set_roster};
    NODESET_FOREACH(id, machine->world->all_machines)
        uplinks->wires[id] = (struct client_wire){.world = machine->world,
                                                  .client = machine->client,
                                                  .node = id,
                                                  .host = machine,
                                                  .on_frame = on_frame,
                                                  .on_down = on_down};
    return uplinks;
}
