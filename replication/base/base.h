/* The limits and small helpers that every module shares. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,

    NODES_MAX = 64, /* At one time. Also the highest node_id. */
    VOTERS_MAX = 5,
    REPLICAS_MAX = 7,
    ASSIGNED_MAX = 2 * REPLICAS_MAX, /* While a partition moves: its old replicas and its new. */
    PARTITIONS_MAX = 10000,
    FILES_MAX = 200000,

    PARTITION_NAME_BYTES_MAX = 249,
    FILE_NAME_BYTES_MAX = 255,
    ADDRESS_BYTES_MAX = 263, /* The longest host name, in brackets, and a port. */
    BOOT_ID_BYTES_MAX = 127,

    WRITE_BYTES_MAX = MIB,
    READ_BYTES_MAX = MIB,
    PARTIAL_LINE_BYTES_MAX = MIB, /* An unfinished line is kept back until it is this long. */
    BATCH_BYTES_MAX = PARTIAL_LINE_BYTES_MAX + WRITE_BYTES_MAX,
    FRAME_BYTES_MAX = BATCH_BYTES_MAX + 4 * KIB,
};

/* A deadline that does not come. */
#define NEVER UINT64_MAX

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

/* Bytes that belong to someone else. */
struct slice {
    const uint8_t *data;
    size_t size;
};

/* Node ids run from 1 to NODES_MAX; 0 is no node. A set has one bit for each. A later node may
 * have the id of one that has left: see node_numbers.h. */
typedef uint32_t node_id;
typedef uint64_t nodeset;

static inline nodeset nodeset_of(node_id id)
{
    assert(id <= NODES_MAX);
    return id ? (nodeset)1 << (id - 1) : 0;
}

static inline bool nodeset_has(nodeset set, node_id id)
{
    return set & nodeset_of(id);
}

static inline uint32_t nodeset_count(nodeset set)
{
    return (uint32_t)__builtin_popcountll(set);
}

/* Whether `set` has more than half of `whole`. */
static inline bool nodeset_is_majority(nodeset set, nodeset whole)
{
    return 2 * nodeset_count(set & whole) > nodeset_count(whole);
}

/* The lowest id, or 0 in an empty set. */
static inline node_id nodeset_first(nodeset set)
{
    return (node_id)__builtin_ffsll((long long)set);
}

/* The lowest id above `id`, or 0. */
static inline node_id nodeset_after(nodeset set, node_id id)
{
    return id < NODES_MAX ? nodeset_first(set >> id << id) : 0;
}

#define NODESET_FOREACH(id, set)                                                                   \
    for (node_id id = nodeset_first(set); (id) != 0; (id) = nodeset_after(set, id))
