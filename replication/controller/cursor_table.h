/* The cursors in the metadata: named offsets into a lineage. Whoever holds the exclusive lock on a
 * cursor's id may move it. A cursor goes with the live file of its lineage. */
#pragma once

#include "replication/controller/command.h"

enum { CURSORS_MAX = 50000, PARTITION_CURSORS_MAX = 1000 };

struct meta_cursor {
    uint64_t id; /* Drawn from the files' ids, so that a lock can name either. */
    struct meta_partition *partition;
    char *name;
    uint64_t lineage;
    uint32_t owner; /* The uid that made it. */

    uint64_t offset; /* The records below it have been consumed. */
    int32_t epoch; /* Of the last of them; NO_EPOCH if there was none or it is not known. */

    /* The entry that last changed it behind its holder's back. A move that was decided on older
     * knowledge is refused. */
    uint64_t reset_index;
    bool shaken; /* Since it last moved, an election may have taken records. */

    UT_hash_handle by_id, by_name;
};

/* Each returns NULL if there is none. */
struct meta_cursor *cursor_table_find(const struct metadata *metadata, uint64_t id);
struct meta_cursor *cursor_table_named(const struct meta_partition *partition, const char *name);

/* Whether a node that read the cursor as of entry `index` has held it ever since, unchanged by
 * anyone else. */
bool cursor_table_held(const struct metadata *metadata, const struct meta_cursor *cursor,
                       node_id id, uint64_t index);

/* Applies any of the cursor commands, and sets `id` to its cursor's if there is one. */
enum refusal cursor_table_apply(struct metadata *metadata, struct meta_partition *partition,
                                const struct command *command, uint64_t *id);

/* Before COMMAND_REVIVE changes the leadership. A stream can tell from a cursor's epoch how much of
 * it was cut, but only if the new leader had reached that epoch. Any other cursor returns to that
 * leader's HW, above which it may hold records that nobody has seen. */
void cursor_table_revive(const struct metadata *metadata, struct meta_partition *partition,
                         const struct command *command);

/* The partition may have lost anything. A cursor without an epoch returns to the start. */
void cursor_table_shake(const struct metadata *metadata, struct meta_partition *partition);

void cursor_table_remove_lineage(struct metadata *metadata, struct meta_partition *partition,
                                 uint64_t lineage);

/* For snapshots. The files must have been decoded already. */
void cursor_table_encode(struct codec *codec, const struct metadata *metadata);
void cursor_table_decode(struct codec *codec, struct metadata *metadata);
