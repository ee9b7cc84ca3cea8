/* The inside of the simulated network: connections, and the packets in flight on them. */
#pragma once

#include "tests/sim/links.h"

enum packet_kind { PACKET_FRAME, PACKET_OPEN, PACKET_CLOSE, PACKET_REFUSED, PACKET_DISOWNED };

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
    struct storage_chain peer_chain;
    struct packet *unsent; /* Queued in this turn. */
    struct packet *incoming;
    size_t unsent_bytes, incoming_bytes;
    uint64_t sent_bytes, received_bytes; /* On `connection`. */
    bool declined, held, congested, told_refused;
    bool was_reset; /* The node is still to hear LINK_DOWN. */
};

struct port {
    struct network network;
    struct links *links;
    node_id id;
    bool listening;
    nodeset members, shut_out; /* By its node's roster. */
    bool has_unsent;
    nodeset checking; /* Their addresses. */
    nodeset cut_towards;
    nodeset blocked_towards; /* On the data lane, for all but short frames. */
    uint32_t extra_delay_us;
    uint32_t bytes_per_s; /* For all its data lanes together; or 0 for no limit. */
    uint64_t free_us; /* When they will have sent all that they were given. */
    struct end ends[MACHINES_MAX * LANE_COUNT];
    size_t end_count;
};

struct links {
    struct world *world;
    struct port ports[MACHINES_MAX + 1];
    uint64_t connection_count;
    struct timeline_entry redial;
    links_filter *filter;
    void *filter_context;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared.
#define END_FOREACH(end, port)                                                                     \
    for (struct end *end = (port)->ends; (end) < (port)->ends + (port)->end_count; (end)++)
// NOLINTEND(bugprone-macro-parentheses)

struct end *tcp_end_of(struct links *links, node_id self, node_id peer, enum lane lane);
bool tcp_is_cut(const struct links *links, node_id from, node_id to);
void tcp_free_packets(struct packet **list);
void tcp_remove_incoming(struct end *end, struct packet *packet);
void tcp_clear_incoming(struct end *end);
void tcp_lose_tail(struct links *links, struct end *end);
void tcp_transmit(struct links *links, struct end *to, struct packet *packet, uint64_t delay_us);
uint64_t tcp_delay_from(struct links *links, node_id id);
void tcp_signal_end(struct links *links, struct end *to, enum packet_kind kind,
                    uint64_t connection);
void tcp_redial_soon(struct links *links);
void tcp_forget_connection(struct end *end);

/* Breaks the connection at this end. The other hears of it only if this host can say so. */
void tcp_hang_up(struct links *links, struct end *end);

void tcp_redial(struct timeline_entry *timer);
struct link_state tcp_state_of(const struct links *links, const struct end *end);

/* Whether this frame waits for a repair, on its way to `end`. */
bool tcp_is_blocked(const struct links *links, const struct end *end, const struct packet *packet);

/* How long it takes until the sender has put this frame on the wire. */
uint64_t tcp_queueing_us(struct links *links, const struct end *from, const struct packet *packet);
