#include "replication/metadata/lock_codec.h"

#include "replication/metadata/client_table.h"

/* Others hold, wait, or do both. */
enum { SEEN_CLAIMS_MAX = 4 };

static void code_head(struct codec *codec, struct meta_lock *lock, uint32_t *claim_count)
{
    codec_u64(codec, &lock->subject);
    codec_bool(codec, &lock->exclusive);
    codec_u64(codec, &lock->since);
    codec_u64(codec, &lock->share_holder);
    codec_u32(codec, claim_count);
}

static void code_claim(struct codec *codec, struct lock_claim *claim)
{
    codec_u32(codec, &claim->holder.origin);
    codec_u64(codec, &claim->holder.mount_id);
    codec_bool(codec, &claim->holds);
    codec_small(codec, &claim->awaits, LOCK_EXCLUSIVE);
    codec_require(codec, claim->holder.mount_id ? claim->holder.origin >= CLIENT_ID_MIN
                                                : claim->holder.origin <= NODES_MAX);
}

static void encode(struct codec *codec, struct meta_lock *lock)
{
    code_head(codec, lock, &(uint32_t){(uint32_t)lock->claim_count});
    for (size_t i = 0; i < lock->claim_count; i++)
        code_claim(codec, &lock->claims[i]);
}

static void decode_claims(struct codec *codec, struct metadata *metadata, struct meta_lock *lock,
                          uint32_t count)
{
    codec_require(codec, count <= NODES_MAX + SESSIONS_MAX);
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        struct lock_claim claim = {0};
        code_claim(codec, &claim);
        if (!codec->failed)
            *lock_table_claim(metadata, lock, claim.holder) = claim;
    }
}

/* Snapshots */

void lock_codec_encode_all(struct codec *codec, const struct metadata *metadata)
{
    codec_u32(codec, &(uint32_t){HASH_COUNT(metadata->locks)});
    for (struct meta_lock *lock = metadata->locks; lock; lock = lock->hh.next)
        encode(codec, lock);
}

/* These two return NULL if the codec fails first. */
static struct meta_lock *decode(struct codec *codec, struct metadata *metadata)
{
    struct meta_lock value = {0};
    uint32_t count = 0;
    code_head(codec, &value, &count);
    if (!codec_require(codec, !lock_table_find(metadata, value.subject)))
        return NULL;
    struct meta_lock *lock = lock_table_add(metadata, value);
    decode_claims(codec, metadata, lock, count);
    return lock;
}

static struct meta_lock *decode_format_1(struct codec *codec, struct metadata *metadata)
{
    struct meta_lock value = {0};
    nodeset holders, waiting, waiting_exclusive;
    codec_u64(codec, &value.subject);
    codec_u64(codec, &holders);
    codec_bool(codec, &value.exclusive);
    codec_u64(codec, &value.since);
    codec_u64(codec, &waiting);
    codec_u64(codec, &waiting_exclusive);
    if (!codec_require(codec, !lock_table_find(metadata, value.subject)))
        return NULL;
    struct meta_lock *lock = lock_table_add(metadata, value);
    NODESET_FOREACH(id, holders | waiting) {
        struct lock_claim *claim = lock_table_claim(metadata, lock, (struct lock_holder){id, 0});
        claim->holds = nodeset_has(holders, id);
        if (nodeset_has(waiting, id))
            claim->awaits = nodeset_has(waiting_exclusive, id) ? LOCK_EXCLUSIVE : LOCK_SHARED;
    }
    return lock;
}

static bool may_claim(const struct metadata *metadata, const struct lock_claim *claim)
{
    struct lock_holder holder = claim->holder;
    if (holder.mount_id)
        return client_table_session(metadata, holder.origin, holder.mount_id);
    const struct meta_node *node = metadata->nodes[holder.origin];
    return node && (node->state == NODE_LIVE || (node->grace_index && !claim->awaits));
}

void lock_codec_decode_all(struct codec *codec, struct metadata *metadata)
{
    uint32_t count;
    codec_u32(codec, &count);
    codec_require(codec, count <= LOCKS_MAX);
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        const struct meta_lock *lock =
            codec->version == 1 ? decode_format_1(codec, metadata) : decode(codec, metadata);
        codec_require(codec, lock && lock_table_consistent(lock));
        for (size_t j = 0; lock && j < lock->claim_count; j++)
            codec_require(codec, may_claim(metadata, &lock->claims[j]));
    }
}

/* A session's view */

void lock_codec_encode_seen(struct codec *codec, uint64_t subject, const struct meta_lock *lock,
                            struct lock_holder session)
{
    struct lock_claim claims[SEEN_CLAIMS_MAX];
    struct meta_lock seen = {.subject = subject, .claims = claims};
    uint32_t kinds = 0;
    for (size_t i = 0; lock && i < lock->claim_count; i++) {
        struct lock_claim claim = lock->claims[i];
        bool own =
            claim.holder.origin == session.origin && claim.holder.mount_id == session.mount_id;
        uint32_t kind = own ? 0 : (claim.holds ? 1U : 0U) | (claim.awaits ? 2U : 0U);
        if (kinds & 1U << kind)
            continue;
        kinds |= 1U << kind;
        claim.holder = own ? session : (struct lock_holder){kind, 0};
        claims[seen.claim_count++] = claim;
        seen.exclusive = lock->exclusive;
        seen.since = lock->since;
    }
    encode(codec, &seen);
}

uint64_t lock_codec_decode_seen(struct codec *codec, struct metadata *metadata)
{
    struct meta_lock value = {0};
    uint32_t count = 0;
    code_head(codec, &value, &count);
    struct meta_lock *old = lock_table_find(metadata, value.subject);
    if (old)
        lock_table_remove(metadata, old);
    if (count > 0)
        decode_claims(codec, metadata, lock_table_add(metadata, value), count);
    return value.subject;
}
