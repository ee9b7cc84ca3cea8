#include "tests/sim/lockers.h"

#include <inttypes.h>

#include "replication/node/claims/locks.h"
#include "tests/sim/actor.h"
#include "tests/sim/oracle.h"

enum { LOCKERS_MAX = 6, SUBJECT_COUNT = 2 };

/* Far from the id of any cursor. */
#define FIRST_SUBJECT UINT64_C(1000000)

struct locker {
    struct actor actor;
    struct lockers *all;
    struct lock *lock;
    uint64_t subject;
    enum lock_mode wanted;
    enum lock_mode told;
    uint64_t asked_index; /* The oracle's, when it last asked for more. */
};

struct lockers {
    struct world *world;
    uint32_t count;
    struct locker each[LOCKERS_MAX];
};

static bool rightly_holds(const struct locker *locker)
{
    const struct actor *actor = &locker->actor;
    return locker->told != LOCK_NONE && actor_attached(actor) &&
           census_live_since(actor->world->oracle, actor->machine->id, locker->asked_index);
}

static void check_exclusion(const struct locker *locker)
{
    for (uint32_t i = 0; i < locker->all->count && rightly_holds(locker); i++) {
        const struct locker *other = &locker->all->each[i];
        REQUIRE(locker->actor.world,
                other == locker || other->subject != locker->subject || !rightly_holds(other) ||
                    (other->told == LOCK_SHARED && locker->told == LOCK_SHARED),
                "lock %" PRIu64 " is given on node %u while it is held on node %u", locker->subject,
                locker->actor.machine->id, other->actor.machine->id);
    }
}

static void on_answer(struct actor *actor, int rc)
{
    struct locker *locker = CONTAINER_OF(actor, struct locker, actor);
    TRACE(actor->world, actor->machine->id, "locker %td gets %d", locker - locker->all->each, rc);
    actor->world->reached[PATH_LOCK_REFUSED] += rc == -EWOULDBLOCK;
    actor->world->reached[PATH_LOCK_INTERRUPTED] += rc == -EINTR;
    if (rc < 0 || locker->wanted <= locker->told)
        return;
    actor->world->reached[PATH_LOCK_GRANTED]++;
    locker->told = locker->wanted;
    check_exclusion(locker);
}

static void act(struct actor *actor)
{
    struct locker *locker = CONTAINER_OF(actor, struct locker, actor);
    struct random *random = &actor->world->random;
    if (!locker->lock) {
        locker->subject = FIRST_SUBJECT + random_below(random, SUBJECT_COUNT);
        locker->lock = lock_open(actor->machine->node, locker->subject);
    }
    if (lock_held(locker->lock) != locker->told) {
        REQUIRE(actor->world, !rightly_holds(locker), "node %u drops a lock without being fenced",
                actor->machine->id);
        actor->world->reached[PATH_LOCK_LOST]++;
        locker->told = LOCK_NONE;
    }

    locker->wanted = random_between(random, LOCK_NONE, LOCK_EXCLUSIVE);
    if (locker->wanted > locker->told)
        locker->asked_index = actor->world->oracle->metadata->index;
    locker->told = locker->wanted > locker->told ? LOCK_NONE : locker->wanted;
    bool block = random_percent(random, 60);
    TRACE(actor->world, actor->machine->id, "locker %td sets lock %" PRIu64 " to mode %u%s",
          locker - locker->all->each, locker->subject, locker->wanted, block ? ", blocking" : "");
    lock_set(locker->lock, locker->wanted, block, actor_then(actor, on_answer));
}

static void leave(struct actor *actor, bool gone)
{
    struct locker *locker = CONTAINER_OF(actor, struct locker, actor);
    if (locker->lock && !gone)
        lock_close(locker->lock);
    locker->lock = NULL;
    locker->told = LOCK_NONE;
}

struct lockers *lockers_new(struct world *world)
{
    static const struct role role = {act, leave};
    struct lockers *lockers = memory_zeroed(sizeof *lockers);
    lockers->world = world;
    lockers->count = RANDOM_OF(&world->random, 0, 0, 0, 0, 3, LOCKERS_MAX);
    for (uint32_t i = 0; i < lockers->count; i++) {
        lockers->each[i].all = lockers;
        actor_start(&lockers->each[i].actor, world, &role);
    }
    return lockers;
}

bool lockers_wind_down(struct lockers *lockers)
{
    bool finished = !lockers->world->oracle->metadata->locks;
    for (uint32_t i = 0; i < lockers->count; i++)
        finished &= actor_retire(&lockers->each[i].actor);
    return finished;
}

void lockers_free(struct lockers *lockers)
{
    free(lockers);
}
