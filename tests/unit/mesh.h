/* Transports that speak real TLS to each other over loopback, on one event loop. */
#pragma once

#include "replication/net/transport.h"
#include "tests/unit/words.h"
#include "tools/lib/authority.h"

enum { MESH_NODES = 3, MESH_STORAGE_ID = 100 /* Plus the node's id. */ };

/* What one end has heard of one link. */
struct link_record {
    bool up;
    uint32_t count[LINK_DRAINED + 1];
    struct link_event latest_up;
    uint32_t frames;
    uint32_t digest; /* Of every frame's size and bytes, in order. */
};

struct mesh_node {
    int reservation; /* Keeps the port ours, and refusing, while nobody listens. */
    uint16_t port;
    struct tls *tls;
    struct listener listener;
    struct transport *transport;
    struct network *network;

    bool declining;
    uint32_t declined;
    struct link_record links[MESH_NODES + 1][LANE_COUNT];
    struct problem problems[8];
    uint32_t problem_count;
};

struct mesh {
    struct event_base *events;
    struct pool *pool;
    struct workers *workers; /* For the nodes that start next. At first, the pool. */
    char *directory;
    struct cluster cluster;
    struct credential authority;
    struct mesh_node nodes[MESH_NODES + 1];
    uint64_t deadline_ms; /* For the whole test. */

    /* For nodes yet to start. Unless a test sets it, no stall of the machine fails a handshake.
     */
    uint32_t handshake_timeout_ms;
};

/* For cmocka. No node runs yet. */
int mesh_setup(void **state);
int mesh_teardown(void **state);

/* Credentials that the caller closes. */
struct tls *mesh_issue(struct mesh *mesh, const struct credential *authority, node_id id,
                       struct validity validity);

/* Starts a transport on the port of `place`, as node `id`. It forgets what it had heard. */
struct mesh_node *mesh_start_as(struct mesh *mesh, node_id place, node_id id, struct tls *tls);
struct mesh_node *mesh_start(struct mesh *mesh, node_id id);
void mesh_stop(struct mesh_node *node);

/* One turn of the loop. It fails a test that has run for too long. */
void mesh_turn(struct mesh *mesh);

#define MESH_AWAIT(mesh, condition)                                                                \
    while (!(condition))                                                                           \
    mesh_turn(mesh)

/* Waits until both lanes between two nodes have carried a frame each way. */
void mesh_converse(struct mesh *mesh, node_id one, node_id other);

/* A non-blocking TCP connection to a node. */
int mesh_connect(const struct mesh_node *node);

uint32_t mesh_digest(uint32_t digest, struct slice frame);
