#include "tests/unit/mesh.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "replication/base/checksum.h"
#include "replication/host/pool.h"
#include "replication/net/events.h"
#include "tests/unit/temporary.h"

enum { TEST_MS_MAX = 120000, TURN_US_MAX = 5000 };

static union endpoint loopback(uint16_t port)
{
    return (union endpoint){.ipv4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}}};
}

static void reserve_port(struct mesh_node *node)
{
    union endpoint endpoint = loopback(0);
    socklen_t size = sizeof endpoint.ipv4;
    int fd = node->reservation = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0);
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(bind(fd, &endpoint.any, size), 0);
    assert_int_equal(getsockname(fd, &endpoint.any, &size), 0);
    node->port = ntohs(endpoint.ipv4.sin_port);
}

int mesh_setup(void **state)
{
    signal(SIGPIPE, SIG_IGN);
    struct mesh *mesh = *state = memory_zeroed(sizeof *mesh);
    mesh->events = event_base_new();
    assert_int_equal(pool_open(mesh->events, &mesh->pool), 0);
    mesh->workers = pool_workers(mesh->pool);
    mesh->directory = temporary_new();
    mesh->deadline_ms = events_now_ms() + TEST_MS_MAX;
    mesh->handshake_timeout_ms = TEST_MS_MAX;
    memset(mesh->cluster.id, 'c', CLUSTER_ID_BYTES);
    mesh->cluster.node_count = MESH_NODES;
    for (node_id id = 1; id <= MESH_NODES; id++) {
        reserve_port(&mesh->nodes[id]);
        snprintf(mesh->cluster.address[id], sizeof mesh->cluster.address[id], "127.0.0.1:%u",
                 mesh->nodes[id].port);
    }
    struct problem problem;
    return authority_create(mesh->cluster.id, authority_validity(time(NULL)), &mesh->authority,
                            &problem);
}

int mesh_teardown(void **state)
{
    struct mesh *mesh = *state;
    for (node_id id = 1; id <= MESH_NODES; id++) {
        mesh_stop(&mesh->nodes[id]);
        close(mesh->nodes[id].reservation);
    }
    assert_true(pool_close(mesh->pool, NEVER));
    credential_free(&mesh->authority);
    temporary_free(mesh->directory);
    event_base_free(mesh->events);
    free(mesh);
    return 0;
}

static void write_pem(struct mesh *mesh, const char *name, const struct credential *credential,
                      void (*format)(struct buffer *, const struct credential *))
{
    struct buffer text = {0};
    format(&text, credential);
    buffer_append(&text, "", 1);
    temporary_write(mesh->directory, name, (const char *)text.data);
    buffer_free(&text);
}

struct tls *mesh_issue(struct mesh *mesh, const struct credential *authority, node_id id,
                       struct validity validity)
{
    struct credential node;
    struct problem problem;
    assert_int_equal(authority_issue(authority, mesh->cluster.id, id, validity, &node, &problem),
                     0);
    write_pem(mesh, AUTHORITY_CERTIFICATE_FILE, authority, credential_format_certificate);
    write_pem(mesh, NODE_CERTIFICATE_FILE, &node, credential_format_certificate);
    write_pem(mesh, NODE_KEY_FILE, &node, credential_format_key);
    credential_free(&node);

    struct tls *tls;
    assert_int_equal(tls_open(mesh->directory, mesh->cluster.id, id, &tls, &problem), 0);
    return tls;
}

/* These also hold the transport to the order of events that network.h promises. */

static void on_link(void *context, const struct link_event *event)
{
    struct mesh_node *node = context;
    struct link_record *links = node->links[event->peer];
    struct link_record *link = &links[event->lane];
    if (event->change == LINK_RIVAL)
        return;
    assert_int_equal(link->up, event->change == LINK_DOWN || event->change == LINK_DRAINED);
    if (event->change == LINK_REFUSED)
        assert_true(event->lane == LANE_CONTROL && !links[LANE_DATA].up);
    if (event->change == LINK_UP)
        link->latest_up = *event;
    link->up = event->change == LINK_UP || event->change == LINK_DRAINED;
    link->count[event->change]++;
}

uint32_t mesh_digest(uint32_t digest, struct slice frame)
{
    return checksum(checksum(digest, &frame.size, sizeof frame.size), frame.data, frame.size);
}

static bool on_frame(void *context, node_id peer, enum lane lane, struct slice frame)
{
    struct mesh_node *node = context;
    struct link_record *link = &node->links[peer][lane];
    assert_true(link->up);
    if (node->declining) {
        node->declined++;
        return false;
    }
    link->frames++;
    link->digest = mesh_digest(link->digest, frame);
    return true;
}

static void on_problem(void *context, const struct problem *problem)
{
    struct mesh_node *node = context;
    assert_true(node->problem_count < COUNT_OF(node->problems));
    node->problems[node->problem_count++] = *problem;
}

struct mesh_node *mesh_start_as(struct mesh *mesh, node_id place, node_id id, struct tls *tls)
{
    struct mesh_node *node = &mesh->nodes[place];
    *node = (struct mesh_node){.reservation = node->reservation, .port = node->port, .tls = tls};
    struct address address = {"127.0.0.1", node->port, true};
    struct problem problem;
    assert_int_equal(listener_open(&address, &node->listener, &problem), 0);

    struct transport_options options = {
        .events = mesh->events,
        .tls = tls,
        .workers = mesh->workers,
        .listener = &node->listener,
        .cluster = &mesh->cluster,
        .self = id,
        .handshake_timeout_ms = mesh->handshake_timeout_ms,
    };
    node->transport = transport_new(&options);
    node->network = transport_network(node->transport);
    transport_start(node->transport, &(struct storage_chain){.storage_id = MESH_STORAGE_ID + id},
                    (struct network_receiver){node, on_link, on_frame, on_problem});
    return node;
}

struct mesh_node *mesh_start(struct mesh *mesh, node_id id)
{
    struct tls *tls = mesh_issue(mesh, &mesh->authority, id, authority_validity(time(NULL)));
    return mesh_start_as(mesh, id, id, tls);
}

void mesh_stop(struct mesh_node *node)
{
    transport_free(node->transport);
    listener_close(&node->listener);
    tls_close(node->tls);
    node->transport = NULL;
    node->tls = NULL;
}

static void wake(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    (void)context;
}

void mesh_turn(struct mesh *mesh)
{
    if (events_now_ms() > mesh->deadline_ms)
        fail_msg("what the test waits for did not happen");
    for (node_id id = 1; id <= MESH_NODES; id++) {
        if (mesh->nodes[id].transport)
            transport_flush(mesh->nodes[id].transport);
    }
    struct event *timer = events_new(mesh->events, -1, 0, wake, NULL);
    event_add(timer, &(struct timeval){.tv_usec = TURN_US_MAX});
    event_base_loop(mesh->events, EVLOOP_ONCE);
    event_free(timer);
}

void mesh_converse(struct mesh *mesh, node_id one, node_id other)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        const struct link_record *here = &mesh->nodes[one].links[other][lane];
        const struct link_record *there = &mesh->nodes[other].links[one][lane];
        MESH_AWAIT(mesh, here->up && there->up);

        uint32_t frames_here = here->frames;
        uint32_t frames_there = there->frames;
        struct network *network = mesh->nodes[one].network;
        network->send(network, other, lane, slice_of("ping"), (struct slice){0});
        network = mesh->nodes[other].network;
        network->send(network, one, lane, slice_of("pong"), (struct slice){0});
        MESH_AWAIT(mesh, here->frames > frames_here && there->frames > frames_there);
    }
}

int mesh_connect(const struct mesh_node *node)
{
    union endpoint endpoint = loopback(node->port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0);
    assert_int_equal(connect(fd, &endpoint.any, sizeof endpoint.ipv4), 0);
    assert_int_equal(fcntl(fd, F_SETFL, O_NONBLOCK), 0);
    return fd;
}
