#include "replication/metadata/file_filter.h"

#include "replication/metadata/cursor_files.h"
#include "replication/metadata/rotation_chain.h"

struct selection selection_of(const struct meta_file *file)
{
    return (struct selection){.id = file->rotated ? file->id : file->lineage,
                              .lineage = !file->rotated};
}

uint64_t selection_from(const struct metadata *metadata, struct selection selection,
                        const struct meta_file *file)
{
    if (selection.cursor) {
        const struct meta_cursor *cursor = cursor_table_find(metadata, selection.cursor);
        return cursor ? cursor_files_from(cursor, file) : NEVER;
    }
    bool has = !selection.id || selection.id == (selection.lineage ? file->lineage : file->id);
    return has ? 0 : NEVER;
}

const struct meta_file *selection_head(const struct metadata *metadata, struct selection selection)
{
    return selection.lineage ? lineage_live(metadata, selection.id)
                             : metadata_file(metadata, selection.id);
}

bool selection_gone(const struct metadata *metadata, struct selection selection)
{
    if (selection.cursor)
        return !cursor_table_find(metadata, selection.cursor);
    return selection.id && !selection_head(metadata, selection);
}

uint64_t selection_kept_from(const struct metadata *metadata, uint32_t partition,
                             struct selection selection)
{
    if (!selection_is_all(selection))
        return selection.lineage ? lineage_kept_from(metadata, selection.id) : 0;

    const struct meta_partition *meta = metadata_partition(metadata, partition);
    const struct meta_file *file = meta ? meta->files : NULL;
    uint64_t lowest = file ? file->start_offset : 0;
    for (; file && lowest > 0; file = file->by_name.next)
        lowest = MIN(lowest, file->start_offset);
    return lowest;
}
