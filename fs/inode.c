#include "fs/inode.h"

#include "replication/metadata/metadata.h"

enum { KIND_SHIFT = 1, KINDS_MAX = 16, ENTRY_SHIFT = 5, PARTITION_SHIFT = 10, SERIAL_SHIFT = 36 };

static_assert((int)INODE_FILE <= KINDS_MAX, "every kind but a file's is stored in four bits");
static_assert(PARTITION_ID_MAX < 1 << (SERIAL_SHIFT - PARTITION_SHIFT),
              "ids stop short of serials");

uint64_t inode_number(struct inode inode)
{
    if (inode.kind == INODE_FILE) {
        assert(inode.file > 0 && inode.file < (uint64_t)1 << 62);
        return inode.file << 1;
    }
    assert(inode.entry < INODE_ENTRIES_MAX && inode.serial < INODE_SERIALS_MAX);
    return (uint64_t)inode.serial << SERIAL_SHIFT | (uint64_t)inode.partition << PARTITION_SHIFT |
           (uint64_t)inode.entry << ENTRY_SHIFT | (uint64_t)inode.kind << KIND_SHIFT | 1;
}

struct inode inode_from_number(uint64_t number)
{
    if (number % 2 == 0)
        return inode_of_file(number >> 1);
    return (struct inode){
        .kind = (enum inode_kind)((number >> KIND_SHIFT) % KINDS_MAX),
        .entry = (uint32_t)((number >> ENTRY_SHIFT) % INODE_ENTRIES_MAX),
        .partition = (uint32_t)(number % ((uint64_t)1 << SERIAL_SHIFT) >> PARTITION_SHIFT),
        .serial = (uint32_t)(number >> SERIAL_SHIFT),
    };
}

bool inode_is_directory(struct inode inode)
{
    return inode.kind != INODE_FILE && inode.kind != INODE_STATE_FILE &&
           inode.kind != INODE_CLUSTER_FILE && inode.kind != INODE_STREAM &&
           inode.kind != INODE_ALIAS;
}

struct inode inode_parent(struct inode directory)
{
    assert(inode_is_directory(directory));
    switch (directory.kind) {
    case INODE_STATE:
    case INODE_STREAMS:
        return inode_of(INODE_PARTITION, directory.partition);
    case INODE_START:
        directory.kind = INODE_STREAMS;
        directory.serial = 0;
        return directory;
    case INODE_CLUSTER_PARTITION:
        return inode_of(INODE_CLUSTER_PARTITIONS, 0);
    case INODE_CLUSTER_PARTITIONS:
        return inode_of(INODE_CLUSTER, 0);
    default:
        return inode_of(INODE_ROOT, 0);
    }
}
