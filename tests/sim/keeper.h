/* The keeper of a simulated mount. It holds the ledger while the node is away after a crash, and
 * gives the next process the descriptors and the calls that the last one left. */
#pragma once

#include "replication/base/ledger.h"

struct machine;

/* Something that a process has open on the mount, other than a file of client.h. */
struct descriptor {
    void (*resume)(struct descriptor *descriptor); /* Opens it again on the next node. */
    struct machine *machine; /* NULL unless a keeper holds it. */
    struct descriptor *prev, *next;
};

struct sim_keeper {
    bool wanted; /* The next start makes a mount that outlives crashes. */
    bool holding; /* It has one. */
    int fd;
    struct ledger *ledger; /* NULL unless it holds a mount and the process runs. */
    struct descriptor *descriptors;
};

/* It lasts until it is let go, or the mount ends. This does nothing on a mount without a keeper. */
void sim_keeper_hold(struct machine *machine, struct descriptor *descriptor,
                     void (*resume)(struct descriptor *descriptor));
void sim_keeper_let_go(struct descriptor *descriptor);

/* Before the node opens. */
void sim_keeper_begin(struct machine *machine);

/* After the node has started. */
void sim_keeper_resume(struct machine *machine);

/* After the node has closed. */
void sim_keeper_end(struct machine *machine);

/* The mount ends, with its descriptors. The node must be down. */
void sim_keeper_give_up(struct machine *machine);
