/* The keeper of a simulated mount. It holds the ledger while the node is away after a crash, and
 * gives the next process the descriptors and the calls that the last one left. */
#pragma once

#include "replication/base/ledger.h"

struct machine;

struct sim_keeper {
    bool wanted; /* The next start makes a mount that outlives crashes. */
    bool holding; /* It has one. */
    int fd;
    struct ledger *ledger; /* NULL unless it holds a mount and the process runs. */
};

/* Before the node opens. */
void sim_keeper_begin(struct machine *machine);

/* After the node has started. */
void sim_keeper_resume(struct machine *machine);

/* After the node has closed. */
void sim_keeper_end(struct machine *machine);

/* The mount ends, with its descriptors. The node must be down. */
void sim_keeper_give_up(struct machine *machine);
