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
    nodeset cut_towards;
    uint32_t extra_delay_us;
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
size_t tcp_backlog_of(const struct links *links, const struct end *end);
