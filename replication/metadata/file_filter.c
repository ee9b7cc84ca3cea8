#include "replication/metadata/file_filter.h"

#include "replication/metadata/cursor_files.h"
#include "replication/metadata/rotation_chain.h"

struct file_filter file_filter_of(const struct meta_file *file)
{
    return (struct file_filter){.id = file->rotated ? file->id : file->chain,
                                .chain = !file->rotated};
}

uint64_t file_filter_from(const struct metadata *metadata, struct file_filter filter,
                          const struct meta_file *file)
{
    if (filter.cursor) {
        const struct meta_cursor *cursor = cursor_table_find(metadata, filter.cursor);
        return cursor ? cursor_files_from(cursor, file) : NEVER;
    }
    bool has = !filter.id || filter.id == (filter.chain ? file->chain : file->id);
    return has ? 0 : NEVER;
}

const struct meta_file *file_filter_head(const struct metadata *metadata, struct file_filter filter)
{
    return filter.chain ? rotation_chain_live(metadata, filter.id)
                        : metadata_file(metadata, filter.id);
}

bool file_filter_gone(const struct metadata *metadata, struct file_filter filter)
{
    if (filter.cursor)
        return !cursor_table_find(metadata, filter.cursor);
    return filter.id && !file_filter_head(metadata, filter);
}

uint64_t file_filter_kept_from(const struct metadata *metadata, uint32_t partition,
                               struct file_filter filter)
{
    if (!file_filter_is_all(filter))
        return filter.chain ? rotation_chain_kept_from(metadata, filter.id) : 0;

    const struct meta_partition *meta = metadata_partition(metadata, partition);
    const struct meta_file *file = meta ? meta->files : NULL;
    uint64_t lowest = file ? file->start_offset : 0;
    for (; file && lowest > 0; file = file->by_name.next)
        lowest = MIN(lowest, file->start_offset);
    return lowest;
}
