/* The names of a log's directory and of the files in it, which are its parts. No I/O. */
#pragma once

#include "replication/base/memory.h"

enum part_kind {
    /* Numbered. */
    PART_SEGMENT, /* By base offset, and generation. */
    PART_DATA, /* By file id, as are the next two. */
    PART_SUMS,
    PART_TOMBSTONE,

    /* One of each. */
    PART_BOOKMARK,
    PART_CHECKPOINT,
    PART_CHECKPOINT_DRAFT,
    PART_SEGMENT_DRAFT,
    PART_EPOCHS,
    PART_SUSPECT,
    PART_STRICT,

    PART_KIND_COUNT,
};

struct part {
    enum part_kind kind;
    uint64_t number;
    uint32_t generation; /* Of a segment: how often it has been rewritten. */
};

static inline struct part part_of(enum part_kind kind, uint64_t number)
{
    return (struct part){.kind = kind, .number = number};
}

static inline struct part part_single(enum part_kind kind)
{
    return (struct part){.kind = kind};
}

struct part_name {
    char text[48];
};

/* Some bytes of a part. */
struct extent {
    struct part part;
    uint64_t position;
    size_t size;
};

struct part_name part_name(struct part part);

/* Returns false for a name that part_name() does not give. */
bool part_parse(const char *name, struct part *part);

/* The caller frees it. */
char *part_path(const char *directory, struct part part);

/* PARENT/NAME.ID, with the id in base 36. The caller frees it. */
char *part_directory(const char *parent, const char *name, uint32_t id);

/* Cuts ".ID" off a directory's name. Returns false, having changed nothing, if it is no log's. */
bool part_parse_directory(char *name, uint32_t *id);
