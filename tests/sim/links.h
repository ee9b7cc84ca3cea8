/* The simulated network: what replication/wire/network.h promises, and no more.
 *
 * As with TCP, a cut loses nothing by itself. Frames wait in it until it heals or their connection
 * is dropped. */
#pragma once

#include "replication/wire/message.h"
#include "replication/wire/network.h"
#include "tests/sim/world.h"

#define CERTIFICATE_EXPIRY_S INT64_C(2087726400)

/* Stops everything that goes from one of `from` to one of `to`. */
void links_cut(struct links *links, nodeset from, nodeset to);
void links_mend(struct links *links, nodeset from, nodeset to);

/* Drops a connection, with some of what is in flight. Both ends hear of it, and it comes back. */
void links_drop(struct links *links, node_id a, node_id b, enum lane lane);

/* Adds to the delay of all that a node sends from now on. */
void links_slow(struct links *links, node_id id, uint32_t delay_us);

/* Limits what a node sends on all its data lanes together. 0 lifts the limit. */
void links_throttle(struct links *links, node_id id, uint32_t bytes_per_s);

/* The lowest of those limits, or 0. */
uint32_t links_slowest(const struct links *links);

/* From now on, a long frame stops the data lane from one of `from` to one of `to`, as with too
 * small an MTU. links_mend() ends that. */
void links_block(struct links *links, nodeset from, nodeset to);

enum fate {
    FATE_PASS,
    FATE_HOLD, /* It waits, and so does all behind it, until another filter is set. */
    FATE_DROP, /* Its connection is dropped, with it and all behind it. */
    FATE_SKIP, /* It alone vanishes, as if it had been refused. No real link does this. */
};

/* A message about to be delivered. It is valid during the call. */
struct delivery {
    node_id from, to;
    enum lane lane;
    struct slice frame;
    const struct message *message;
};

typedef enum fate links_filter(void *context, const struct delivery *delivery);

/* Sets the one filter, or none. What was held is put to it again. */
void links_set_filter(struct links *links, links_filter *filter, void *context);

/* Queues a frame as if `from` had sent it now: a copy of an old one, say. */
void links_inject(struct links *links, node_id from, node_id to, enum lane lane,
                  struct slice frame);

/* For the machines. */

struct links *links_new(struct world *world);
void links_free(struct links *links);
struct network *links_network(struct links *links, node_id id);
void links_attach(struct links *links, node_id id);
void links_detach(struct links *links, node_id id);

/* The start and the end of a node's turn. */
void links_deliver(struct links *links, node_id id);
void links_push(struct links *links, node_id id);
