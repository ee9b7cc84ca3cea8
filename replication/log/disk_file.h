/* The names of a log's directory and of the files in it. These are *disk files*; a plain "file" is
 * always a user's. No I/O. */
#pragma once

#include "replication/base/memory.h"

enum disk_file_kind {
    /* Numbered. */
    DISK_FILE_SEGMENT, /* By base offset, and generation. */
    DISK_FILE_DATA, /* By file id, as are the next two. */
    DISK_FILE_SUMS,
    DISK_FILE_TOMBSTONE,

    /* One of each. */
    DISK_FILE_BOOKMARK,
    DISK_FILE_CHECKPOINT,
    DISK_FILE_CHECKPOINT_DRAFT,
    DISK_FILE_SEGMENT_DRAFT,
    DISK_FILE_EPOCHS,
    DISK_FILE_SUSPECT,
    DISK_FILE_STRICT,

    DISK_FILE_KIND_COUNT,
};

struct disk_file {
    enum disk_file_kind kind;
    uint64_t number;
    uint32_t generation; /* Of a segment: how often it has been rewritten. */
};

static inline struct disk_file disk_file_of(enum disk_file_kind kind, uint64_t number)
{
    return (struct disk_file){.kind = kind, .number = number};
}

static inline struct disk_file disk_file_single(enum disk_file_kind kind)
{
    return (struct disk_file){.kind = kind};
}

struct disk_file_name {
    char text[48];
};

/* Some bytes of a disk file. */
struct extent {
    struct disk_file disk_file;
    uint64_t position;
    size_t size;
};

struct disk_file_name disk_file_name(struct disk_file disk_file);

/* Returns false for a name that disk_file_name() does not give. */
bool disk_file_parse(const char *name, struct disk_file *disk_file);

/* The caller frees it. */
char *disk_file_path(const char *directory, struct disk_file disk_file);

/* PARENT/NAME.ID, with the id in base 36. The caller frees it. */
char *log_dir_path(const char *parent, const char *name, uint32_t id);

/* Cuts ".ID" off a directory's name. Returns false, having changed nothing, if it is no log's. */
bool log_dir_parse_name(char *name, uint32_t *id);
