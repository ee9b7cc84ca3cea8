#include "tests/sim/bearers.h"

#include <string.h>

#include "replication/metadata/cursor_table.h"

struct bearer {
    uint64_t cursor;
    uint64_t file;
    uint64_t index;
};

bool bearers_has(const struct oracle *oracle, uint64_t cursor, uint64_t file, uint64_t index)
{
    const struct bearer *all = (const void *)oracle->bearers.data;
    for (size_t i = 0; i < oracle->bearers.size / sizeof *all; i++) {
        if (all[i].cursor == cursor && all[i].file == file)
            return all[i].index <= index;
    }
    return false;
}

static bool is_due(const struct oracle *oracle, const struct meta_cursor *cursor,
                   const struct meta_file *file, const struct command *command)
{
    uint64_t index = oracle->metadata->index;
    const struct meta_file *before = file->predecessor;
    bool made = command->type == COMMAND_CREATE_CURSOR && cursor->reset_index == index;
    return strcmp(file->name, cursor->file_name) == 0 || (made && file->chain == command->file) ||
           (before && before->rotation.index == index &&
            bearers_has(oracle, cursor->id, before->id, index));
}

void bearers_update(struct oracle *oracle, const struct command *command)
{
    const struct meta_partition *partition =
        metadata_partition(oracle->metadata, command->partition);
    const struct meta_cursor *cursor = partition ? partition->cursors : NULL;
    for (; cursor; cursor = cursor->by_name.next) {
        for (const struct meta_file *file = partition->files; file; file = file->by_name.next) {
            struct bearer bearer = {cursor->id, file->id, oracle->metadata->index};
            if (is_due(oracle, cursor, file, command) &&
                !bearers_has(oracle, cursor->id, file->id, NEVER))
                buffer_append(&oracle->bearers, &bearer, sizeof bearer);
        }
    }
}
