#include "tests/sim/oracle_cursors.h"

#include <string.h>

#include "replication/metadata/cursor_table.h"

struct cursor_file_model {
    uint64_t cursor;
    uint64_t file;
    uint64_t index;
};

bool oracle_cursors_has_file(const struct oracle *oracle, uint64_t cursor, uint64_t file,
                             uint64_t index)
{
    const struct cursor_file_model *all = (const void *)oracle->cursor_files.data;
    for (size_t i = 0; i < oracle->cursor_files.size / sizeof *all; i++) {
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
            oracle_cursors_has_file(oracle, cursor->id, before->id, index));
}

/* A command about one cursor changes no names, so it gives the others nothing. */
static bool may_gain_files(const struct meta_cursor *cursor, const struct command *command)
{
    bool about_one = command->type == COMMAND_CREATE_CURSOR || command->type == COMMAND_MOVE_CURSOR;
    return !about_one || strcmp(cursor->name, command->name) == 0;
}

void oracle_cursors_update(struct oracle *oracle, const struct command *command)
{
    const struct meta_partition *partition =
        metadata_partition(oracle->metadata, command->partition);
    const struct meta_cursor *cursor = partition ? partition->cursors : NULL;
    for (; cursor; cursor = cursor->by_name.next) {
        if (!may_gain_files(cursor, command))
            continue;
        for (const struct meta_file *file = partition->files; file; file = file->by_name.next) {
            struct cursor_file_model entry = {cursor->id, file->id, oracle->metadata->index};
            if (is_due(oracle, cursor, file, command) &&
                !oracle_cursors_has_file(oracle, cursor->id, file->id, NEVER))
                buffer_append(&oracle->cursor_files, &entry, sizeof entry);
        }
    }
}
