#include "tests/sim/actor.h"

enum { THINK_MS_MAX = 400, INTERRUPT_PERCENT = 5, LEAVE_PERCENT = 8 };

bool actor_attached(const struct actor *actor)
{
    return actor->machine && actor->machine->node &&
           actor->machine->start_count == actor->start_count;
}

static void think(struct actor *actor)
{
    struct random *random = &actor->world->random;
    uint64_t longest_us = random_percent(random, 30) ? 2000 : THINK_MS_MAX * US_PER_MS;
    timeline_hasten(&actor->world->timeline, &actor->timer, random_below(random, longest_us));
}

static void on_done(struct call *call, int rc)
{
    struct actor *actor = CONTAINER_OF(call, struct actor, call);
    REQUIRE(actor->world, actor->busy, "node %u answers a call twice", actor->machine->id);
    actor->busy = false;
    if (machine_alive(actor->machine) && rc != -ENOTCONN)
        actor->on_answer(actor, rc);
    think(actor);
}

struct call *actor_then(struct actor *actor, void (*on_answer)(struct actor *actor, int rc))
{
    actor->busy = true;
    actor->on_answer = on_answer;
    actor->call = (struct call){.done = on_done};
    return &actor->call;
}

static void resume(struct descriptor *descriptor)
{
    struct actor *actor = CONTAINER_OF(descriptor, struct actor, descriptor);
    actor->start_count = actor->machine->start_count;
    actor->role->resume(actor);
}

void actor_outlive_node(struct actor *actor)
{
    sim_keeper_hold(actor->machine, &actor->descriptor, resume);
}

static void leave(struct actor *actor, bool gone)
{
    sim_keeper_let_go(&actor->descriptor);
    actor->role->leave(actor, gone);
    actor->machine = NULL;
}

static void use_node(struct actor *actor)
{
    struct random *random = &actor->world->random;
    machine_enter(actor->machine);
    machine_wake(actor->machine, random_below(random, 50));
    if (actor->busy) {
        if (!actor->retiring && random_percent(random, INTERRUPT_PERCENT))
            call_interrupt(&actor->call);
    } else if (actor->retiring || random_percent(random, LEAVE_PERCENT)) {
        leave(actor, false);
    } else {
        actor->role->act(actor);
    }
}

static void take_turn(struct timeline_entry *timer)
{
    struct actor *actor = CONTAINER_OF(timer, struct actor, timer);
    struct world *world = actor->world;
    if (actor->machine && !actor_attached(actor) && !actor->descriptor.machine) {
        REQUIRE(world, !actor->busy, "node %u closed without answering a call", actor->machine->id);
        leave(actor, true);
    }
    if (!actor->machine && actor->retiring)
        return;
    if (!actor->machine) {
        actor->machine = world->machines[random_node(&world->random, world_hosts(world))];
        actor->start_count = actor->machine->start_count;
    }
    if (machine_alive(actor->machine) && !actor->machine->paused)
        use_node(actor);
    think(actor);
}

void actor_start(struct actor *actor, struct world *world, const struct role *role)
{
    *actor = (struct actor){.role = role, .world = world, .timer.fire = take_turn};
    think(actor);
}

bool actor_retire(struct actor *actor)
{
    actor->retiring = true;
    if (!actor->machine)
        timeline_cancel(&actor->world->timeline, &actor->timer);
    return !actor->machine;
}
