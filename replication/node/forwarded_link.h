/* One end of a forwarded link: it sends frames into a tunnel, and hands those that come out to
 * the receiver. forwarding.c makes them. */
#pragma once

#include "replication/runtime/tunnel.h"

struct node;

struct forwarded_link {
    struct tunnel tunnel;
    struct node *node;
    struct link_event event; /* Its LINK_UP. */
    bool accepted;
    bool up; /* As the receiver was last told. */
    bool paused;
    struct byte_queue arrived;

    /* Called once, when nothing is to be sent on it any more, before the receiver hears of that. */
    void (*on_gone)(struct forwarded_link *link);

    UT_hash_handle hh; /* For its owner. */
};

extern const struct tunnel_handler forwarded_link_handler;

/* Returns whether the payload of a FORWARD_OPEN or a FORWARD_ACCEPT is well formed. */
bool forwarded_link_read_peer(struct slice payload, struct link_event *event);

/* Whether the node at the other end has been shut out. */
bool forwarded_link_is_refused(const struct node *node, const struct link_event *event);

/* As in struct network. */
void forwarded_link_send(struct forwarded_link *link, struct slice head, struct slice body);
struct link_state forwarded_link_state(const struct forwarded_link *link);
void forwarded_link_resume(struct forwarded_link *link);

/* Ends it, and tells the receiver before it returns. It is freed in a later step. */
void forwarded_link_end(struct forwarded_link *link);
