#include "fs/tree.h"

#include <string.h>

#include "fs/virtual/view.h"

static const char cluster_name[] = ".cluster";
static const char partitions_name[] = "partitions";
static const char state_name[] = ".state";
static const char *const streams_names[] = {[STREAMS_FROM] = ".from", [STREAMS_FOLLOW] = ".follow"};

bool tree_exists(const struct metadata *metadata, struct inode inode)
{
    if (inode.kind == INODE_FILE)
        return metadata_file(metadata, inode.file);
    return !inode.partition || metadata_partition(metadata, inode.partition);
}

static int find_partition(const struct metadata *metadata, enum inode_kind kind, const char *name,
                          struct inode *out)
{
    const struct meta_partition *partition = metadata_partition_named(metadata, name);
    if (!partition)
        return -ENOENT;
    *out = inode_of(kind, partition->id);
    return 0;
}

static int find_in_partition(const struct meta_partition *partition, const char *name,
                             struct inode *out)
{
    *out = inode_of(INODE_STREAMS, partition->id);
    for (; out->entry < COUNT_OF(streams_names); out->entry++) {
        if (strcmp(name, streams_names[out->entry]) == 0)
            return 0;
    }

    const struct meta_file *file = metadata_file_named(partition, name);
    if (!file)
        return -ENOENT;
    *out = inode_of_file(file->id);
    return 0;
}

static int find_view(struct inode first, const char *name, struct inode *out)
{
    for (*out = first; view_of(*out); out->entry++) {
        if (strcmp(view_of(*out)->name, name) == 0)
            return 0;
    }
    return -ENOENT;
}

int tree_find(const struct metadata *metadata, struct inode directory, const char *name,
              struct inode *out)
{
    const struct meta_partition *partition = metadata_partition(metadata, directory.partition);
    if (directory.partition && !partition)
        return -ESTALE;

    switch (directory.kind) {
    case INODE_ROOT:
        *out = inode_of(INODE_CLUSTER, 0);
        return strcmp(name, cluster_name) == 0
                   ? 0
                   : find_partition(metadata, INODE_PARTITION, name, out);
    case INODE_PARTITION:
        *out = inode_of(INODE_STATE, directory.partition);
        return strcmp(name, state_name) == 0 ? 0 : find_in_partition(partition, name, out);
    case INODE_CLUSTER:
        *out = inode_of(INODE_CLUSTER_PARTITIONS, 0);
        return strcmp(name, partitions_name) == 0
                   ? 0
                   : find_view(inode_of(INODE_CLUSTER_FILE, 0), name, out);
    case INODE_CLUSTER_PARTITIONS:
        return find_partition(metadata, INODE_CLUSTER_PARTITION, name, out);
    case INODE_STREAMS:
        *out = inode_of(INODE_START, directory.partition);
        return 0;
    case INODE_START:
        *out = inode_of(INODE_STREAM, directory.partition);
        return 0;
    default:
        return find_view(inode_of(INODE_STATE_FILE, directory.partition), name, out);
    }
}

static void list_one(struct buffer *numbers, struct inode inode)
{
    uint64_t number = inode_number(inode);
    buffer_append(numbers, &number, sizeof number);
}

static void list_partitions(const struct metadata *metadata, enum inode_kind kind,
                            struct buffer *numbers)
{
    for (const struct meta_partition *each = metadata->partitions; each; each = each->by_id.next)
        list_one(numbers, inode_of(kind, each->id));
}

static void list_files(const struct meta_partition *partition, struct buffer *numbers)
{
    for (const struct meta_file *each = partition->files; each; each = each->by_name.next)
        list_one(numbers, inode_of_file(each->id));
}

static void list_views(struct inode first, struct buffer *numbers)
{
    for (struct inode each = first; view_of(each); each.entry++) {
        if (!view_of(each)->unlisted)
            list_one(numbers, each);
    }
}

void tree_list(const struct metadata *metadata, struct inode directory, struct buffer *numbers)
{
    if (!tree_exists(metadata, directory))
        return;

    switch (directory.kind) {
    case INODE_ROOT:
        list_one(numbers, inode_of(INODE_CLUSTER, 0));
        list_partitions(metadata, INODE_PARTITION, numbers);
        break;
    case INODE_PARTITION:
    case INODE_START:
        list_files(metadata_partition(metadata, directory.partition), numbers);
        break;
    case INODE_STREAMS:
        break;
    case INODE_CLUSTER:
        list_one(numbers, inode_of(INODE_CLUSTER_PARTITIONS, 0));
        list_views(inode_of(INODE_CLUSTER_FILE, 0), numbers);
        break;
    case INODE_CLUSTER_PARTITIONS:
        list_partitions(metadata, INODE_CLUSTER_PARTITION, numbers);
        break;
    default:
        list_views(inode_of(INODE_STATE_FILE, directory.partition), numbers);
    }
}

const char *tree_name(const struct metadata *metadata, struct inode inode)
{
    if (!tree_exists(metadata, inode))
        return NULL;

    switch (inode.kind) {
    case INODE_FILE:
        return metadata_file(metadata, inode.file)->name;
    case INODE_PARTITION:
    case INODE_CLUSTER_PARTITION:
        return metadata_partition(metadata, inode.partition)->name;
    case INODE_STATE:
        return state_name;
    case INODE_CLUSTER:
        return cluster_name;
    case INODE_CLUSTER_PARTITIONS:
        return partitions_name;
    case INODE_STREAMS:
        return streams_names[inode.entry];
    case INODE_STATE_FILE:
    case INODE_CLUSTER_FILE:
        return view_of(inode)->name;
    default:
        return NULL;
    }
}

/* The virtual directory that an inode is or is in, from its partition or else from the root. */
static const char *virtual_directory(struct inode inode)
{
    switch (inode.kind) {
    case INODE_STATE:
    case INODE_STATE_FILE:
    case INODE_CLUSTER_PARTITION:
        return state_name;
    case INODE_CLUSTER:
    case INODE_CLUSTER_FILE:
        return cluster_name;
    case INODE_CLUSTER_PARTITIONS:
        return ".cluster/partitions";
    case INODE_STREAMS:
    case INODE_START:
    case INODE_STREAM:
        return streams_names[inode.entry];
    default:
        return NULL;
    }
}

char *tree_path(const struct metadata *metadata, struct inode inode, const char *name,
                uint32_t *partition)
{
    const struct meta_file *file = metadata_file(metadata, inode.file);
    *partition = file ? file->partition->id : inode.partition;

    const char *directory = virtual_directory(inode);
    if (!inode_is_directory(inode))
        name = tree_name(metadata, inode);
    if (directory && name)
        return memory_format("%s/%s", directory, name);
    if (directory || name)
        return memory_string(directory ? directory : name);
    return NULL;
}
