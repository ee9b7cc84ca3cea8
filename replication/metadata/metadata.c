#include "replication/metadata/metadata.h"

#include <stdio.h>
#include <string.h>

#include "replication/metadata/client_table.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/lock_table.h"
#include "replication/metadata/rotation_chain.h"

enum { REPLICATION_FACTOR_DEFAULT = 3 };

struct metadata *metadata_new(const struct cluster *cluster)
{
    struct metadata *metadata = memory_zeroed(sizeof *metadata);
    metadata->next_partition_id = 1;
    metadata->next_file_id = 1;
    shares_init(&metadata->shares);
    metadata->root = (struct attributes){
        .mode = 0755,
        .uid = OWNER_MOUNTER,
        .gid = OWNER_MOUNTER,
        .atime_ns = cluster->founded_ns,
        .mtime_ns = cluster->founded_ns,
        .ctime_ns = cluster->founded_ns,
    };
    metadata->defaults = settings_partition_defaults();
    settings_apply(&metadata->defaults, &cluster->defaults);

    for (node_id id = 1; id <= cluster->node_count; id++) {
        struct meta_node *node = metadata_add_node(metadata, id);
        snprintf(node->address, sizeof node->address, "%s", cluster->address[id]);
        node->voter = id <= VOTERS_MAX;
    }
    metadata->last_node_id = cluster->node_count;
    metadata_derive_node_sets(metadata);
    return metadata;
}

void metadata_free(struct metadata *metadata)
{
    if (!metadata)
        return;
    while (metadata->locks)
        lock_table_remove(metadata, metadata->locks);
    client_table_free(metadata);
    while (metadata->files)
        metadata_remove_file(metadata, metadata->files);
    while (metadata->partitions)
        metadata_remove_partition(metadata, metadata->partitions);
    NODESET_FOREACH(id, metadata->members)
        free(metadata->nodes[id]);
    free(metadata->nodes[0]);
    history_free(&metadata->history);
    shares_free(&metadata->shares);
    free(metadata);
}

struct meta_node *metadata_add_node(struct metadata *metadata, node_id id)
{
    assert(id != 0 && !metadata->nodes[id]);
    metadata->members |= nodeset_of(id);
    metadata->nodes[id] = memory_zeroed(sizeof(struct meta_node));
    return metadata->nodes[id];
}

void metadata_remove_node(struct metadata *metadata, node_id id)
{
    assert(metadata->nodes[id]->replica_count == 0);
    free(metadata->nodes[id]);
    metadata->nodes[id] = NULL;
    metadata->members &= ~nodeset_of(id);
    metadata_derive_node_sets(metadata);
}

void metadata_derive_node_sets(struct metadata *metadata)
{
    metadata->voters = metadata->live = metadata->full = 0;
    metadata->leaving = metadata->lost = metadata->awaited = metadata->witnesses = 0;
    NODESET_FOREACH(id, metadata->members) {
        const struct meta_node *node = metadata->nodes[id];
        nodeset one = nodeset_of(id);
        metadata->voters |= node->voter ? one : 0;
        metadata->live |= node->state == NODE_LIVE ? one : 0;
        metadata->full |= node->full ? one : 0;
        metadata->leaving |= node->leaving ? one : 0;
        metadata->lost |= node->lost ? one : 0;
        metadata->awaited |= node->awaited ? one : 0;
        metadata->witnesses |= node->witness ? one : 0;
    }
}

void metadata_count_replicas(struct metadata *metadata, const struct leadership *leadership,
                             int sign)
{
    assert(!(leadership_replicas(leadership) & ~metadata->members));
    metadata->nodes[leadership->replicas[0]]->preferred_count += (uint32_t)sign;
    NODESET_FOREACH(id, leadership_replicas(leadership))
        metadata->nodes[id]->replica_count += (uint32_t)sign;
}

void metadata_add_partition(struct metadata *metadata, struct meta_partition *partition,
                            const char *name)
{
    assert(partition->id < metadata->next_partition_id);
    assert(!metadata_partition_named(metadata, name));
    partition->name = memory_string(name);
    partition->cursor_shares = (struct budget){.limit = &shares_partition_cursor_limit};
    budget_add(&metadata->shares.partitions, partition->attributes.uid, 1);
    HASH_ADD(by_id, metadata->partitions, id, sizeof partition->id, partition);
    HASH_ADD_KEYPTR(by_name, metadata->partitions_by_name, partition->name, strlen(name),
                    partition);
    metadata_count_replicas(metadata, &partition->leadership, 1);
}

void metadata_remove_partition(struct metadata *metadata, struct meta_partition *partition)
{
    assert(!partition->files && metadata->partitions && metadata->partitions_by_name);
    metadata_count_replicas(metadata, &partition->leadership, -1);
    while (partition->cursors)
        cursor_table_remove(metadata, partition->cursors);

    HASH_DELETE(by_id, metadata->partitions, partition);
    HASH_DELETE(by_name, metadata->partitions_by_name, partition);
    budget_remove(&metadata->shares.partitions, partition->attributes.uid, 1);
    budget_free(&partition->cursor_shares);
    free(partition->name);
    free(partition);
}

static void name_file(struct meta_file *file, const char *name)
{
    assert(!metadata_file_named(file->partition, name));
    file->name = memory_string(name);
    HASH_ADD_KEYPTR(by_name, file->partition->files, file->name, strlen(name), file);
}

static void unname_file(struct meta_file *file)
{
    assert(file->partition->files);
    HASH_DELETE(by_name, file->partition->files, file);
    free(file->name);
}

void metadata_add_file(struct metadata *metadata, struct meta_file *file, const char *name)
{
    assert(file->id < metadata->next_file_id);
    HASH_ADD(by_id, metadata->files, id, sizeof file->id, file);
    budget_add(&metadata->shares.files, shares_holder(file->client, file->attributes.uid), 1);
    name_file(file, name);
    rotation_chain_link(metadata, file);
}

void metadata_rename_file(struct meta_file *file, const char *name)
{
    unname_file(file);
    name_file(file, name);
}

void metadata_remove_file(struct metadata *metadata, struct meta_file *file)
{
    assert(metadata->files);
    rotation_chain_unlink(metadata, file);
    unname_file(file);
    HASH_DELETE(by_id, metadata->files, file);
    budget_remove(&metadata->shares.files, shares_holder(file->client, file->attributes.uid), 1);
    free(file);
}

struct meta_partition *metadata_partition(const struct metadata *metadata, uint32_t id)
{
    struct meta_partition *partition;
    HASH_FIND(by_id, metadata->partitions, &id, sizeof id, partition);
    return partition;
}

struct meta_partition *metadata_partition_named(const struct metadata *metadata, const char *name)
{
    struct meta_partition *partition;
    HASH_FIND(by_name, metadata->partitions_by_name, name, strlen(name), partition);
    return partition;
}

struct meta_file *metadata_file(const struct metadata *metadata, uint64_t id)
{
    struct meta_file *file;
    HASH_FIND(by_id, metadata->files, &id, sizeof id, file);
    return file;
}

struct meta_file *metadata_file_named(const struct meta_partition *partition, const char *name)
{
    struct meta_file *file;
    HASH_FIND(by_name, partition->files, name, strlen(name), file);
    return file;
}

struct partition_settings metadata_defaults(const struct metadata *metadata, uint32_t replica_count)
{
    struct partition_settings settings = metadata->defaults;
    uint64_t *factor = &settings.value[SETTING_REPLICATION_FACTOR];
    if (replica_count)
        *factor = replica_count;
    else
        *factor = MIN(*factor ? *factor : REPLICATION_FACTOR_DEFAULT,
                      nodeset_count(metadata_settled(metadata)));

    if (settings.value[SETTING_MIN_ISR] == 0)
        settings.value[SETTING_MIN_ISR] = *factor >= 3 ? 2 : 1;
    return settings;
}

bool metadata_valid_partition_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    size_t size = strlen(name);
    return size > 0 && size <= PARTITION_NAME_BYTES_MAX && name[0] != '.' &&
           strspn(name, allowed) == size;
}

bool metadata_valid_file_name(const char *name)
{
    static const char *const reserved[] = {"", ".", "..", ".state", ".from", ".follow"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (strcmp(name, reserved[i]) == 0)
            return false;
    }
    return strlen(name) <= FILE_NAME_BYTES_MAX && !strchr(name, '/');
}

nodeset placement_set(const struct placement *placement)
{
    nodeset set = 0;
    for (uint32_t i = 0; i < placement->count; i++)
        set |= nodeset_of(placement->nodes[i]);
    return set;
}

nodeset leadership_replicas(const struct leadership *leadership)
{
    nodeset set = 0;
    for (uint32_t i = 0; i < leadership->replica_count; i++)
        set |= nodeset_of(leadership->replicas[i]);
    return set;
}

static bool valid_sets(const struct leadership *leadership, nodeset replicas)
{
    nodeset isr = leadership->isr;
    return !((isr | leadership->elr | leadership->last_known) & ~replicas) &&
           !(isr & leadership->elr) && !((isr | leadership->elr) & leadership->last_known) &&
           (leadership->leader ? nodeset_has(isr, leadership->leader) : !isr) &&
           !(nodeset_of(leadership->successor) & ~isr);
}

static bool valid_move(const struct leadership *leadership, nodeset replicas)
{
    nodeset old = replicas & ~leadership->adding;
    return old && nodeset_count(old) <= REPLICAS_MAX && !(leadership->adding & ~replicas) &&
           (leadership->target.count || !leadership->adding) &&
           nodeset_count(placement_set(&leadership->target) & replicas) ==
               leadership->target.count &&
           !(leadership->dropped & replicas);
}

bool leadership_valid(const struct leadership *leadership)
{
    nodeset replicas = leadership_replicas(leadership);
    return nodeset_count(replicas) == leadership->replica_count &&
           valid_sets(leadership, replicas) && valid_move(leadership, replicas) &&
           leadership->unclean_epoch >= NO_EPOCH &&
           leadership->leader_epoch >= leadership->unclean_epoch &&
           leadership->leader_epoch <= LEADER_EPOCH_MAX;
}

int leadership_slot(const struct leadership *leadership, node_id id)
{
    for (uint32_t i = 0; i < leadership->replica_count; i++) {
        if (leadership->replicas[i] == id)
            return (int)i;
    }
    return -1;
}

uint32_t metadata_min_isr(const struct meta_partition *partition)
{
    const struct leadership *leadership = &partition->leadership;
    return (uint32_t)MIN(partition->settings.value[SETTING_MIN_ISR],
                         leadership->replica_count - nodeset_count(leadership->adding));
}

bool metadata_out_of_space(const struct metadata *metadata, const struct meta_partition *partition)
{
    nodeset roomy = leadership_replicas(&partition->leadership) & ~metadata->full;
    return nodeset_count(roomy) < metadata_min_isr(partition);
}
