#include "replication/runtime/local_partition.h"

#include <utlist.h>

#include "replication/runtime/runtime.h"

struct local_partition *local_partition_lookup(const struct runtime *runtime, uint32_t partition)
{
    struct local_partition *local;
    HASH_FIND(hh, runtime->partitions, &partition, sizeof partition, local);
    return local;
}

struct local_partition *local_partition_find(const struct runtime *runtime, uint32_t partition)
{
    struct local_partition *local = local_partition_lookup(runtime, partition);
    return local && !local->removed ? local : NULL;
}

void local_partition_init(struct local_partition *local, struct runtime *runtime,
                          const struct meta_partition *meta)
{
    /* A client may be given back a partition while descriptors still refer to the one it lost. */
    struct local_partition *lost = local_partition_lookup(runtime, meta->id);
    if (lost) {
        HASH_DELETE(hh, runtime->partitions, lost);
        lost->key = 0;
        HASH_ADD(hh, runtime->partitions, key, sizeof lost->key, lost);
    }

    *local = (struct local_partition){
        .key = meta->id,
        .runtime = runtime,
        .name = memory_string(meta->name),
        .leader_since_ms = runtime_now(runtime),
    };
    partition_init(&local->partition, &runtime->host, meta->id);
    HASH_ADD(hh, runtime->partitions, key, sizeof local->key, local);
}

static void on_due(struct timer *timer)
{
    local_partition_wake(CONTAINER_OF(timer, struct local_partition, timer));
}

void local_partition_set_deadline(struct local_partition *local, uint64_t deadline_ms)
{
    timer_set(&local->runtime->timers, &local->timer, deadline_ms, on_due);
}

void local_partition_free(struct local_partition *local)
{
    struct runtime *runtime = local->runtime;
    assert(local->references == 0 || runtime->closing);
    local_partition_set_deadline(local, NEVER);
    if (local->awake)
        DL_DELETE2(runtime->awake, local, awake_prev, awake_next);
    HASH_DELETE(hh, runtime->partitions, local);
    free(local->name);
}

void local_partition_hold(struct local_partition *local)
{
    local->references++;
}

void local_partition_release(struct local_partition *local)
{
    assert(local->references > 0);
    if (--local->references == 0 && local->removed)
        local_partition_wake(local);
}

void local_partition_wake(struct local_partition *local)
{
    if (!local->awake)
        DL_APPEND2(local->runtime->awake, local, awake_prev, awake_next);
    local->awake = local->runtime->again = true;
}

void local_partitions_wake_all(struct runtime *runtime)
{
    for (struct local_partition *local = runtime->partitions; local; local = local->hh.next)
        local_partition_wake(local);
}

void local_partitions_step(struct runtime *runtime, void (*step)(struct local_partition *local))
{
    while (runtime->awake) {
        struct local_partition *local = runtime->awake;
        DL_DELETE2(runtime->awake, local, awake_prev, awake_next);
        local->awake = false;
        step(local);
    }
}
