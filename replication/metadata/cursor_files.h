/* The files that a cursor reads: all that have borne its file name since it was made. The state
 * machine reports here each file that takes a name or is removed, and streams ask what to deliver.
 *
 * A cursor's offset says what has been consumed, with one exception. A file that is renamed onto
 * the name may have records below the offset. The cursor then returns to those, and each of its
 * other files keeps the old offset in `consumed`, so that nothing comes twice:
 *
 *     offset    0    1    2    3
 *     file      log  new  log  log      The cursor is at 3. After `mv log old; mv new log` it is
 *                                       at 1 or below, and `consumed` of old is 3: 1 and 3 come. */
#pragma once

#include "replication/metadata/cursor_table.h"

enum {
    /* A limit on the sources and removals of all cursors together, so that a snapshot can hold
     * them. A cursor may always have one of each. */
    CURSOR_FILES_MAX = 250000,

    /* Beyond this a cursor's removals are merged, so one that nobody consumes does not grow. */
    CURSOR_REMOVALS_MAX = 64,
};

/* Files of one rotation chain, of which at least one exists. */
struct cursor_source {
    uint64_t chain;
    uint64_t first; /* The lowest id among them; 0 for the whole chain. */
    uint64_t consumed; /* Their records below this are consumed, whatever the cursor's offset. */
    uint64_t index; /* Of the rename that brought them in, or 0. Earlier holders do not see them. */
    bool alone; /* It is one rotated file, without its successors. */
};

/* A removed file that the cursor has not passed. The log still has its batches, without bytes. */
struct cursor_removal {
    uint64_t file;
    uint64_t from, until; /* Its unconsumed records lie between these offsets. */
    uint64_t index; /* As its source's. */
    int32_t epoch; /* The leader's, at the removal. */
    bool pending; /* The leader has yet to say where `file` ended, so `until` may be too low. */
    bool merged; /* It stands for several files, so any removed batch in the range counts. */
};

static inline size_t cursor_source_count(const struct meta_cursor *cursor)
{
    return cursor->sources.size / sizeof(struct cursor_source);
}

static inline struct cursor_source *cursor_source_at(const struct meta_cursor *cursor, size_t i)
{
    return (struct cursor_source *)(void *)cursor->sources.data + i;
}

/* Whether the file now has the name that the cursor follows. */
bool cursor_files_follows(const struct meta_cursor *cursor, const struct meta_file *file);

/* The offset from which the cursor delivers this file's records, or NEVER if it reads none. */
uint64_t cursor_files_from(const struct meta_cursor *cursor, const struct meta_file *file);

/* Whether the cursor has lost records among these removed ones, of `file` or, if that is 0, of any.
 * Returns the offset up to which it has, which is NEVER if that is not known yet; or 0. */
uint64_t cursor_files_lost_until(const struct meta_cursor *cursor, uint64_t file, uint64_t from,
                                 uint64_t until);

/* The lowest offset at which its files may have a record; its own if it has no file. */
uint64_t cursor_files_kept_from(const struct metadata *metadata, const struct meta_cursor *cursor);

const struct meta_file *cursor_source_newest(const struct metadata *metadata,
                                             const struct cursor_source *source);
const struct meta_file *cursor_source_oldest(const struct metadata *metadata,
                                             const struct cursor_source *source);

/* A removed file whose end the partition's leader has yet to give, or 0. */
uint64_t cursor_files_pending(const struct meta_partition *partition);

/* For the state machine. */

/* After a file has taken a name. One that an import makes may have former names already. */
void cursor_files_on_create(struct metadata *metadata, struct meta_file *file);
void cursor_files_on_rename(struct metadata *metadata, const struct meta_file *file);

/* Before a file is removed. */
void cursor_files_on_remove(struct metadata *metadata, const struct meta_file *file);

/* Applies COMMAND_END_REMOVED_FILE. */
void cursor_files_on_end(struct metadata *metadata, const struct meta_partition *partition,
                         const struct command *command);

/* After an import has given a file other former names than `earlier`. It looks either at those
 * that the file bore while live, or at those since. */
void cursor_files_on_former_names(struct metadata *metadata, const struct meta_file *file,
                                  const struct former_names *earlier, bool rotated);

/* Whether an import may make a cursor with so many sources. `replaced` may be NULL. */
bool cursor_files_have_room(const struct metadata *metadata, const struct meta_cursor *replaced,
                            size_t count);

/* For an import. A source is of files that exist. It is left out if the cursor reads one of them
 * already. */
void cursor_files_put_source(struct metadata *metadata, struct meta_cursor *cursor,
                             struct cursor_source source);
void cursor_files_put_removal(struct metadata *metadata, struct meta_cursor *cursor, uint64_t from,
                              uint64_t until);

/* For cursor_table.c. */

/* Gives a new cursor its chain, and whichever file has its file name by now. */
void cursor_files_begin(struct metadata *metadata, struct meta_cursor *cursor, uint64_t chain);
void cursor_files_free(struct metadata *metadata, struct meta_cursor *cursor);

/* A holder that took the cursor as of entry `index` has consumed all that it saw up to `offset`. */
void cursor_files_consume(struct metadata *metadata, struct meta_cursor *cursor, uint64_t index,
                          uint64_t offset, int32_t epoch);

/* Nothing from `offset` on counts as consumed, unless the cursor's own offset says so. */
void cursor_files_rewind(struct meta_cursor *cursor, uint64_t offset);

/* Notes as removals the rotated files that its chains lack below `until`. */
void cursor_files_find_gaps(struct metadata *metadata, struct meta_cursor *cursor, uint64_t until);

/* Forgets the removals that the cursor has passed. */
void cursor_files_prune(struct metadata *metadata, struct meta_cursor *cursor);

void cursor_files_encode(struct codec *codec, const struct meta_cursor *cursor);
void cursor_files_decode(struct codec *codec, struct metadata *metadata,
                         struct meta_cursor *cursor);
