#include "replication/metadata/lock_table.h"

struct meta_lock *lock_table_find(const struct metadata *metadata, uint64_t subject)
{
    struct meta_lock *lock;
    HASH_FIND(hh, metadata->locks, &subject, sizeof subject, lock);
    return lock;
}

enum lock_mode lock_table_held(const struct meta_lock *lock, struct lock_holder holder)
{
    if (!lock || !nodeset_has(lock->holders, holder.node))
        return LOCK_NONE;
    return lock->exclusive ? LOCK_EXCLUSIVE : LOCK_SHARED;
}

enum lock_mode lock_table_awaited(const struct meta_lock *lock, struct lock_holder holder)
{
    if (!lock || !nodeset_has(lock->waiting, holder.node))
        return LOCK_NONE;
    return nodeset_has(lock->waiting_exclusive, holder.node) ? LOCK_EXCLUSIVE : LOCK_SHARED;
}

static struct meta_lock *add(struct metadata *metadata, struct meta_lock value)
{
    struct meta_lock *lock = memory_copy(&value, sizeof value);
    HASH_ADD(hh, metadata->locks, subject, sizeof lock->subject, lock);
    budget_add(&metadata->shares.locks, lock->share_holder, 1);
    return lock;
}

/* A holder waits too only for a record lock, which it shares and wants alone. Nobody waits to share
 * a lock that is shared. */
static bool is_consistent(const struct meta_lock *lock)
{
    bool upgrades = lock->subject & SUBJECT_RECORDS && nodeset_count(lock->holders) > 1;
    return lock->holders && (upgrades || !(lock->holders & lock->waiting)) &&
           !(lock->waiting_exclusive & ~lock->waiting) &&
           (lock->exclusive ? nodeset_count(lock->holders) == 1
                            : lock->waiting == lock->waiting_exclusive);
}

static void remove_if_free(struct metadata *metadata, struct meta_lock *lock)
{
    assert(!lock->holders || is_consistent(lock));
    if (lock->holders)
        return;
    assert(metadata->locks && !lock->waiting);
    HASH_DELETE(hh, metadata->locks, lock);
    budget_remove(&metadata->shares.locks, lock->share_holder, 1);
    free(lock);
}

static void stop_waiting(struct meta_lock *lock, nodeset nodes)
{
    lock->waiting &= ~nodes;
    lock->waiting_exclusive &= ~nodes;
}

static void grant(struct meta_lock *lock, nodeset nodes, enum lock_mode mode, uint64_t index)
{
    stop_waiting(lock, nodes);
    lock->holders |= nodes;
    lock->exclusive = mode == LOCK_EXCLUSIVE;
    lock->since = index;
}

/* A free lock goes round the waiting nodes in order of id, so that none of them starves. */
static void release(struct meta_lock *lock, nodeset nodes, uint64_t index)
{
    node_id last = nodeset_first(lock->holders);
    stop_waiting(lock, nodes);
    lock->holders &= ~nodes;
    if (nodeset_count(lock->holders) == 1 && lock->holders & lock->waiting)
        grant(lock, lock->holders, LOCK_EXCLUSIVE, index);
    if (lock->holders || !lock->waiting)
        return;

    node_id next = nodeset_after(lock->waiting, last);
    next = next ? next : nodeset_first(lock->waiting);
    if (nodeset_has(lock->waiting_exclusive, next))
        grant(lock, nodeset_of(next), LOCK_EXCLUSIVE, index);
    else
        grant(lock, lock->waiting & ~lock->waiting_exclusive, LOCK_SHARED, index);
}

static void request(struct meta_lock *lock, nodeset node, enum lock_mode mode, bool queue,
                    uint64_t index)
{
    if (!(lock->holders & ~node) || (mode == LOCK_SHARED && !lock->exclusive)) {
        grant(lock, node, mode, index);
    } else if (queue) {
        lock->waiting |= node;
        lock->waiting_exclusive |= mode == LOCK_EXCLUSIVE ? node : 0;
    }
}

bool lock_table_set(struct metadata *metadata, uint64_t subject, struct lock_holder holder,
                    enum lock_mode mode, bool queue, holder_id share_holder)
{
    struct meta_lock *lock = lock_table_find(metadata, subject);
    if (!lock && mode != LOCK_NONE && !shares_allow(&metadata->shares.locks, share_holder))
        return false;
    if (!lock)
        lock = add(metadata, (struct meta_lock){.subject = subject, .share_holder = share_holder});

    if (mode == LOCK_SHARED && nodeset_has(lock->holders, holder.node)) {
        nodeset sharers = nodeset_of(holder.node) | (lock->waiting & ~lock->waiting_exclusive);
        grant(lock, sharers, LOCK_SHARED, metadata->index);
        assert(is_consistent(lock));
        return true;
    }
    if (mode == LOCK_EXCLUSIVE && subject & SUBJECT_RECORDS)
        stop_waiting(lock, nodeset_of(holder.node));
    else
        release(lock, nodeset_of(holder.node), metadata->index);
    if (mode != LOCK_NONE)
        request(lock, nodeset_of(holder.node), mode, queue, metadata->index);
    remove_if_free(metadata, lock);
    return true;
}

void lock_table_drop(struct metadata *metadata, nodeset nodes)
{
    struct meta_lock *lock;
    struct meta_lock *next;
    HASH_ITER(hh, metadata->locks, lock, next) {
        release(lock, nodes, metadata->index);
        remove_if_free(metadata, lock);
    }
}

nodeset lock_table_stop_waiting(struct metadata *metadata, nodeset nodes)
{
    nodeset holders = 0;
    for (struct meta_lock *lock = metadata->locks; lock; lock = lock->hh.next) {
        stop_waiting(lock, nodes);
        holders |= lock->holders & nodes;
    }
    return holders;
}

static void code_lock(struct codec *codec, struct meta_lock *lock)
{
    codec_u64(codec, &lock->subject);
    codec_u64(codec, &lock->holders);
    codec_bool(codec, &lock->exclusive);
    codec_u64(codec, &lock->since);
    codec_u64(codec, &lock->waiting);
    codec_u64(codec, &lock->waiting_exclusive);
    if (codec->version >= 2)
        codec_u64(codec, &lock->share_holder);
}

void lock_table_encode(struct codec *codec, const struct metadata *metadata)
{
    codec_u32(codec, &(uint32_t){HASH_COUNT(metadata->locks)});
    for (struct meta_lock *lock = metadata->locks; lock; lock = lock->hh.next)
        code_lock(codec, lock);
}

void lock_table_decode(struct codec *codec, struct metadata *metadata)
{
    nodeset may_hold = metadata->live;
    NODESET_FOREACH(id, metadata->members)
        may_hold |= metadata->nodes[id]->grace_index ? nodeset_of(id) : 0;

    uint32_t count;
    codec_u32(codec, &count);
    codec_require(codec, count <= LOCKS_MAX);
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        struct meta_lock lock = {0};
        code_lock(codec, &lock);
        bool valid = is_consistent(&lock) && !(lock.holders & ~may_hold) &&
                     !(lock.waiting & ~metadata->live) && !lock_table_find(metadata, lock.subject);
        if (codec_require(codec, valid))
            add(metadata, lock);
    }
}
