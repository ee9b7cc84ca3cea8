/* The kinds of fault, and how each is undone. faults.c decides when one is injected. */
#pragma once

#include "tests/sim/backup.h"
#include "tests/sim/faults.h"
#include "tests/sim/links.h"
#include "tests/sim/machine.h"

enum { KIND_COUNT = 25 };

/* A fault that lasts, until its timer undoes it. */
struct active_fault {
    struct timeline_entry timer;
    struct faults *faults;
    void (*undo)(struct active_fault *fault);
    struct machine *machine;
    nodeset from, to;
    struct active_fault *prev, *next;
};

struct faults {
    struct world *world;
    struct random *random;
    struct workload *workload;
    uint32_t weights[KIND_COUNT];
    uint32_t interval_ms;
    uint32_t follow_up_percent; /* Of changes of metadata, that bring on the next fault. */
    uint32_t crash_again_percent; /* Of starts, that crash again. */

    /* The one node whose own state may be destroyed: two would leave no majority. Where that may
     * happen, it is also the only one that may be removed. */
    struct machine *victim;
    bool destructive;
    struct backup backup; /* Of the victim. */
    uint32_t genuine_starts; /* How many it had made when it was wiped. */

    bool begun;
    struct timeline_entry burst_timer, inject_timer;
    struct active_fault *active;
    nodeset restarting;
    uint64_t seen_index;
    struct held_messages {
        node_id to;
        enum message_type type;
    } held_messages;
    enum command_type held_commands;
};

/* Draws the seed's weights. */
void fault_kinds_choose_mix(struct faults *faults);
void fault_kinds_inject(struct faults *faults);

/* Calls `undo` after a while. */
struct active_fault *fault_kinds_undo_later(struct faults *faults, struct machine *machine,
                                            void (*undo)(struct active_fault *fault));

/* The undo function for a machine that is down. */
void fault_kinds_restart(struct active_fault *fault);
