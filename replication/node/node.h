/* A node's parts. Only node/ sees them together: it builds them, steps them, and passes them what
 * comes from the network and the quorum. A host sees driver.h, and a mount client/client.h.
 *
 *     client    replica manager    controller
 *        '-------------+---------------'
 *                   runtime */
#pragma once

#include "replication/client/state.h"
#include "replication/controller/controller.h"
#include "replication/node/certificate_expiry.h"
#include "replication/node/committed_points.h"
#include "replication/node/driver.h"
#include "replication/node/forwarding.h"
#include "replication/node/gateway.h"
#include "replication/node/home.h"
#include "replication/node/identity_check.h"
#include "replication/node/members.h"
#include "replication/node/reachability.h"
#include "replication/node/session.h"
#include "replication/node/shutdown.h"
#include "replication/node/storage_versions.h"
#include "replication/replica/replica_manager.h"

struct node {
    struct runtime runtime;
    struct client client;
    struct replica_manager replicas;
    struct controller controller;

    struct node_options options; /* Its pointers to strings and the cluster are not kept. */
    uint32_t founder_count;
    int64_t founded_ns;
    char *cluster_home;
    char *node_directory;
    char *lost_directory;
    char *mount_point;

    uint64_t released_index; /* The metadata index when parked messages were last looked at. */
    uint64_t next_step_ms; /* When the host should step it next, as node_step() last said. */
    struct storage_versions versions;
    struct identity_check identity_check;
    struct committed_points committed_points;
    struct call registration;
    struct members members;
    struct certificate_expiry expiry;
    struct shutdown shutdown;
    struct gateway gateway;
    struct forwarding forwarding;
    struct reachability reachability;

    /* A client has these in place of the quorum, the heartbeats and the registration. */
    struct home home;
    struct session session;
};

static inline void node_post_to_quorum(const struct node *node, const struct quorum_event *event)
{
    if (!node->runtime.client)
        node->options.quorum.post(node->options.quorum.context, event);
}
