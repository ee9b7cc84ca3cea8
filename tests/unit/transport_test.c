/* Links between well-behaved nodes. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "tests/unit/mesh.h"

static const struct slice nothing;

static struct slice pattern(size_t size)
{
    static uint8_t bytes[FRAME_BYTES_MAX];
    for (uint32_t i = 0; !bytes[FRAME_BYTES_MAX - 1] && i < FRAME_BYTES_MAX; i++)
        bytes[i] = (uint8_t)(1 + (i * 2654435761U >> 16) % 255);
    return (struct slice){bytes + FRAME_BYTES_MAX - size, size};
}

static void start_pair(struct mesh *mesh)
{
    mesh_start(mesh, 1);
    mesh_start(mesh, 2);
    mesh_converse(mesh, 1, 2);
}

static void assert_steady(const struct mesh_node *node, node_id peer, uint32_t ups)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        assert_int_equal(node->links[peer][lane].count[LINK_UP], ups);
        assert_int_equal(node->links[peer][lane].count[LINK_DOWN], ups - 1);
    }
    assert_int_equal(node->problem_count, 0);
}

static void a_link_says_who_is_there(void **state)
{
    struct mesh *mesh = *state;
    int64_t expiry_s = time(NULL) + 3600;
    mesh_start(mesh, 1);
    mesh_start_as(mesh, 2, 2,
                  mesh_issue(mesh, &mesh->authority, 2, (struct validity){0, expiry_s}));
    mesh_converse(mesh, 1, 2);
    const struct link_event *event = &mesh->nodes[1].links[2][LANE_DATA].latest_up;
    assert_int_equal(event->chain.storage_id, MESH_STORAGE_ID + 2);
    assert_int_equal(event->certificate_expiry_s, expiry_s);
}

/* Each head start makes the dials cross at another step of the handshake. */
static void crossing_dials_settle_without_a_flap(void **state)
{
    struct mesh *mesh = *state;
    for (uint32_t round = 0; round < 16; round++) {
        node_id first = 1 + round % 2;
        mesh_start(mesh, first);
        for (uint32_t turn = 0; turn < round / 2; turn++)
            mesh_turn(mesh);
        mesh_start(mesh, 3 - first);
        mesh_start(mesh, 3);
        for (node_id id = 1; id <= MESH_NODES; id++)
            mesh_converse(mesh, id, id % MESH_NODES + 1);
        for (node_id id = 1; id <= MESH_NODES; id++) {
            assert_steady(&mesh->nodes[id], id % MESH_NODES + 1, 1);
            assert_steady(&mesh->nodes[id % MESH_NODES + 1], id, 1);
        }
        for (node_id id = 1; id <= MESH_NODES; id++)
            mesh_stop(&mesh->nodes[id]);
    }
}

/* A dialer that gives up cannot know whether its hello is being answered. If it is, the other end
 * has a link for a moment. Each round stalls the handshakes one turn later, until that happens. */
static void a_link_that_its_dialer_gave_up_is_replaced(void **state)
{
    struct mesh *mesh = *state;
    mesh->handshake_timeout_ms = 200;
    uint32_t downs = 0;
    for (uint32_t round = 0; downs == 0; round++) {
        struct mesh_node *first = mesh_start(mesh, 1);
        struct mesh_node *second = mesh_start(mesh, 2);
        for (uint32_t turn = 0; turn < round % 16; turn++)
            mesh_turn(mesh);
        usleep((mesh->handshake_timeout_ms + 20) * 1000);

        for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
            const struct link_record *here = &first->links[2][lane];
            const struct link_record *there = &second->links[1][lane];
            while (here->frames == 0 || there->frames == 0) {
                first->network->send(first->network, 2, lane, pattern(1), nothing);
                second->network->send(second->network, 1, lane, pattern(1), nothing);
                mesh_turn(mesh);
            }
            downs += here->count[LINK_DOWN] + there->count[LINK_DOWN];
        }
        assert_int_equal(first->problem_count + second->problem_count, 0);
        mesh_stop(first);
        mesh_stop(second);
    }
}

static void frames_of_every_size_arrive_whole_and_in_order(void **state)
{
    struct mesh *mesh = *state;
    start_pair(mesh);
    struct network *network = mesh->nodes[1].network;
    const struct link_record *link = &mesh->nodes[2].links[1][LANE_DATA];
    static const size_t sizes[] = {0,     1,     16375,           16379, 16380, 16381,
                                   16384, 32768, FRAME_BYTES_MAX, 7,     MIB,   0};
    uint32_t digest = link->digest;
    uint32_t frames = link->frames;
    for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
        struct slice frame = pattern(sizes[i % COUNT_OF(sizes)]);
        size_t head = frame.size * (i / COUNT_OF(sizes)) / 2;
        network->send(network, 2, LANE_DATA, (struct slice){frame.data, head},
                      (struct slice){frame.data + head, frame.size - head});
        digest = mesh_digest(digest, frame);
        frames++;
    }
    MESH_AWAIT(mesh, link->frames == frames);
    assert_int_equal(link->digest, digest);
    assert_int_equal(network->state(network, 2, LANE_DATA).backlog, 0);
}

static void a_link_outlasts_its_first_key(void **state)
{
    struct mesh *mesh = *state;
    start_pair(mesh);
    struct network *network = mesh->nodes[1].network;
    const struct link_record *link = &mesh->nodes[2].links[1][LANE_CONTROL];
    uint32_t frames = link->frames + 70000;
    for (uint32_t sent = link->frames; sent < frames; sent++) {
        network->send(network, 2, LANE_CONTROL, pattern(1), nothing);
        network->send_now(network);
    }
    MESH_AWAIT(mesh, link->frames == frames);
    mesh_converse(mesh, 1, 2);
    assert_steady(&mesh->nodes[1], 2, 1);
}

static void a_declined_frame_pauses_the_link_and_backs_up_the_sender(void **state)
{
    struct mesh *mesh = *state;
    start_pair(mesh);
    struct mesh_node *sender = &mesh->nodes[1];
    struct mesh_node *receiver = &mesh->nodes[2];
    const struct link_record *link = &receiver->links[1][LANE_DATA];
    uint32_t digest = link->digest;
    uint32_t frames = link->frames;

    receiver->declining = true;
    do {
        struct slice frame = pattern(100000 + frames);
        sender->network->send(sender->network, 2, LANE_DATA, frame, nothing);
        digest = mesh_digest(digest, frame);
        frames++;
        mesh_turn(mesh);
    } while (sender->network->state(sender->network, 2, LANE_DATA).backlog < LINK_CAPACITY_MAX);
    assert_int_equal(receiver->declined, 1);
    uint32_t drains = sender->links[2][LANE_DATA].count[LINK_DRAINED];

    /* The other lane is not held up. */
    receiver->declining = false;
    sender->network->send(sender->network, 2, LANE_CONTROL, pattern(1), nothing);
    MESH_AWAIT(mesh, receiver->links[1][LANE_CONTROL].frames == 2);

    receiver->network->resume(receiver->network, 1, LANE_DATA);
    assert_int_equal(link->frames, 1);
    MESH_AWAIT(mesh, link->frames == frames);
    assert_int_equal(link->digest, digest);
    assert_int_equal(sender->links[2][LANE_DATA].count[LINK_DRAINED], drains + 1);
    assert_int_equal(receiver->network->state(receiver->network, 1, LANE_DATA).received_bytes,
                     sender->network->state(sender->network, 2, LANE_DATA).sent_bytes);
}

static void a_peer_that_ends_is_refused_and_then_comes_back(void **state)
{
    struct mesh *mesh = *state;
    start_pair(mesh);
    struct mesh_node *survivor = &mesh->nodes[1];
    const struct link_record *control = &survivor->links[2][LANE_CONTROL];
    uint32_t refusals = control->count[LINK_REFUSED];
    mesh_stop(&mesh->nodes[2]);
    MESH_AWAIT(mesh, control->count[LINK_REFUSED] > refusals);

    survivor->network->send(survivor->network, 2, LANE_DATA, pattern(9), nothing);
    assert_int_equal(survivor->network->state(survivor->network, 2, LANE_DATA).backlog, 0);
    mesh_start(mesh, 2);
    mesh_converse(mesh, 1, 2);
    assert_steady(survivor, 2, 2);
    assert_int_equal(mesh->nodes[2].links[1][LANE_DATA].frames, 1);
}

static void a_dying_peer_that_still_accepts_is_refused_too(void **state)
{
    struct mesh *mesh = *state;
    start_pair(mesh);
    struct mesh_node *dying = &mesh->nodes[2];
    const struct link_record *control = &mesh->nodes[1].links[2][LANE_CONTROL];
    transport_free(dying->transport);
    dying->transport = NULL;

    int redial;
    MESH_AWAIT(mesh, (redial = accept(dying->listener.fd[0], NULL, NULL)) >= 0);
    uint32_t refusals = control->count[LINK_REFUSED];
    close(redial);
    mesh_stop(dying);
    MESH_AWAIT(mesh, control->count[LINK_REFUSED] > refusals);
    assert_int_equal(mesh->nodes[1].problem_count, 0);
}

static void a_paused_link_does_not_hide_a_dead_peer(void **state)
{
    struct mesh *mesh = *state;
    start_pair(mesh);
    struct mesh_node *survivor = &mesh->nodes[1];
    struct network *network = mesh->nodes[2].network;
    survivor->declining = true;
    network->send(network, 1, LANE_DATA, pattern(9), nothing);
    MESH_AWAIT(mesh, survivor->declined);

    uint32_t refusals = survivor->links[2][LANE_CONTROL].count[LINK_REFUSED];
    mesh_stop(&mesh->nodes[2]);
    MESH_AWAIT(mesh, survivor->links[2][LANE_CONTROL].count[LINK_REFUSED] > refusals);
}

static void a_reset_drops_both_links_later_and_they_return(void **state)
{
    struct mesh *mesh = *state;
    start_pair(mesh);
    struct mesh_node *node = &mesh->nodes[2];
    const struct link_record *far = mesh->nodes[1].links[2];
    network_reset_links(node->network, 1);
    assert_steady(node, 1, 1);
    MESH_AWAIT(mesh, far[LANE_CONTROL].count[LINK_DOWN] && far[LANE_DATA].count[LINK_DOWN]);
    mesh_converse(mesh, 1, 2);
    assert_steady(node, 1, 2);
    assert_steady(&mesh->nodes[1], 2, 2);
}

static void a_peer_is_found_by_name(void **state)
{
    struct mesh *mesh = *state;
    for (node_id id = 1; id <= 2; id++)
        snprintf(mesh->cluster.address[id], sizeof mesh->cluster.address[id], "localhost:%u",
                 mesh->nodes[id].port);
    struct mesh_node *first = mesh_start(mesh, 1);
    MESH_AWAIT(mesh, first->links[2][LANE_CONTROL].count[LINK_REFUSED]);
    mesh_start(mesh, 2);
    mesh_converse(mesh, 1, 2);
}

static void a_busy_port_is_explained(void **state)
{
    struct mesh *mesh = *state;
    struct address address = {"127.0.0.1", mesh_start(mesh, 1)->port, true};
    struct listener listener;
    struct problem problem;
    assert_int_equal(listener_open(&address, &listener, &problem), -EADDRINUSE);
    assert_problem_says(&problem, "in use");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, mesh_setup, mesh_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_link_says_who_is_there),
        TEST(crossing_dials_settle_without_a_flap),
        TEST(a_link_that_its_dialer_gave_up_is_replaced),
        TEST(frames_of_every_size_arrive_whole_and_in_order),
        TEST(a_link_outlasts_its_first_key),
        TEST(a_declined_frame_pauses_the_link_and_backs_up_the_sender),
        TEST(a_peer_that_ends_is_refused_and_then_comes_back),
        TEST(a_dying_peer_that_still_accepts_is_refused_too),
        TEST(a_paused_link_does_not_hide_a_dead_peer),
        TEST(a_reset_drops_both_links_later_and_they_return),
        TEST(a_peer_is_found_by_name),
        TEST(a_busy_port_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
