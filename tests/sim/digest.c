#include "tests/sim/digest.h"

#include <string.h>

#include "replication/base/checksum.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/cursor_files.h"
#include "replication/metadata/lock_table.h"

#define MIX(digest, ...)                                                                           \
    checksum(digest, (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static uint32_t mix_entry(uint32_t digest, const char *name, const struct attributes *attributes)
{
    return MIX(checksum(digest, name, strlen(name)), attributes->mode, attributes->uid,
               attributes->gid, (uint64_t)attributes->atime_ns, (uint64_t)attributes->mtime_ns,
               (uint64_t)attributes->ctime_ns);
}

static uint64_t sum_outcomes(const struct outcome *outcomes, uint32_t count)
{
    uint64_t sum = 0;
    for (const struct outcome *each = outcomes; each < outcomes + count; each++)
        sum = 31 * sum + each->serial + (each->id << 8 | each->refusal) * 1000003;
    return sum;
}

static uint32_t mix_clients(uint32_t digest, const struct metadata *metadata)
{
    for (const struct meta_client *each = metadata->clients; each; each = each->hh.next) {
        const char *rules = each->removed ? "" : each->rules.text;
        digest = MIX(checksum(digest, rules, strlen(rules)), each->id, each->session_count,
                     (uint64_t)each->certificate_expiry_s);
    }
    for (const struct meta_session *each = metadata->sessions; each; each = each->hh.next)
        digest = MIX(digest, each->key.client, each->key.mount_id, each->incarnation,
                     each->fencing_token, each->lock_grace_ms,
                     sum_outcomes(each->outcomes, each->outcome_count));
    return digest;
}

static uint32_t mix_node(uint32_t digest, const struct meta_node *node)
{
    uint64_t outcomes = sum_outcomes(node->outcomes, node->outcome_count);
    return MIX(digest, outcomes, node->voter, node->lost, node->awaited, node->full, node->state,
               node->incarnation, node->storage_id, (uint64_t)node->certificate_expiry_s,
               node->replica_count, node->preferred_count, node->fencing_token, node->mount_id,
               node->lock_grace_ms, node->grace_index);
}

static uint32_t mix_cursor(uint32_t digest, const struct meta_cursor *cursor)
{
    struct buffer files = {0};
    struct codec codec = codec_encoder(&files);
    cursor_files_encode(&codec, cursor);
    digest = checksum(checksum(digest, files.data, files.size), cursor->name, strlen(cursor->name));
    buffer_free(&files);
    if (cursor->file_name)
        digest = checksum(digest, cursor->file_name, strlen(cursor->file_name));
    return MIX(digest, cursor->id, cursor->owner, cursor->offset, (uint64_t)cursor->epoch,
               cursor->reset_index, cursor->shaken, cursor->files_index, cursor->overflowed,
               cursor->partition->pending_removal_count);
}

static uint32_t mix_partition(uint32_t digest, const struct meta_partition *partition)
{
    const struct leadership *leadership = &partition->leadership;
    for (uint32_t i = 0; i < leadership->replica_count; i++)
        digest = MIX(digest, leadership->replicas[i], leadership->replica_epochs[i]);
    for (uint32_t i = 0; i < leadership->target.count; i++)
        digest = MIX(digest, leadership->target.nodes[i]);
    digest = mix_entry(digest, partition->name, &partition->attributes);
    digest = checksum(digest, &partition->settings, sizeof partition->settings);
    return MIX(digest, partition->id, partition->created_index, leadership->leader,
               leadership->successor, (uint64_t)leadership->leader_epoch,
               (uint64_t)leadership->unclean_epoch, leadership->partition_epoch, leadership->isr,
               leadership->elr, leadership->last_known, leadership->chosen, leadership->adding,
               leadership->dropped, leadership->unreconciled, leadership->automatic.factor,
               leadership->automatic.keeps_min_isr, leadership->automatic.move_bytes);
}

uint32_t digest_metadata(const struct metadata *metadata)
{
    uint32_t digest =
        MIX(0, metadata->index, metadata->next_partition_id, metadata->next_file_id,
            metadata->last_node_id, metadata->members, metadata->live, metadata->full);
    digest = mix_clients(mix_entry(digest, "", &metadata->root), metadata);
    digest = checksum(digest, &metadata->defaults, sizeof metadata->defaults);
    NODESET_FOREACH(id, metadata->members)
        digest = mix_node(digest, metadata->nodes[id]);
    for (const struct meta_partition *each = metadata->partitions; each; each = each->by_id.next)
        digest = mix_partition(digest, each);
    for (const struct meta_file *file = metadata->files; file; file = file->by_id.next)
        digest =
            MIX(mix_entry(digest, file->name, &file->attributes), file->id, file->partition->id,
                file->mtime_size, file->created_offset, file->chain, file->start_offset,
                file->successor ? file->successor->id : 0, file->newer ? file->newer->id : 0,
                (uint64_t)file->rotation.epoch, file->rotation.size, file->rotation.end_offset,
                (uint64_t)file->rotation.closed_ms);
    for (const struct meta_cursor *each = metadata->cursors; each; each = each->by_id.next)
        digest = mix_cursor(digest, each);
    for (const struct meta_lock *lock = metadata->locks; lock; lock = lock->hh.next) {
        digest = MIX(digest, lock->subject, lock->exclusive, lock->since);
        for (size_t i = 0; i < lock->claim_count; i++) {
            const struct lock_claim *claim = &lock->claims[i];
            digest = MIX(digest, claim->holder.origin, claim->holder.mount_id, claim->holds,
                         claim->awaits);
        }
    }
    return digest;
}
