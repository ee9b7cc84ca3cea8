/* Inode numbers, which are also the FUSE node ids. They are computed from ids in the metadata, so
 * they are the same on every mount, survive restarts, are never reused, and need no table.
 *
 *                  63   62 .. 36   35 ....... 10   9 ... 5   4 .. 1   0
 *     a file      | 0 |                   file id                   | 0 |
 *     all else    | 0 |  serial  | partition id  |  entry  |  kind  | 1 |
 *
 * The root is all zeros but for the last bit: 1, as FUSE demands. Only aliases and the names in
 * stream_names.h have a serial: they have no lasting id, and are numbered as they are looked up. */
#pragma once

#include "replication/base/base.h"

/* These numbers show in inode numbers: add new ones before INODE_FILE. */
enum inode_kind {
    INODE_ROOT,
    INODE_PARTITION, /* NAME */
    INODE_STATE, /* NAME/.state */
    INODE_STATE_FILE, /* NAME/.state/ENTRY, which is also .cluster/partitions/NAME/ENTRY */
    INODE_CLUSTER, /* .cluster */
    INODE_CLUSTER_FILE, /* .cluster/ENTRY */
    INODE_CLUSTER_PARTITIONS, /* .cluster/partitions */
    INODE_CLUSTER_PARTITION, /* .cluster/partitions/NAME, since no directory may have two names */
    INODE_STREAMS, /* NAME/.from or NAME/.follow */
    INODE_START, /* NAME/.from/START */
    INODE_STREAM, /* NAME/.from/START/FILE */
    INODE_ALIAS, /* Stands for another inode: see inode_alias.h */
    INODE_FILE, /* NAME/FILE */
};

enum { INODE_ENTRIES_MAX = 32, INODE_SERIALS_MAX = 1 << 27 };

/* The entries of INODE_STREAMS, and of what is below it. */
enum { STREAMS_FROM, STREAMS_FOLLOW };

struct inode {
    enum inode_kind kind;
    uint32_t entry; /* Of a virtual file: its place in its directory's table. */
    uint32_t partition; /* 0 for what belongs to none, and for a file. */
    uint32_t serial;
    uint64_t file;
};

uint64_t inode_number(struct inode inode);

/* `number` must have come from inode_number(). */
struct inode inode_from_number(uint64_t number);

bool inode_is_directory(struct inode inode);

/* The directory that holds a directory. The root holds itself. */
struct inode inode_parent(struct inode directory);

static inline struct inode inode_of_file(uint64_t file)
{
    return (struct inode){.kind = INODE_FILE, .file = file};
}

static inline struct inode inode_of(enum inode_kind kind, uint32_t partition)
{
    return (struct inode){.kind = kind, .partition = partition};
}
