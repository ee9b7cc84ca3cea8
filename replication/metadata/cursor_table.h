/* The cursors in the metadata. The state machine changes them, and client/cursors/ reads them. A
 * cursor is a named offset into the files that have borne one name; cursor_files.h lists those.
 *
 * Only the holder of the exclusive lock on a cursor's id may move it. Each move carries a fencing
 * token: the metadata index at which the cursor was taken. If A takes it at 40 and B at 57, A's
 * late move says 40 and is refused. */
#pragma once

#include "replication/metadata/command.h"
#include "replication/metadata/lock_table.h"

enum { CURSORS_MAX = 50000, PARTITION_CURSORS_MAX = 1000 };

struct meta_cursor {
    uint64_t id; /* Drawn from the files' ids, so that a lock can name either. */
    struct meta_partition *partition;
    char *name;
    uint32_t owner; /* The uid that made it. */
    client_id client; /* The one that made it, or 0. No other client may use it. */

    uint64_t offset; /* The records below it have been consumed. */
    int32_t epoch; /* Of the last of them; NO_EPOCH if there was none or it is not known. */

    /* The entry at which anyone but its holder last changed it. A move whose fencing token is
     * lower is refused. */
    uint64_t reset_index;
    bool shaken; /* Since it last moved, an election may have taken records. */

    /* The name that it follows. NULL for a cursor of release 1.0.0, until cursor_table_upgrade():
     * that one has a single chain, and is removed with its live file. */
    char *file_name;
    struct buffer sources; /* struct cursor_source */
    struct buffer removals; /* struct cursor_removal */
    uint64_t files_index; /* A holder that took it before this entry must open its stream again. */
    bool overflowed; /* Since it last moved, it has given up a file for CURSOR_FILES_MAX. */

    uint32_t import_sum; /* A checksum of what was last imported into it; 0 if it was made here. */

    UT_hash_handle by_id, by_name;
};

static inline holder_id cursor_share_holder(const struct meta_cursor *cursor)
{
    return shares_holder(cursor->client, cursor->owner);
}

/* Each returns NULL if there is none. */
struct meta_cursor *cursor_table_find(const struct metadata *metadata, uint64_t id);
struct meta_cursor *cursor_table_named(const struct meta_partition *partition, const char *name);

/* The name that it follows, or will after the upgrade. */
const char *cursor_table_file_name(const struct metadata *metadata,
                                   const struct meta_cursor *cursor);

/* Whether a holder that read the cursor as of entry `index` has held it ever since, unchanged by
 * anyone else. */
bool cursor_table_held(const struct metadata *metadata, const struct meta_cursor *cursor,
                       struct lock_holder holder, uint64_t index);

/* Applies any of the cursor commands, and sets `id` to its cursor's if there is one. */
enum refusal cursor_table_apply(struct metadata *metadata, struct meta_partition *partition,
                                const struct command *command, uint64_t *id);

/* For an import: makes a cursor, or empties the one of that name and deposes its holder. It gets
 * the partition, owner, client, offset, flags and sum of `value`, and has no files yet. */
enum refusal cursor_table_put(struct metadata *metadata, struct meta_cursor value, const char *name,
                              const char *file_name, struct meta_cursor **out);

/* Before COMMAND_ELECT_RECOVERED changes the leadership. A stream can tell from a cursor's epoch
 * how much of it was cut, but only if the new leader had reached that epoch. Any other cursor
 * returns to that leader's HW, above which it may hold records that nobody has seen. */
void cursor_table_on_recovery(const struct metadata *metadata, struct meta_partition *partition,
                              const struct command *command);

/* The partition may have lost anything. A cursor without an epoch returns to the start. */
void cursor_table_shake(const struct metadata *metadata, struct meta_partition *partition);

/* The log has reached the first command of a later release than 1.0.0, at the same entry on every
 * node. That release's cursors now follow the names that their files have. */
void cursor_table_upgrade(struct metadata *metadata);

void cursor_table_remove(struct metadata *metadata, struct meta_cursor *cursor);

/* For snapshots. The files must have been decoded already. A `viewer` gets only its own. */
void cursor_table_encode(struct codec *codec, const struct metadata *metadata,
                         const struct meta_client *viewer);
void cursor_table_decode(struct codec *codec, struct metadata *metadata);
