/* A process that keeps something open on one node, makes one call at a time, and is now and then
 * interrupted. When its mount ends it starts afresh on any node. */
#pragma once

#include "tests/sim/machine.h"

struct actor;

struct role {
    /* Makes a call, or opens or closes something. The node is running. */
    void (*act)(struct actor *actor);

    /* Closes all that it has. With `gone`, the node has already freed that. */
    void (*leave)(struct actor *actor, bool gone);

    /* After actor_outlive_node(): opens again what it had. Its call, if any, has been dropped. */
    void (*resume)(struct actor *actor);
};

struct actor {
    const struct role *role;
    struct world *world;
    struct machine *machine; /* NULL between two nodes. */
    struct call call;
    struct descriptor descriptor; /* See actor_outlive_node(). */

    /* Private. */
    uint32_t start_count;
    struct timeline_entry timer;
    void (*on_answer)(struct actor *actor, int rc);
    bool busy;
    bool retiring;
};

void actor_start(struct actor *actor, struct world *world, const struct role *role);

/* Returns the call to make. `on_answer` does not run if the node has died. */
struct call *actor_then(struct actor *actor, void (*on_answer)(struct actor *actor, int rc));

/* Until it leaves, it waits for a node that has crashed, if the mount has a keeper. */
void actor_outlive_node(struct actor *actor);

/* Whether the process on whose node it began still runs. */
bool actor_attached(const struct actor *actor);

/* Lets it finish its call and leave. Returns whether it has. */
bool actor_retire(struct actor *actor);
