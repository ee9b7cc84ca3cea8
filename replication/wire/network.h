/* The network, as the protocol sees it: TLS connections, or the simulator's.
 *
 * Two nodes share one link per lane. While a link is up, frames arrive whole, once and in order.
 * When it goes down an unknown tail of them is lost; each end hears LINK_DOWN before the next
 * LINK_UP, and no frame of the old link after that. Links come back by themselves. */
#pragma once

#include "replication/base/base.h"
#include "replication/base/client_id.h"
#include "replication/base/problem.h"
#include "replication/base/roster.h"
#include "replication/base/storage_version.h"

/* Raft and heartbeats have their own lane, so that they never queue behind bulk data. */
enum lane { LANE_CONTROL, LANE_DATA, LANE_COUNT };

enum link_change {
    LINK_UP,
    LINK_DOWN,
    LINK_REFUSED, /* The link is down and the peer's port refuses connections: it is gone. */
    LINK_DISOWNED, /* The link is down, and the peer says that this node has been shut out. */
    LINK_DRAINED, /* A backlog that had reached the link's capacity is below half of that. */

    /* The peer is linked to another process of this node, so the link stays down. */
    LINK_CONTESTED, /* That process may be an earlier one, whose host lost power. */
    LINK_DUPLICATE, /* That process is known to be running. */

    LINK_RIVAL, /* Another process of the peer was turned away. The link is as it was. */

    /* The outcome of check_address(). The link is as it was. */
    LINK_REACHED,
    LINK_UNREACHED,
};

enum { LINK_CAPACITY_MIN = 16 * KIB, LINK_CAPACITY_MAX = 2 * MIB };

/* A client's mount is a peer above NODES_MAX: below this on a direct link, and else from here. */
enum { FORWARDED_PEER_MIN = 1 << 30 };

/* All zero while the link is down. */
struct link_state {
    size_t backlog; /* Bytes that are queued and have not left this process. */

    /* What the link carries in a few milliseconds. Whatever is queued holds up all that follows,
     * so senders stop at this backlog and wait for LINK_DRAINED. */
    size_t capacity;

    /* Since it came up. Once all has arrived, one end's first is the other's second. */
    uint64_t sent_bytes;
    uint64_t received_bytes;
};

struct link_event {
    node_id peer;
    enum lane lane;
    enum link_change change;
    struct storage_chain chain; /* LINK_UP: that of the peer's storage. */
    int64_t certificate_expiry_s; /* LINK_UP: of the peer's certificate, since 1970. */
    uint32_t lap; /* LINK_UP: from the peer's certificate, if it is a node. */
    client_id client; /* From its certificate, for a peer above NODES_MAX: a client's mount. */
};

/* None of these calls the receiver back: what they cause is reported later, from the loop. */
struct network {
    /* Queues one frame, `head` then `body`, of FRAME_BYTES_MAX at most. It leaves at the end of
     * this turn of the loop. A link that is down drops it. */
    void (*send)(struct network *network, node_id peer, enum lane lane, struct slice head,
                 struct slice body);

    /* Starts sending what is queued now, so that peers work while this node does. */
    void (*send_now)(struct network *network);

    struct link_state (*state)(struct network *network, node_id peer, enum lane lane);

    /* Delivers again, from the frame that the receiver declined. */
    void (*resume)(struct network *network, node_id peer, enum lane lane);

    /* Drops a link to a peer that is silent or has sent nonsense. */
    void (*reset)(struct network *network, node_id peer, enum lane lane);

    /* Dials the members at their latest addresses, and drops and disowns those who are shut out. A
     * node that the roster is too old to know is accepted when it dials. Each roster must be newer
     * than the last. */
    void (*set_roster)(struct network *network, const struct roster *roster);

    /* Of a peer that is silent on a link that is up: whether its host still takes what we send. */
    bool (*host_answers)(struct network *network, node_id peer);

    /* Finds out whether a member answers there, in place of any earlier check. Only for a node. */
    void (*check_address)(struct network *network, node_id peer, const char *address);
};

static inline void network_reset_links(struct network *network, node_id peer)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        network->reset(network, peer, lane);
}

struct network_receiver {
    void *context;
    void (*on_link)(void *context, const struct link_event *event);

    /* The frame is valid during the call. Returning false declines it, and pauses that link's
     * input until resume() or until the link goes down. */
    bool (*on_frame)(void *context, node_id peer, enum lane lane, struct slice frame);

    /* A connection was turned away or broke the rules. Repeats are left out. */
    void (*on_problem)(void *context, const struct problem *problem);
};
