/* A snapshot is its format version, the counters, the root and the defaults, then each node, each
 * partition and each file, the last two after their count and in order of id. The cursors, the
 * clients, their sessions, the locks and the history follow, each after their count. */
#include "replication/metadata/snapshot.h"

#include "replication/metadata/command.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_codec.h"
#include "replication/metadata/manifest.h"
#include "replication/metadata/membership.h"
#include "replication/metadata/rights.h"
#include "replication/metadata/rotation_chain.h"

enum { SNAPSHOT_FORMAT = 2 };

/* Settings are stored as a patch on the built-in defaults, so that a snapshot can be read by a
 * release that has more of them. */
static void code_settings(struct codec *codec, struct partition_settings *settings)
{
    struct settings_patch patch = {0};
    for (enum setting setting = 0; setting < SETTING_COUNT && !codec_decoding(codec); setting++) {
        bool unset = settings->value[setting] == 0 &&
                     (setting == SETTING_REPLICATION_FACTOR || setting == SETTING_MIN_ISR);
        patch.given |= unset ? 0 : 1U << setting;
        patch.value[setting] = settings->value[setting];
    }
    command_code_patch(codec, &patch);
    if (codec_decoding(codec)) {
        *settings = settings_partition_defaults();
        settings_apply(settings, &patch);
    }
}

static void code_head(struct codec *codec, struct metadata *metadata, nodeset *members)
{
    codec_u64(codec, &metadata->index);
    codec_u32(codec, &metadata->next_partition_id);
    codec_u64(codec, &metadata->next_file_id);
    command_code_attributes(codec, &metadata->root);
    code_settings(codec, &metadata->defaults);
    codec_node(codec, &metadata->last_node_id);
    if (codec->version >= 2)
        node_numbers_code(codec, &metadata->numbers);
    codec_u64(codec, members);
    codec_require(codec, !(*members & ~roster_ids(metadata->last_node_id)));
    codec_require(codec, *members && metadata->next_partition_id && metadata->next_file_id);
    codec_require(codec, metadata->next_file_id <= FILE_ID_MAX + 1);
}

static void code_node(struct codec *codec, struct meta_node *node)
{
    codec_string(codec, node->address, sizeof node->address);
    codec_bool(codec, &node->voter);
    codec_bool(codec, &node->full);
    codec_bool(codec, &node->leaving);
    codec_node(codec, &node->replacement);
    codec_bool(codec, &node->lost);
    codec_bool(codec, &node->awaited);
    codec_bool(codec, &node->witness);
    codec_require(codec, node->leaving || !node->lost);
    codec_small(codec, &node->state, NODE_LIVE);
    codec_u32(codec, &node->incarnation);
    codec_u64(codec, &node->storage_id);
    codec_i64(codec, &node->certificate_expiry_s);
    if (codec->version == 1)
        node->outcome_count = COMMAND_SLOTS_FORMAT_1;
    else
        codec_u32(codec, &node->outcome_count);
    codec_require(codec, node->outcome_count <= COMMAND_SLOTS);
    for (size_t i = 0; i < MIN(node->outcome_count, COMMAND_SLOTS); i++)
        command_code_outcome(codec, &node->outcomes[i]);
    if (codec->version >= 2) {
        codec_u64(codec, &node->fencing_token);
        codec_u64(codec, &node->mount_id);
        codec_u32(codec, &node->lock_grace_ms);
        codec_u64(codec, &node->grace_index);
        codec_require(codec, !node->grace_index || node->state != NODE_LIVE);
    }
}

static void code_leadership(struct codec *codec, struct leadership *leadership)
{
    codec_small(codec, &leadership->replica_count, ASSIGNED_MAX);
    for (uint32_t i = 0; i < leadership->replica_count; i++) {
        codec_node(codec, &leadership->replicas[i]);
        codec_u64(codec, &leadership->replica_epochs[i]);
    }
    codec_node(codec, &leadership->leader);
    codec_node(codec, &leadership->successor);
    codec_node(codec, &leadership->chosen);
    codec_i32(codec, &leadership->leader_epoch);
    codec_i32(codec, &leadership->unclean_epoch);
    codec_u64(codec, &leadership->partition_epoch);
    codec_u64(codec, &leadership->isr);
    codec_u64(codec, &leadership->elr);
    codec_u64(codec, &leadership->last_known);

    codec_small(codec, &leadership->target.count, REPLICAS_MAX);
    for (uint32_t i = 0; i < leadership->target.count; i++)
        codec_node(codec, &leadership->target.nodes[i]);
    codec_u64(codec, &leadership->adding);
    codec_u64(codec, &leadership->dropped);
    codec_u64(codec, &leadership->unreconciled);
    if (codec->version >= 2) {
        codec_small(codec, &leadership->automatic.factor, REPLICAS_MAX);
        codec_bool(codec, &leadership->automatic.keeps_min_isr);
        codec_u64(codec, &leadership->automatic.move_bytes);
    }
}

static void code_partition(struct codec *codec, struct meta_partition *partition, char *name)
{
    codec_u32(codec, &partition->id);
    codec_string(codec, name, PARTITION_NAME_BYTES_MAX + 1);
    codec_u64(codec, &partition->created_index);
    command_code_attributes(codec, &partition->attributes);
    code_settings(codec, &partition->settings);
    code_leadership(codec, &partition->leadership);
    if (codec->version >= 2) {
        manifest_code_import(codec, &partition->import);
        codec_u64(codec, &partition->expired_offset);
    }
}

static void code_rotation(struct codec *codec, struct rotation *rotation)
{
    codec_u64(codec, &rotation->index);
    codec_i64(codec, &rotation->time_ms);
    codec_i32(codec, &rotation->epoch);
    codec_u64(codec, &rotation->size);
    codec_u64(codec, &rotation->end_offset);
    if (codec->version >= 2)
        codec_i64(codec, &rotation->closed_ms);
    else
        rotation->closed_ms = rotation->time_ms;
    codec_require(codec, rotation->closed_ms >= 0 && rotation->closed_ms <= INT64_MAX / 2);
}

static void code_file(struct codec *codec, struct meta_file *file, uint32_t *partition, char *name)
{
    codec_u64(codec, &file->id);
    codec_u32(codec, partition);
    codec_string(codec, name, FILE_NAME_BYTES_MAX + 1);
    command_code_attributes(codec, &file->attributes);
    codec_u64(codec, &file->mtime_size);
    if (codec->version >= 2) {
        codec_u64(codec, &file->created_offset);
        codec_u32(codec, &file->client);
        codec_u64(codec, &file->source_id);
    }
    if (file->source_id)
        codec_u64(codec, &file->source_chain);
    codec_u64(codec, &file->chain);
    codec_u64(codec, &file->start_offset);
    bool renamed = former_names_any(&file->former_names);
    codec_flags(codec, codec->version >= 2 ? 2 : 1, (bool *const[]){&file->rotated, &renamed});
    if (renamed)
        former_names_code(codec, &file->former_names);
    if (file->rotated)
        code_rotation(codec, &file->rotation);
}

/* A node's mount id is its producer id, which no client may learn. */
static void encode_node(struct codec *codec, struct meta_node *node,
                        const struct meta_client *viewer)
{
    if (!viewer) {
        code_node(codec, node);
        return;
    }
    struct meta_node *seen = memory_copy(node, sizeof *node);
    seen->storage_id = seen->mount_id = seen->outcome_count = 0;
    seen->fencing_token = seen->grace_index = seen->lock_grace_ms = 0;
    code_node(codec, seen);
    free(seen);
}

static bool is_seen(const struct meta_partition *partition, const struct meta_client *viewer)
{
    return !viewer || rights_on(viewer, partition);
}

static void encode_partitions(struct codec *codec, const struct metadata *metadata,
                              const struct meta_client *viewer)
{
    uint32_t count = 0;
    for (const struct meta_partition *each = metadata->partitions; each; each = each->by_id.next)
        count += is_seen(each, viewer);
    codec_u32(codec, &count);
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        if (!is_seen(each, viewer))
            continue;
        struct meta_partition seen = *each;
        if (viewer)
            seen.import = import_seen(each);
        code_partition(codec, &seen, each->name);
    }
}

static void encode_all_files(struct codec *codec, const struct metadata *metadata)
{
    codec_u32(codec, &(uint32_t){HASH_CNT(by_id, metadata->files)});
    for (struct meta_file *each = metadata->files; each; each = each->by_id.next)
        code_file(codec, each, &each->partition->id, each->name);
}

static int compare_ids(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

/* It looks at no file of another partition, so those cost a client's snapshot nothing. */
static void encode_seen_files(struct codec *codec, const struct metadata *metadata,
                              const struct meta_client *viewer)
{
    struct buffer ids = {0};
    for (const struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        const struct meta_file *file = is_seen(each, viewer) ? each->files : NULL;
        for (; file; file = file->by_name.next)
            buffer_append(&ids, &file->id, sizeof file->id);
    }
    uint32_t count = (uint32_t)(ids.size / sizeof(uint64_t));
    codec_u32(codec, &(uint32_t){count});
    if (count == 0)
        return;
    qsort(ids.data, count, sizeof(uint64_t), compare_ids);
    for (uint32_t i = 0; i < count; i++) {
        struct meta_file *file = metadata_file(metadata, ((uint64_t *)(void *)ids.data)[i]);
        code_file(codec, file, &file->partition->id, file->name);
    }
    buffer_free(&ids);
}

void snapshot_encode_seen(const struct metadata *metadata, const struct meta_client *viewer,
                          struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    codec_version(&codec, SNAPSHOT_FORMAT);
    code_head(&codec, (struct metadata *)metadata, &(nodeset){metadata->members});
    NODESET_FOREACH(id, metadata->members)
        encode_node(&codec, metadata->nodes[id], viewer);
    encode_partitions(&codec, metadata, viewer);
    if (viewer)
        encode_seen_files(&codec, metadata, viewer);
    else
        encode_all_files(&codec, metadata);
    cursor_table_encode(&codec, metadata, viewer);
    client_table_encode(&codec, metadata, viewer);
    if (viewer)
        codec_u32(&codec, &(uint32_t){0});
    else
        lock_codec_encode_all(&codec, metadata);
    history_encode(&codec, viewer ? &(struct history){0} : &metadata->history);
    assert(!codec.failed);
}

void snapshot_encode(const struct metadata *metadata, struct buffer *output)
{
    snapshot_encode_seen(metadata, NULL, output);
}

static void code_node_state(struct codec *codec, struct meta_node *node)
{
    codec_flags(codec, 3, (bool *const[]){&node->voter, &node->full, &node->awaited});
    codec_small(codec, &node->state, NODE_LIVE);
    codec_u32(codec, &node->incarnation);
    codec_i64(codec, &node->certificate_expiry_s);
}

void snapshot_encode_leaders(struct codec *codec, const struct metadata *metadata,
                             const struct meta_client *viewer, const struct meta_partition *only)
{
    codec_version(codec, SNAPSHOT_FORMAT);
    codec_u64(codec, &(nodeset){metadata->members});
    NODESET_FOREACH(id, metadata->members)
        code_node_state(codec, metadata->nodes[id]);
    struct meta_partition *each = only ? (struct meta_partition *)only : metadata->partitions;
    for (; each; each = only ? NULL : each->by_id.next) {
        if (!is_seen(each, viewer))
            continue;
        codec_u32(codec, &each->id);
        code_settings(codec, &each->settings);
        code_leadership(codec, &each->leadership);
    }
    codec_u32(codec, &(uint32_t){0});
}

static bool valid_partition_state(const struct metadata *metadata,
                                  const struct meta_partition *partition)
{
    return partition->settings.value[SETTING_MIN_ISR] > 0 &&
           leadership_valid(&partition->leadership) &&
           !(leadership_replicas(&partition->leadership) & ~metadata->members);
}

void snapshot_decode_leaders(struct codec *codec, struct metadata *metadata)
{
    nodeset members;
    codec_require(codec, codec_version(codec, SNAPSHOT_FORMAT));
    codec_u64(codec, &members);
    if (!codec_require(codec, members == metadata->members))
        return;
    NODESET_FOREACH(id, members)
        code_node_state(codec, metadata->nodes[id]);
    metadata_derive_node_sets(metadata);

    for (;;) {
        struct meta_partition value = {0};
        codec_u32(codec, &value.id);
        if (!value.id)
            return;
        code_settings(codec, &value.settings);
        code_leadership(codec, &value.leadership);
        struct meta_partition *partition = metadata_partition(metadata, value.id);
        if (!codec_require(codec, partition && valid_partition_state(metadata, &value)))
            return;
        metadata_count_replicas(metadata, &partition->leadership, -1);
        partition->settings = value.settings;
        partition->leadership = value.leadership;
        metadata_count_replicas(metadata, &partition->leadership, 1);
    }
}

static void decode_partitions(struct codec *codec, struct metadata *metadata)
{
    uint32_t count;
    codec_u32(codec, &count);
    codec_require(codec, count <= PARTITIONS_MAX);
    for (uint32_t i = 0, previous = 0; i < count && !codec->failed; i++) {
        struct meta_partition partition = {0};
        char name[PARTITION_NAME_BYTES_MAX + 1];
        code_partition(codec, &partition, name);
        bool valid = partition.id > previous && partition.id < metadata->next_partition_id &&
                     metadata_valid_partition_name(name) &&
                     !metadata_partition_named(metadata, name) &&
                     valid_partition_state(metadata, &partition);
        if (codec_require(codec, valid))
            metadata_add_partition(metadata, memory_copy(&partition, sizeof partition), name);
        previous = partition.id;
    }
}

static void decode_files(struct codec *codec, struct metadata *metadata)
{
    uint32_t count;
    codec_u32(codec, &count);
    codec_require(codec, count <= FILES_MAX);
    uint64_t previous = 0;
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        struct meta_file file = {0};
        uint32_t partition;
        char name[FILE_NAME_BYTES_MAX + 1];
        code_file(codec, &file, &partition, name);
        file.partition = metadata_partition(metadata, partition);
        bool valid = file.id > previous && file.id < metadata->next_file_id && file.partition &&
                     metadata_valid_file_name(name) && !metadata_file_named(file.partition, name) &&
                     rotation_chain_admits(metadata, &file);
        if (codec_require(codec, valid))
            metadata_add_file(metadata, memory_copy(&file, sizeof file), name);
        previous = file.id;
    }
    rotation_chain_sort_rotated(metadata);
}

int snapshot_decode(struct slice input, struct metadata **out)
{
    struct codec codec = codec_decoder(input);
    if (!codec_version(&codec, SNAPSHOT_FORMAT))
        return -EPROTONOSUPPORT;

    struct metadata *metadata = memory_zeroed(sizeof *metadata);
    shares_init(&metadata->shares);
    nodeset members;
    code_head(&codec, metadata, &members);
    NODESET_FOREACH(id, members) {
        struct meta_node *node = metadata_add_node(metadata, id);
        code_node(&codec, node);
        codec_require(&codec, membership_valid_address(node->address));
        codec_require(&codec, !node->replacement || (node->leaving && node->replacement != id &&
                                                     nodeset_has(members, node->replacement)));
    }
    metadata_derive_node_sets(metadata);
    decode_partitions(&codec, metadata);
    decode_files(&codec, metadata);
    cursor_table_decode(&codec, metadata);
    if (codec.version >= 2)
        client_table_decode(&codec, metadata);
    lock_codec_decode_all(&codec, metadata);
    history_decode(&codec, &metadata->history);

    if (!codec_complete(&codec)) {
        metadata_free(metadata);
        return -EPROTO;
    }
    *out = metadata;
    return 0;
}
