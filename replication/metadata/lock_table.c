#include "replication/metadata/lock_table.h"

struct meta_lock *lock_table_find(const struct metadata *metadata, uint64_t subject)
{
    struct meta_lock *lock;
    HASH_FIND(hh, metadata->locks, &subject, sizeof subject, lock);
    return lock;
}

/* Claims */

static bool is_before(struct lock_holder left, struct lock_holder right)
{
    return left.origin != right.origin ? left.origin < right.origin
                                       : left.mount_id < right.mount_id;
}

static nodeset node_of(struct lock_holder holder)
{
    return holder.mount_id ? 0 : nodeset_of(holder.origin);
}

/* How many claims come before this holder's. */
static size_t search(const struct meta_lock *lock, struct lock_holder holder)
{
    size_t low = 0;
    for (size_t high = lock->claim_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (is_before(lock->claims[middle].holder, holder))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct lock_claim *find_claim(const struct meta_lock *lock, struct lock_holder holder)
{
    size_t place = lock ? search(lock, holder) : 0;
    bool found =
        lock && place < lock->claim_count && !is_before(holder, lock->claims[place].holder);
    return found ? &lock->claims[place] : NULL;
}

struct lock_claim *lock_table_claim(struct metadata *metadata, struct meta_lock *lock,
                                    struct lock_holder holder)
{
    struct lock_claim *claim = find_claim(lock, holder);
    if (claim)
        return claim;
    size_t place = search(lock, holder);
    lock->claims = memory_resize(lock->claims, (lock->claim_count + 1) * sizeof *claim);
    claim = &lock->claims[place];
    memmove(claim + 1, claim, (lock->claim_count++ - place) * sizeof *claim);
    *claim = (struct lock_claim){.holder = holder};
    if (holder.mount_id)
        budget_add(&metadata->shares.claims, shares_holder(holder.origin, 0), 1);
    return claim;
}

static void drop_empty_claims(struct metadata *metadata, struct meta_lock *lock)
{
    size_t kept = 0;
    for (size_t i = 0; i < lock->claim_count; i++) {
        const struct lock_claim *claim = &lock->claims[i];
        if (claim->holds || claim->awaits)
            lock->claims[kept++] = *claim;
        else if (claim->holder.mount_id)
            budget_remove(&metadata->shares.claims, shares_holder(claim->holder.origin, 0), 1);
    }
    lock->claim_count = kept;
}

static enum lock_mode mode_of(const struct meta_lock *lock)
{
    return lock->exclusive ? LOCK_EXCLUSIVE : LOCK_SHARED;
}

enum lock_mode lock_table_held(const struct meta_lock *lock, struct lock_holder holder)
{
    const struct lock_claim *claim = find_claim(lock, holder);
    return claim && claim->holds ? mode_of(lock) : LOCK_NONE;
}

enum lock_mode lock_table_awaited(const struct meta_lock *lock, struct lock_holder holder)
{
    const struct lock_claim *claim = find_claim(lock, holder);
    return claim ? claim->awaits : LOCK_NONE;
}

enum lock_mode lock_table_held_by_other(const struct meta_lock *lock, struct lock_holder holder)
{
    uint32_t own = lock_table_held(lock, holder) != LOCK_NONE;
    return lock && lock_table_count(lock).holding > own ? mode_of(lock) : LOCK_NONE;
}

struct lock_counts lock_table_count(const struct meta_lock *lock)
{
    struct lock_counts counts = {0};
    for (size_t i = 0; lock && i < lock->claim_count; i++) {
        const struct lock_claim *claim = &lock->claims[i];
        counts.holding += claim->holds;
        counts.waiting += claim->awaits != LOCK_NONE;
        counts.both += claim->holds && claim->awaits;
        counts.holding_nodes |= claim->holds ? node_of(claim->holder) : 0;
    }
    return counts;
}

/* Locks */

struct meta_lock *lock_table_add(struct metadata *metadata, struct meta_lock value)
{
    assert(!value.claims);
    struct meta_lock *lock = memory_copy(&value, sizeof value);
    HASH_ADD(hh, metadata->locks, subject, sizeof lock->subject, lock);
    budget_add(&metadata->shares.locks, lock->share_holder, 1);
    return lock;
}

void lock_table_remove(struct metadata *metadata, struct meta_lock *lock)
{
    assert(metadata->locks);
    for (size_t i = 0; i < lock->claim_count; i++)
        lock->claims[i] = (struct lock_claim){.holder = lock->claims[i].holder};
    drop_empty_claims(metadata, lock);
    HASH_DELETE(hh, metadata->locks, lock);
    budget_remove(&metadata->shares.locks, lock->share_holder, 1);
    free(lock->claims);
    free(lock);
}

/* A holder waits too only for a record lock, which it shares and wants alone. Nobody waits to share
 * a lock that is shared. */
bool lock_table_consistent(const struct meta_lock *lock)
{
    for (size_t i = 0; i < lock->claim_count; i++) {
        const struct lock_claim *claim = &lock->claims[i];
        if (!(claim->holds || claim->awaits) || (claim->awaits == LOCK_SHARED && !lock->exclusive))
            return false;
    }
    struct lock_counts counts = lock_table_count(lock);
    bool upgrades = lock->subject & SUBJECT_RECORDS && counts.holding > 1;
    return counts.holding > 0 && (upgrades || counts.both == 0) &&
           (!lock->exclusive || counts.holding == 1);
}

static void tidy(struct metadata *metadata, struct meta_lock *lock)
{
    drop_empty_claims(metadata, lock);
    assert(lock->claim_count == 0 || lock_table_consistent(lock));
    if (lock->claim_count == 0)
        lock_table_remove(metadata, lock);
}

static void grant(struct meta_lock *lock, struct lock_claim *claim, enum lock_mode mode,
                  uint64_t index)
{
    claim->holds = true;
    claim->awaits = LOCK_NONE;
    lock->exclusive = mode == LOCK_EXCLUSIVE;
    lock->since = index;
}

static void grant_to_sharers(struct meta_lock *lock, uint64_t index)
{
    for (size_t i = 0; i < lock->claim_count; i++) {
        if (lock->claims[i].awaits == LOCK_SHARED)
            grant(lock, &lock->claims[i], LOCK_SHARED, index);
    }
}

/* Its place among the claims; their count if nobody holds it. */
static size_t first_holder(const struct meta_lock *lock)
{
    size_t place = 0;
    while (place < lock->claim_count && !lock->claims[place].holds)
        place++;
    return place;
}

/* A free lock goes round the waiters in order, from its `last` holder, so that none starves. */
static void pass_on(struct meta_lock *lock, size_t last, uint64_t index)
{
    struct lock_counts counts = lock_table_count(lock);
    if (counts.holding == 1 && counts.both == 1)
        grant(lock, &lock->claims[first_holder(lock)], LOCK_EXCLUSIVE, index);
    for (size_t i = 1; counts.holding == 0 && i <= lock->claim_count; i++) {
        struct lock_claim *next = &lock->claims[(last + i) % lock->claim_count];
        if (next->awaits == LOCK_EXCLUSIVE)
            grant(lock, next, LOCK_EXCLUSIVE, index);
        else if (next->awaits == LOCK_SHARED)
            grant_to_sharers(lock, index);
        counts.holding = next->holds;
    }
}

static void release(struct meta_lock *lock, struct lock_claim *claim, uint64_t index)
{
    size_t last = first_holder(lock);
    *claim = (struct lock_claim){.holder = claim->holder};
    pass_on(lock, last, index);
}

static void request(struct meta_lock *lock, struct lock_claim *claim, enum lock_mode mode,
                    bool queue, uint64_t index)
{
    if (!lock_table_held_by_other(lock, claim->holder) || (mode == LOCK_SHARED && !lock->exclusive))
        grant(lock, claim, mode, index);
    else if (queue)
        claim->awaits = mode;
}

bool lock_table_set(struct metadata *metadata, uint64_t subject, struct lock_holder holder,
                    enum lock_mode mode, bool queue, holder_id share_holder)
{
    struct meta_lock *lock = lock_table_find(metadata, subject);
    if (mode != LOCK_NONE && ((!lock && !shares_allow(&metadata->shares.locks, share_holder)) ||
                              (holder.mount_id && !find_claim(lock, holder) &&
                               !shares_allow(&metadata->shares.claims, share_holder))))
        return false;
    if (!lock)
        lock = lock_table_add(metadata,
                              (struct meta_lock){.subject = subject, .share_holder = share_holder});

    struct lock_claim *claim = lock_table_claim(metadata, lock, holder);
    if (mode == LOCK_SHARED && claim->holds) {
        grant(lock, claim, LOCK_SHARED, metadata->index);
        grant_to_sharers(lock, metadata->index);
    } else {
        if (mode == LOCK_EXCLUSIVE && subject & SUBJECT_RECORDS)
            claim->awaits = LOCK_NONE;
        else
            release(lock, claim, metadata->index);
        if (mode != LOCK_NONE)
            request(lock, claim, mode, queue, metadata->index);
    }
    tidy(metadata, lock);
    return true;
}

/* Mounts that go */

void lock_table_drop(struct metadata *metadata, nodeset nodes)
{
    struct meta_lock *lock;
    struct meta_lock *next;
    HASH_ITER(hh, metadata->locks, lock, next) {
        size_t last = first_holder(lock);
        for (size_t i = 0; i < lock->claim_count; i++) {
            if (node_of(lock->claims[i].holder) & nodes)
                lock->claims[i] = (struct lock_claim){.holder = lock->claims[i].holder};
        }
        pass_on(lock, last, metadata->index);
        tidy(metadata, lock);
    }
}

nodeset lock_table_stop_waiting(struct metadata *metadata, nodeset nodes)
{
    nodeset holders = 0;
    for (struct meta_lock *lock = metadata->locks; lock; lock = lock->hh.next) {
        for (size_t i = 0; i < lock->claim_count; i++) {
            if (node_of(lock->claims[i].holder) & nodes)
                lock->claims[i].awaits = LOCK_NONE;
        }
        drop_empty_claims(metadata, lock);
        holders |= lock_table_count(lock).holding_nodes & nodes;
    }
    return holders;
}

static bool withdraw_session(struct metadata *metadata, struct lock_holder session, bool keep_held)
{
    if (!budget_held(&metadata->shares.claims, shares_holder(session.origin, 0)))
        return false;
    bool found = false;
    struct meta_lock *lock;
    struct meta_lock *next;
    HASH_ITER(hh, metadata->locks, lock, next) {
        struct lock_claim *claim = find_claim(lock, session);
        if (!claim)
            continue;
        found = true;
        if (keep_held)
            claim->awaits = LOCK_NONE;
        else
            release(lock, claim, metadata->index);
        tidy(metadata, lock);
    }
    return found;
}

bool lock_table_drop_session(struct metadata *metadata, struct lock_holder session)
{
    return withdraw_session(metadata, session, false);
}

bool lock_table_stop_session_waiting(struct metadata *metadata, struct lock_holder session)
{
    return withdraw_session(metadata, session, true);
}
