/* The kinds of fault, each with its undoing. faults.c decides when one strikes. */
#pragma once

#include "tests/sim/backup.h"
#include "tests/sim/faults.h"
#include "tests/sim/links.h"
#include "tests/sim/machine.h"

enum { KIND_COUNT = 22 };

/* A fault that lasts, until its timer undoes it. */
struct spell {
    struct timer timer;
    struct faults *faults;
    void (*undo)(struct spell *spell);
    struct machine *machine;
    nodeset from, to;
    struct spell *prev, *next;
};

struct faults {
    struct world *world;
    struct random *random;
    struct workload *workload;
    uint32_t weights[KIND_COUNT];
    uint32_t interval_ms;
    uint32_t follow_up_percent; /* Of changes of metadata, that bring on the next fault. */
    uint32_t relapse_percent; /* Of starts, that crash again. */

    /* The one node whose own state may be destroyed: two would leave no majority. Where that may
     * happen, it is also the only one that may be removed. */
    struct machine *victim;
    bool ruinous;
    struct backup backup; /* Of the victim. */
    uint32_t genuine_starts; /* How many it had made when it was wiped. */

    bool begun;
    struct timer omen, strike;
    struct spell *spells;
    nodeset restarting;
    uint64_t seen_index;
    struct rule {
        node_id to;
        enum message_type type;
    } held_messages;
    enum command_type held_commands;
};

/* Draws the seed's weights. */
void spells_choose_mix(struct faults *faults);
void spells_strike(struct faults *faults);

/* Calls `undo` after a while. */
struct spell *spells_cast(struct faults *faults, struct machine *machine,
                          void (*undo)(struct spell *spell));

/* The undoing of a machine's being down. */
void spells_restart(struct spell *spell);
