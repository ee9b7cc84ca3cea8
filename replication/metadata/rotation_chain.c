#include "replication/metadata/rotation_chain.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <utlist.h>

enum { SUFFIX_BYTES = sizeof ".20260301T120000.000Z" - 1 };

/* A file that has never been rotated has none of these. */
struct meta_rotation_chain {
    uint64_t id;
    struct meta_file *oldest, *newest;
    UT_hash_handle hh;
};

static struct meta_rotation_chain *find(const struct metadata *metadata, uint64_t id)
{
    struct meta_rotation_chain *chain;
    HASH_FIND(hh, metadata->chains, &id, sizeof id, chain);
    return chain;
}

static bool stands_alone(const struct meta_file *file)
{
    return file->chain == file->id && !file->rotated;
}

struct meta_file *rotation_chain_oldest(const struct metadata *metadata, uint64_t chain)
{
    const struct meta_rotation_chain *found = find(metadata, chain);
    return found ? found->oldest : metadata_file(metadata, chain);
}

struct meta_file *rotation_chain_newest(const struct metadata *metadata, uint64_t chain)
{
    const struct meta_rotation_chain *found = find(metadata, chain);
    return found ? found->newest : metadata_file(metadata, chain);
}

struct meta_file *rotation_chain_live(const struct metadata *metadata, uint64_t chain)
{
    struct meta_file *newest = rotation_chain_newest(metadata, chain);
    return newest && !newest->rotated ? newest : NULL;
}

uint64_t rotation_chain_kept_from(const struct metadata *metadata, uint64_t chain)
{
    const struct meta_file *oldest = rotation_chain_oldest(metadata, chain);
    return oldest ? oldest->start_offset : 0;
}

bool rotation_chain_intact(const struct meta_file *file)
{
    const struct import *import = &file->partition->import;
    return file->rotated && file->rotation.epoch >= file->partition->leadership.unclean_epoch &&
           (!import_under_way(import->state) || file->rotation.end_offset <= import->offset);
}

void rotation_chain_link(struct metadata *metadata, struct meta_file *file)
{
    if (stands_alone(file))
        return;

    struct meta_rotation_chain *chain = find(metadata, file->chain);
    if (chain) {
        assert(chain->newest->rotated && chain->newest->id < file->id);
        file->predecessor = chain->newest;
        file->predecessor->successor = file;
    } else {
        chain = memory_zeroed(sizeof *chain);
        chain->id = file->chain;
        chain->oldest = file;
        HASH_ADD(hh, metadata->chains, id, sizeof chain->id, chain);
    }
    chain->newest = file;
    if (file->rotated)
        DL_APPEND2(file->partition->rotated, file, older, newer);
}

void rotation_chain_unlink(struct metadata *metadata, struct meta_file *file)
{
    if (stands_alone(file))
        return;

    struct meta_rotation_chain *chain = find(metadata, file->chain);
    assert(chain);
    *(file->predecessor ? &file->predecessor->successor : &chain->oldest) = file->successor;
    *(file->successor ? &file->successor->predecessor : &chain->newest) = file->predecessor;
    if (!chain->oldest) {
        HASH_DELETE(hh, metadata->chains, chain);
        free(chain);
    }
    if (file->rotated)
        DL_DELETE2(file->partition->rotated, file, older, newer);
}

/* A name too long for the suffix is cut, though not inside a UTF-8 character. */
static void stamp_name(const char *live, int64_t time_ms, char name[static FILE_NAME_BYTES_MAX + 1])
{
    size_t size = MIN(strlen(live), FILE_NAME_BYTES_MAX - SUFFIX_BYTES);
    for (int back = 0; back < 3 && ((uint8_t)live[size] & 0xc0) == 0x80; back++)
        size--;
    snprintf(name, size + 1, "%s", live);

    struct tm utc;
    gmtime_r(&(time_t){time_ms / 1000}, &utc);
    size += strftime(name + size, SUFFIX_BYTES, ".%Y%m%dT%H%M%S", &utc);
    snprintf(name + size, FILE_NAME_BYTES_MAX + 1 - size, ".%03uZ", (unsigned)(time_ms % 1000));
}

/* Names sort in the order of the chain, whatever the clocks do. */
static int64_t choose_name(const struct meta_file *file, int64_t time_ms,
                           char name[static FILE_NAME_BYTES_MAX + 1])
{
    time_ms = MAX(time_ms, file->predecessor ? file->predecessor->rotation.time_ms + 1 : 0);
    for (;; time_ms++) {
        time_ms %= STAMP_MS_MAX + 1;
        stamp_name(file->name, time_ms, name);
        if (!metadata_file_named(file->partition, name))
            return time_ms;
    }
}

void rotation_chain_close(struct metadata *metadata, struct meta_file *file,
                          struct rotation rotation)
{
    rotation_chain_unlink(metadata, file);
    file->rotated = true;
    file->rotation = rotation;
    file->rotation.index = metadata->index;
    rotation_chain_link(metadata, file);
}

struct meta_file *rotation_chain_rotate(struct metadata *metadata, struct meta_file *file,
                                        struct rotation rotation)
{
    assert(!file->rotated);
    struct meta_file *successor = memory_zeroed(sizeof *successor);
    successor->id = metadata->next_file_id++;
    successor->partition = file->partition;
    successor->attributes = file->attributes;
    successor->client = file->client;
    successor->chain = file->chain;
    successor->start_offset = rotation.end_offset;

    char live_name[FILE_NAME_BYTES_MAX + 1];
    char rotated_name[FILE_NAME_BYTES_MAX + 1];
    snprintf(live_name, sizeof live_name, "%s", file->name);
    rotation.time_ms = choose_name(file, rotation.time_ms, rotated_name);

    rotation_chain_close(metadata, file, rotation);
    metadata_rename_file(file, rotated_name);
    metadata_add_file(metadata, successor, live_name);
    return successor;
}

void rotation_chain_on_recovery(struct meta_partition *partition, uint64_t hw)
{
    partition->expired_offset = MIN(partition->expired_offset, hw);
    partition->import.offset = MIN(partition->import.offset, hw);
    for (struct meta_file *file = partition->files; file; file = file->by_name.next) {
        file->start_offset = MIN(file->start_offset, hw);
        file->created_offset = MIN(file->created_offset, hw);
    }
}

bool rotation_chain_admits(const struct metadata *metadata, const struct meta_file *file)
{
    if (file->rotated && (file->rotation.time_ms < 0 || file->rotation.time_ms > STAMP_MS_MAX))
        return false;
    if (file->chain == 0 || file->chain > file->id)
        return false;

    const struct meta_rotation_chain *chain = find(metadata, file->chain);
    if (!chain)
        return !metadata_file(metadata, file->chain);
    return chain->newest->rotated && chain->newest->partition == file->partition;
}

static int compare_rotations(const struct meta_file *left, const struct meta_file *right)
{
    return (left->rotation.index > right->rotation.index) -
           (left->rotation.index < right->rotation.index);
}

void rotation_chain_sort_rotated(struct metadata *metadata)
{
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next)
        DL_SORT2(each->rotated, compare_rotations, older, newer);
}
