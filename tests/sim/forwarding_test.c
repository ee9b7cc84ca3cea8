/* Hosts that are cut off from one node alone, and reach it through another. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/node/node.h"
#include "tests/sim/fleet.h"
#include "tests/sim/script.h"

#include <cmocka.h>

enum { SEEDS = 6, ROUNDS = 12, TUNNEL_ID = 9 };

static struct world *world;
static uint32_t partition;
static uint64_t file;

static void begin(uint64_t seed, uint32_t node_count, const char *replicas)
{
    world = script_begin_with((struct world_options){.seed = seed, .node_count = node_count});
    partition = script_partition(world, "logs", replicas, "delivery.timeout.ms=100s");
    file = script_file(world, partition, "f");
}

static struct node *node(node_id id)
{
    return world->machines[id]->node;
}

static void sever(node_id a, node_id b)
{
    links_cut(world->links, nodeset_of(a), nodeset_of(b));
    links_cut(world->links, nodeset_of(b), nodeset_of(a));
}

static void mend_all(void)
{
    links_mend(world->links, world->everyone, world->everyone);
}

static bool is_forwarded(node_id a, node_id b)
{
    return nodeset_has(forwarding_in_use(node(a)), b) && nodeset_has(forwarding_in_use(node(b)), a);
}

static uint32_t tunnel_count(node_id id)
{
    return HASH_COUNT(node(id)->runtime.tunnels.all);
}

/* Nodes */

static void a_node_that_is_cut_off_from_the_leader_writes_and_reads(void **state)
{
    (void)state;
    begin(1, 4, "1,2");
    node_id leader = script_leadership(world, partition)->leader;
    struct sim_client *client = script_open(world, 4, file);
    sever(4, leader);
    assert_int_equal(script_write(client, 5), 0);
    AWAIT(world, world_founded(world) && script_in_sync(world, partition));
    assert_int_equal(script_elect(world, 4, partition, leader, false), 0);
    AWAIT(world, script_leadership(world, partition)->leader == leader);

    /* Longer than a window, both ways. */
    sim_client_write_lines(client, 900, 1000, false);
    assert_int_equal(script_wait(client), 0);
    assert_int_equal(script_read(client), 0);
    assert_true(client->bytes.size > TUNNEL_WINDOW_BYTES);
    assert_int_equal(script_size(world, 4, file), client->bytes.size);
    assert_true(is_forwarded(4, leader));
    assert_int_equal(reachability_unreached(node(4)), nodeset_of(leader));

    mend_all();
    AWAIT(world, !tunnel_count(1) && !tunnel_count(2) && !tunnel_count(3) && !tunnel_count(4));
    AWAIT(world, !reachability_unreached(node(4)) && !reachability_unreached(node(leader)));
    assert_int_equal(script_write(client, 5), 0);
    world_free(world);
}

static void a_node_that_is_cut_off_from_the_controller_stays_a_member(void **state)
{
    (void)state;
    begin(1, 3, "1,2,3");
    node_id controller = node(1)->runtime.controller;
    node_id other = controller % 3 + 1;
    sever(controller, other);
    AWAIT(world, is_forwarded(controller, other) && world_founded(world));
    struct command command = {.type = COMMAND_CREATE_FILE, .partition = partition, .name = "g"};
    assert_int_equal(script_submit(world, other, &command), 0);

    AWAIT(world, script_in_sync(world, partition));
    uint64_t partition_epoch = script_leadership(world, partition)->partition_epoch;
    world_run(world, 30000);
    assert_int_equal(script_leadership(world, partition)->partition_epoch, partition_epoch);
    assert_int_equal(node(other)->runtime.controller, controller);
    world_free(world);
}

static void another_relay_takes_over(void **state)
{
    (void)state;
    begin(1, 5, "1");
    sever(1, 5);
    AWAIT(world, is_forwarded(1, 5));
    machine_crash(world->machines[node(1)->forwarding.routes[5].relay]);
    assert_int_equal(script_write(script_open(world, 5, file), 5), 0);
    world_free(world);
}

static void an_idle_forwarded_link_ends_with_the_link_that_carries_it(void **state)
{
    (void)state;
    begin(1, 3, "2");
    sever(1, 3);
    AWAIT(world, is_forwarded(1, 3) && world_founded(world));
    world_run(world, 1000);
    links_drop(world->links, 1, 2, LANE_DATA);
    world_run(world, 100);
    assert_int_equal(forwarding_in_use(node(1)) | forwarding_in_use(node(3)), 0);
    world_free(world);
}

static void a_route_has_one_relay(void **state)
{
    (void)state;
    begin(1, 4, "2");
    sever(1, 3), sever(2, 4), sever(1, 4);
    AWAIT(world, is_forwarded(1, 3) && is_forwarded(2, 4));
    world_run(world, 20000);
    assert_false(nodeset_has(node(1)->runtime.host.linked, 4));
    assert_int_equal(tunnel_count(1), LANE_COUNT);
    world_free(world);
}

static void a_second_copy_does_not_displace_a_forwarded_node(void **state)
{
    (void)state;
    begin(1, 3, "1,2,3");
    sever(1, 3);
    AWAIT(world, is_forwarded(1, 3) && world_founded(world));
    struct link_event event = {3, LANE_CONTROL, LINK_UP, .chain = *node_storage_chain(node(3))};
    event.chain.token++;
    struct network_receiver receiver = node_receiver(node(1));
    machine_enter(world->machines[1]);
    receiver.on_link(receiver.context, &event);
    assert_true(is_forwarded(1, 3));
    world_free(world);
}

static void write_for(struct sim_client *writer, uint64_t duration_ms)
{
    for (uint64_t until_ms = world_now_ms(world) + duration_ms; world_now_ms(world) < until_ms;) {
        if (!writer->busy) {
            assert_int_equal(writer->rc, 0);
            sim_client_write_lines(writer, 3, 40, false);
        }
        world_step(world, until_ms);
        if (!writer->busy)
            world_run(world, 30);
    }
}

/* The oracle checks that each line is there once, and in order. */
static void lines_arrive_once_however_the_route_changes(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        begin(seed, 4, "1");
        struct sim_client *writer = script_open(world, 4, file);
        for (uint32_t round = 0; round < ROUNDS; round++) {
            if (round % 4 == 0)
                sever(1, 4);
            else if (round % 4 == 3)
                mend_all();
            else
                links_drop(world->links, round % 2 ? 1 : 4, node(1)->forwarding.routes[4].relay,
                           random_percent(&world->random, 70) ? LANE_DATA : LANE_CONTROL);
            write_for(writer, round % 4 ? 700 : 2 * (uint64_t)world->options.timeout_ms);
        }
        assert_int_equal(script_wait(writer), 0);
        assert_int_equal(script_read(writer), 0);
        world_free(world);
    }
}

/* Clients */

static void on_answer(struct call *call, int rc)
{
    (void)call;
    assert_int_equal(rc, 0);
}

static void a_client_that_is_cut_off_from_the_leader_writes_under_its_own_name(void **state)
{
    (void)state;
    begin(1, 3, "1,2,3");
    world->oracle->free_text = true;
    client_id web = fleet_add_client(world, "web", "logs:append");
    struct machine *host = fleet_mount(world, web);
    fleet_cut(host, nodeset_of(1), true);

    struct handle *handle;
    struct call call = {0};
    assert_int_equal(handle_open(fleet_enter(host), file, &handle), 0);
    handle_write(handle, 0, 0, (struct slice){(const uint8_t *)"line\n", 5},
                 call_begin(&call, on_answer));
    AWAIT(world, !call.pending);
    assert_int_equal(forwarding_in_use(host->node), nodeset_of(1));
    assert_int_equal(script_size(world, 1, file), 5);
    const struct client_link *links = node(1)->runtime.client_links.all;
    for (const struct client_link *link = links; link; link = link->hh.next)
        assert_int_equal(link->client, web);
    fleet_free(host);
    world_free(world);
}

/* A client with a program of its own */

static struct client_wire wire;
static struct forward_message last_heard;

static void on_frame(struct client_wire *from, struct slice frame)
{
    (void)from;
    struct message message;
    if (message_decode(frame, &message) == 0 && message.type == MESSAGE_FORWARD_DATA)
        last_heard = message.forward;
}

static void send_forward(struct forward_message forward, struct slice payload)
{
    client_wire_send_message(
        &wire, &(struct message){MESSAGE_FORWARD_DATA, .forward = forward, .payload = payload});
}

/* It asks node 2, and claims what only a relay may. */
static void open_tunnel(node_id target, node_id source, client_id client)
{
    begin(1, 3, "1,2,3");
    world->intruded = true;
    wire = (struct client_wire){.world = world, .node = 2, .on_frame = on_frame};
    wire.client = fleet_add_client(world, "web", "logs:append");
    assert_int_equal(fleet_add_client(world, "auditor", "*:read"), wire.client + 1);
    assert_true(client_wire_connect(&wire));
    last_heard = (struct forward_message){0};
    send_forward((struct forward_message){FORWARD_OPEN, TUNNEL_ID, .target = target, source, client,
                                          CERTIFICATE_EXPIRY_S},
                 (struct slice){0});
    AWAIT(world, last_heard.id == TUNNEL_ID);
}

static void end_wire(void)
{
    client_wire_close(&wire);
    AWAIT(world, !tunnel_count(1) && !tunnel_count(2) && !node(1)->runtime.client_links.all);
    world_free(world);
}

static void send_inside(const struct message *message)
{
    struct buffer frame = {0}, bytes = {0};
    struct codec codec = codec_encoder(&bytes);
    message_encode(message, &frame);
    codec_buffer(&codec, &frame);
    send_forward((struct forward_message){FORWARD_BYTES, .id = TUNNEL_ID}, buffer_slice(&bytes));
    buffer_free(&frame);
    buffer_free(&bytes);
}

static void a_client_is_who_its_certificate_says(void **state)
{
    (void)state;
    open_tunnel(1, 0, CLIENT_ID_MIN + 1);
    assert_int_equal(last_heard.kind, FORWARD_ACCEPT);
    assert_int_equal(node(1)->runtime.client_links.all->client, wire.client);

    /* It is no node at the far end either. */
    send_inside(&(struct message){.type = MESSAGE_FETCH, .partition = partition});
    AWAIT(world, last_heard.kind == FORWARD_CLOSE);
    end_wire();
}

static void a_client_cannot_pose_as_a_relay(void **state)
{
    (void)state;
    open_tunnel(2, 0, CLIENT_ID_MIN + 1);
    assert_int_equal(last_heard.kind, FORWARD_CLOSE);
    end_wire();
}

static void the_id_of_a_tunnel_that_has_just_ended_is_refused_without_blame(void **state)
{
    (void)state;
    open_tunnel(1, 0, 0);
    world->intruded = false;
    const struct runtime *relay = &node(2)->runtime;
    node_id peer = relay->client_links.all->peer;
    struct message message = {MESSAGE_FORWARD_DATA, .forward = {FORWARD_CLOSE, TUNNEL_ID}};
    machine_enter(world->machines[2]);
    assert_true(forwarding_on_message(node(2), peer, &message));
    message.forward = (struct forward_message){FORWARD_OPEN, TUNNEL_ID, .target = 1};
    assert_true(forwarding_on_message(node(2), peer, &message));
    machine_wake(world->machines[2], 0);
    AWAIT(world, last_heard.kind == FORWARD_CLOSE);
    end_wire();
}

static void no_tunnel_runs_inside_another(void **state)
{
    (void)state;
    open_tunnel(1, 3, 0);
    send_inside(&(struct message){MESSAGE_FORWARD_DATA, .forward = {FORWARD_OPEN, .target = 3}});
    AWAIT(world, last_heard.kind == FORWARD_CLOSE || tunnel_count(3));
    assert_int_equal(tunnel_count(3), 0);
    end_wire();
}

static void a_relay_holds_no_more_than_a_window(void **state)
{
    (void)state;
    static const uint8_t bytes[FORWARD_BYTES_MAX];
    open_tunnel(1, 0, 0);
    struct message_rule rule = {2, 1, MESSAGE_FORWARD_DATA, FATE_HOLD, 0};
    script_rules(world, &rule, 1);
    for (uint64_t at = 0; at <= (uint64_t)2 * TUNNEL_WINDOW_BYTES; at += sizeof bytes)
        send_forward((struct forward_message){FORWARD_BYTES, TUNNEL_ID, .position = at},
                     (struct slice){bytes, sizeof bytes});
    world_run(world, 300);
    assert_int_equal(last_heard.kind, FORWARD_CLOSE);
    assert_int_equal(tunnel_count(2), 0);
    script_rules(world, NULL, 0);
    end_wire();
}

static void a_gap_in_a_tunnel_ends_it(void **state)
{
    (void)state;
    open_tunnel(1, 0, 0);
    send_forward((struct forward_message){FORWARD_BYTES, TUNNEL_ID, .position = 1},
                 (struct slice){(const uint8_t *)"x", 1});
    world_run(world, 300);
    assert_int_equal(last_heard.kind, FORWARD_CLOSE);
    end_wire();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_node_that_is_cut_off_from_the_leader_writes_and_reads),
        cmocka_unit_test(a_node_that_is_cut_off_from_the_controller_stays_a_member),
        cmocka_unit_test(another_relay_takes_over),
        cmocka_unit_test(an_idle_forwarded_link_ends_with_the_link_that_carries_it),
        cmocka_unit_test(a_route_has_one_relay),
        cmocka_unit_test(a_second_copy_does_not_displace_a_forwarded_node),
        cmocka_unit_test(lines_arrive_once_however_the_route_changes),
        cmocka_unit_test(a_client_that_is_cut_off_from_the_leader_writes_under_its_own_name),
        cmocka_unit_test(a_client_is_who_its_certificate_says),
        cmocka_unit_test(a_client_cannot_pose_as_a_relay),
        cmocka_unit_test(the_id_of_a_tunnel_that_has_just_ended_is_refused_without_blame),
        cmocka_unit_test(no_tunnel_runs_inside_another),
        cmocka_unit_test(a_relay_holds_no_more_than_a_window),
        cmocka_unit_test(a_gap_in_a_tunnel_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
