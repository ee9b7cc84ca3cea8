/* The network of a client's host: a wire to each node of its roster. process.c calls it, as it
 * calls links.h for a node. */
#pragma once

#include "tests/sim/client_wire.h"
#include "tests/sim/machine.h"

struct uplinks {
    struct network network;
    struct machine *machine;
    struct client_wire wires[MACHINES_MAX + 1]; /* By node id. */

    /* Private. */
    nodeset members; /* By its roster. */
    nodeset announced; /* The process has been told that these are up. */
    nodeset reset; /* It has given these up, and is still to hear LINK_DOWN. */
    struct buffer unsent; /* The frames of this turn. */
    uint64_t dial_ms;
};

struct uplinks *uplinks_new(struct machine *machine);

/* The start and the end of a turn. */
void uplinks_review(struct uplinks *uplinks);
void uplinks_push(struct uplinks *uplinks);

/* The process has ended. */
void uplinks_detach(struct uplinks *uplinks);

/* Stops all that passes between the host and these nodes, or lets it go on. */
void uplinks_cut(struct uplinks *uplinks, nodeset nodes, bool cut);

/* Breaks these connections, with some of what is in flight. */
void uplinks_drop(struct uplinks *uplinks, nodeset nodes);
