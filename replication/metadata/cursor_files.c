#include "replication/metadata/cursor_files.h"

#include <string.h>

#include "replication/metadata/rotation_chain.h"

static size_t removal_count(const struct meta_cursor *cursor)
{
    return cursor->removals.size / sizeof(struct cursor_removal);
}

static struct cursor_removal *removal_at(const struct meta_cursor *cursor, size_t i)
{
    return (struct cursor_removal *)(void *)cursor->removals.data + i;
}

/* False if an election may have cut records of this epoch. Only the log can tell if it did. */
static bool epoch_holds(const struct meta_cursor *cursor, int32_t epoch)
{
    return epoch == NO_EPOCH || epoch >= cursor->partition->leadership.unclean_epoch;
}

static uint64_t lowest_offset(const struct meta_file *file)
{
    return MAX(file->start_offset, file->created_offset);
}

/* Sources. They are sorted by chain and then by first file, and share no file. */

static bool covers(const struct cursor_source *source, const struct meta_file *file)
{
    return file && file->chain == source->chain &&
           (source->alone ? file->id == source->first : file->id >= source->first);
}

/* How many sources begin at or before this file. */
static size_t search(const struct meta_cursor *cursor, uint64_t chain, uint64_t file)
{
    size_t low = 0;
    for (size_t high = cursor_source_count(cursor); low < high;) {
        size_t middle = (low + high) / 2;
        const struct cursor_source *source = cursor_source_at(cursor, middle);
        if (source->chain > chain || (source->chain == chain && source->first > file))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static struct cursor_source *source_of(const struct meta_cursor *cursor,
                                       const struct meta_file *file)
{
    size_t count = search(cursor, file->chain, file->id);
    struct cursor_source *source = count ? cursor_source_at(cursor, count - 1) : NULL;
    return source && covers(source, file) ? source : NULL;
}

const struct meta_file *cursor_source_newest(const struct metadata *metadata,
                                             const struct cursor_source *source)
{
    return source->alone ? metadata_file(metadata, source->first)
                         : rotation_chain_newest(metadata, source->chain);
}

const struct meta_file *cursor_source_oldest(const struct metadata *metadata,
                                             const struct cursor_source *source)
{
    const struct meta_file *file = cursor_source_newest(metadata, source);
    while (covers(source, file->predecessor))
        file = file->predecessor;
    return file;
}

static void insert_source(struct metadata *metadata, struct meta_cursor *cursor,
                          struct cursor_source source)
{
    size_t place = search(cursor, source.chain, source.first);
    size_t later = cursor_source_count(cursor) - place;
    buffer_extend(&cursor->sources, sizeof source);
    memmove(cursor_source_at(cursor, place + 1), cursor_source_at(cursor, place),
            later * sizeof source);
    *cursor_source_at(cursor, place) = source;
    budget_add(&metadata->shares.cursor_files, cursor_share_holder(cursor), 1);
}

static void drop_source(struct metadata *metadata, struct meta_cursor *cursor,
                        struct cursor_source *source)
{
    const struct cursor_source *end = cursor_source_at(cursor, cursor_source_count(cursor));
    memmove(source, source + 1, (size_t)(end - source - 1) * sizeof *source);
    cursor->sources.size -= sizeof *source;
    budget_remove(&metadata->shares.cursor_files, cursor_share_holder(cursor), 1);
}

/* When its owner's share is full, the cursor drops one of its sources. To refuse the file instead
 * would let a reader keep a log from being made. */
static void add_source(struct metadata *metadata, struct meta_cursor *cursor,
                       const struct meta_file *file, uint64_t index, bool alone)
{
    if (!shares_allow(&metadata->shares.cursor_files, cursor_share_holder(cursor)) &&
        cursor_source_count(cursor) > 0) {
        drop_source(metadata, cursor, cursor_source_at(cursor, 0));
        cursor->overflowed = true;
        cursor->files_index = metadata->index;
    }
    struct cursor_source source = {
        .chain = file->chain, .first = file->id, .index = index, .alone = alone};
    insert_source(metadata, cursor, source);
}

uint64_t cursor_files_from(const struct meta_cursor *cursor, const struct meta_file *file)
{
    const struct cursor_source *source = source_of(cursor, file);
    return source ? source->consumed : NEVER;
}

uint64_t cursor_files_kept_from(const struct metadata *metadata, const struct meta_cursor *cursor)
{
    uint64_t lowest = cursor_source_count(cursor) ? NEVER : cursor->offset;
    for (size_t i = 0; i < cursor_source_count(cursor); i++) {
        const struct meta_file *oldest =
            cursor_source_oldest(metadata, cursor_source_at(cursor, i));
        lowest = MIN(lowest, oldest->start_offset);
    }
    return lowest;
}

/* Removals */

static void append_removal(struct metadata *metadata, struct meta_cursor *cursor,
                           struct cursor_removal removal)
{
    assert(removal_count(cursor) < CURSOR_REMOVALS_MAX);
    buffer_append(&cursor->removals, &removal, sizeof removal);
    budget_add(&metadata->shares.cursor_files, cursor_share_holder(cursor), 1);
    cursor->partition->pending_removal_count += removal.pending;
}

static bool is_passed(const struct meta_cursor *cursor, const struct cursor_removal *removal)
{
    return !removal->pending && removal->until <= MAX(removal->from, cursor->offset);
}

static void add_removal(struct metadata *metadata, struct meta_cursor *cursor,
                        struct cursor_removal removal)
{
    if (is_passed(cursor, &removal))
        return;
    size_t count = removal_count(cursor);
    struct cursor_removal *last = count ? removal_at(cursor, count - 1) : NULL;
    bool room = count < CURSOR_REMOVALS_MAX &&
                shares_allow(&metadata->shares.cursor_files, cursor_share_holder(cursor));
    if (!last || (room && (last->pending || removal.pending || last->until != removal.from))) {
        append_removal(metadata, cursor, removal);
        return;
    }

    /* The leader's answer for the later file covers the earlier too. */
    if (removal.pending) {
        cursor->partition->pending_removal_count += !last->pending;
        last->pending = true;
        last->file = removal.file;
    }
    last->from = MIN(last->from, removal.from);
    last->until = MAX(last->until, removal.until);
    last->index = MAX(last->index, removal.index);
    last->merged = true;
}

void cursor_files_prune(struct metadata *metadata, struct meta_cursor *cursor)
{
    size_t kept = 0;
    for (size_t i = 0; i < removal_count(cursor); i++) {
        if (is_passed(cursor, removal_at(cursor, i)))
            budget_remove(&metadata->shares.cursor_files, cursor_share_holder(cursor), 1);
        else
            *removal_at(cursor, kept++) = *removal_at(cursor, i);
    }
    cursor->removals.size = kept * sizeof(struct cursor_removal);
}

uint64_t cursor_files_lost_until(const struct meta_cursor *cursor, uint64_t file, uint64_t from,
                                 uint64_t until)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < removal_count(cursor); i++) {
        const struct cursor_removal *removal = removal_at(cursor, i);
        uint64_t end = removal->pending ? NEVER : removal->until;
        if ((!file || removal->merged || removal->file == file) && from < end &&
            removal->from < until)
            lost = MAX(lost, end);
    }
    return lost;
}

uint64_t cursor_files_pending(const struct meta_partition *partition)
{
    const struct meta_cursor *each = partition->pending_removal_count ? partition->cursors : NULL;
    for (; each; each = each->by_name.next) {
        for (size_t i = 0; i < removal_count(each); i++) {
            if (removal_at(each, i)->pending)
                return removal_at(each, i)->file;
        }
    }
    return 0;
}

void cursor_files_find_gaps(struct metadata *metadata, struct meta_cursor *cursor, uint64_t until)
{
    for (size_t i = 0; i < cursor_source_count(cursor); i++) {
        const struct cursor_source *source = cursor_source_at(cursor, i);
        const struct meta_file *file = cursor_source_oldest(metadata, source);
        uint64_t from = file->id == source->first ? file->start_offset : 0;
        for (; covers(source, file); file = file->successor) {
            struct cursor_removal gap = {
                .from = from, .until = MIN(file->start_offset, until), .merged = true};
            add_removal(metadata, cursor, gap);
            from = file->rotation.end_offset;
        }
    }
}

/* Progress */

void cursor_files_consume(struct metadata *metadata, struct meta_cursor *cursor, uint64_t index,
                          uint64_t offset, int32_t epoch)
{
    if (cursor->shaken || !epoch_holds(cursor, epoch))
        return;
    for (size_t i = 0; i < cursor_source_count(cursor); i++) {
        struct cursor_source *source = cursor_source_at(cursor, i);
        if (source->index <= index)
            source->consumed = MAX(source->consumed, offset);
    }
    for (size_t i = 0; i < removal_count(cursor); i++) {
        struct cursor_removal *removal = removal_at(cursor, i);
        if (removal->index <= index)
            removal->from = MAX(removal->from, offset);
    }
    cursor_files_prune(metadata, cursor);
}

void cursor_files_rewind(struct meta_cursor *cursor, uint64_t offset)
{
    for (size_t i = 0; i < cursor_source_count(cursor); i++)
        cursor_source_at(cursor, i)->consumed = MIN(cursor_source_at(cursor, i)->consumed, offset);
    for (size_t i = 0; i < removal_count(cursor); i++)
        removal_at(cursor, i)->from = MIN(removal_at(cursor, i)->from, offset);
}

/* Events */

bool cursor_files_follows(const struct meta_cursor *cursor, const struct meta_file *file)
{
    return cursor->file_name && strcmp(cursor->file_name, file->name) == 0;
}

/* Whether the file has borne the cursor's file name since its former names were `earlier`. */
static bool once_followed(const struct meta_cursor *cursor, const struct meta_file *file,
                          const struct former_names *earlier, bool rotated)
{
    return cursor->file_name && (file->rotated || !rotated) &&
           former_names_since(&file->former_names, earlier, cursor->file_name, rotated);
}

void cursor_files_on_create(struct metadata *metadata, struct meta_file *file)
{
    static const struct former_names none;
    int32_t unclean_epoch = file->partition->leadership.unclean_epoch;
    for (struct meta_cursor *each = file->partition->cursors; each; each = each->by_name.next) {
        /* A client may have put its own cursor anywhere. */
        if (!each->client && each->file_name && !each->shaken && each->epoch >= unclean_epoch)
            file->created_offset = MAX(file->created_offset, each->offset);

        /* It has no record yet, so the holder's stream has passed none. */
        if (once_followed(each, file, &none, false))
            add_source(metadata, each, file, 0, false);
        else if (cursor_files_follows(each, file) || once_followed(each, file, &none, true))
            add_source(metadata, each, file, 0, file->rotated);
    }
}

static void add_renamed(struct metadata *metadata, struct meta_cursor *cursor,
                        const struct meta_file *file, bool alone)
{
    if (source_of(cursor, file))
        return;
    if (lowest_offset(file) < cursor->offset) {
        cursor_files_consume(metadata, cursor, metadata->index, cursor->offset, cursor->epoch);
        cursor->offset = lowest_offset(file);
        cursor->epoch = NO_EPOCH;
    }
    cursor->files_index = metadata->index;
    add_source(metadata, cursor, file, metadata->index, alone);
}

void cursor_files_on_rename(struct metadata *metadata, const struct meta_file *file)
{
    for (struct meta_cursor *each = file->partition->cursors; each; each = each->by_name.next) {
        if (cursor_files_follows(each, file))
            add_renamed(metadata, each, file, file->rotated);
    }
}

static void remove_from(struct metadata *metadata, struct meta_cursor *cursor,
                        const struct meta_file *file)
{
    struct cursor_source *source = source_of(cursor, file);
    if (!source)
        return;
    bool ended = rotation_chain_intact(file);
    struct cursor_removal removal = {
        .file = file->id,
        .from = MAX(source->consumed, lowest_offset(file)),
        .until = ended ? file->rotation.end_offset : 0,
        .index = source->index,
        .epoch = file->partition->leadership.leader_epoch,
        .pending = !ended,
    };
    if (!covers(source, file->predecessor) && !covers(source, file->successor))
        drop_source(metadata, cursor, source);
    add_removal(metadata, cursor, removal);
}

void cursor_files_on_remove(struct metadata *metadata, const struct meta_file *file)
{
    struct meta_cursor *cursor;
    struct meta_cursor *next;
    HASH_ITER(by_name, file->partition->cursors, cursor, next) {
        if (cursor->file_name)
            remove_from(metadata, cursor, file);
        else if (!file->rotated && source_of(cursor, file)) /* As release 1.0.0 did. */
            cursor_table_remove(metadata, cursor);
    }
}

/* Only the leader of the removal's epoch is sure to have had all of the file's batches unmerged. A
 * log that has forgotten the file gives 0, as for one that was empty. */
static void end_removal(struct meta_cursor *cursor, struct cursor_removal *removal,
                        const struct command *command)
{
    bool exact = command->offset && !removal->merged &&
                 removal->epoch == cursor->partition->leadership.leader_epoch;
    removal->until = MAX(removal->until, exact ? command->offset : command->size);
    assert(cursor->partition->pending_removal_count > 0);
    removal->pending = false;
    cursor->partition->pending_removal_count--;
}

void cursor_files_on_end(struct metadata *metadata, const struct meta_partition *partition,
                         const struct command *command)
{
    for (struct meta_cursor *each = partition->cursors; each; each = each->by_name.next) {
        for (size_t i = 0; i < removal_count(each); i++) {
            struct cursor_removal *removal = removal_at(each, i);
            if (removal->pending && removal->file == command->file)
                end_removal(each, removal, command);
        }
        cursor_files_prune(metadata, each);
    }
}

/* Imports */

static bool are_apart(const struct cursor_source *earlier, const struct cursor_source *later)
{
    return earlier->chain < later->chain ||
           (earlier->chain == later->chain && earlier->alone && earlier->first < later->first);
}

void cursor_files_on_former_names(struct metadata *metadata, const struct meta_file *file,
                                  const struct former_names *earlier, bool rotated)
{
    for (struct meta_cursor *each = file->partition->cursors; each; each = each->by_name.next) {
        if ((rotated || !file->successor) && once_followed(each, file, earlier, rotated))
            add_renamed(metadata, each, file, rotated);
    }
}

bool cursor_files_have_room(const struct metadata *metadata, const struct meta_cursor *replaced,
                            size_t count)
{
    size_t freed = replaced ? cursor_source_count(replaced) : 0;
    return count <= MAX(freed, 1) ||
           metadata->shares.cursor_files.used - freed + count <= CURSOR_FILES_MAX;
}

void cursor_files_put_source(struct metadata *metadata, struct meta_cursor *cursor,
                             struct cursor_source source)
{
    size_t place = search(cursor, source.chain, source.first);
    if ((place == 0 || are_apart(cursor_source_at(cursor, place - 1), &source)) &&
        (place == cursor_source_count(cursor) ||
         are_apart(&source, cursor_source_at(cursor, place))))
        insert_source(metadata, cursor, source);
}

void cursor_files_put_removal(struct metadata *metadata, struct meta_cursor *cursor, uint64_t from,
                              uint64_t until)
{
    add_removal(metadata, cursor,
                (struct cursor_removal){.from = from, .until = until, .merged = true});
}

/* Life cycle */

void cursor_files_begin(struct metadata *metadata, struct meta_cursor *cursor, uint64_t chain)
{
    insert_source(metadata, cursor, (struct cursor_source){.chain = chain});
    const struct meta_file *named =
        cursor->file_name ? metadata_file_named(cursor->partition, cursor->file_name) : NULL;
    if (named)
        add_renamed(metadata, cursor, named, named->rotated);
}

void cursor_files_free(struct metadata *metadata, struct meta_cursor *cursor)
{
    for (size_t i = 0; i < removal_count(cursor); i++)
        cursor->partition->pending_removal_count -= removal_at(cursor, i)->pending;
    budget_remove(&metadata->shares.cursor_files, cursor_share_holder(cursor),
                  cursor_source_count(cursor) + removal_count(cursor));
    buffer_free(&cursor->sources);
    buffer_free(&cursor->removals);
}

/* Snapshots */

static void code_source(struct codec *codec, struct cursor_source *source)
{
    codec_u64(codec, &source->chain);
    codec_u64(codec, &source->first);
    codec_u64(codec, &source->consumed);
    codec_u64(codec, &source->index);
    codec_bool(codec, &source->alone);
}

static void code_removal(struct codec *codec, struct cursor_removal *removal)
{
    codec_u64(codec, &removal->file);
    codec_u64(codec, &removal->from);
    codec_u64(codec, &removal->until);
    codec_u64(codec, &removal->index);
    codec_i32(codec, &removal->epoch);
    codec_bool(codec, &removal->pending);
    codec_bool(codec, &removal->merged);
}

void cursor_files_encode(struct codec *codec, const struct meta_cursor *cursor)
{
    codec_u32(codec, &(uint32_t){(uint32_t)cursor_source_count(cursor)});
    for (size_t i = 0; i < cursor_source_count(cursor); i++)
        code_source(codec, cursor_source_at(cursor, i));
    codec_u32(codec, &(uint32_t){(uint32_t)removal_count(cursor)});
    for (size_t i = 0; i < removal_count(cursor); i++)
        code_removal(codec, removal_at(cursor, i));
}

static bool can_come_next(const struct metadata *metadata, const struct meta_cursor *cursor,
                          const struct cursor_source *source)
{
    const struct meta_file *newest = cursor_source_newest(metadata, source);
    if (!covers(source, newest) || newest->partition != cursor->partition)
        return false;
    size_t count = cursor_source_count(cursor);
    return count == 0 || are_apart(cursor_source_at(cursor, count - 1), source);
}

void cursor_files_decode(struct codec *codec, struct metadata *metadata, struct meta_cursor *cursor)
{
    uint32_t count;
    codec_u32(codec, &count);
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        struct cursor_source source = {0};
        code_source(codec, &source);
        if (codec_require(codec, can_come_next(metadata, cursor, &source)))
            insert_source(metadata, cursor, source);
    }

    codec_u32(codec, &count);
    codec_require(codec, count <= CURSOR_REMOVALS_MAX);
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        struct cursor_removal removal = {0};
        code_removal(codec, &removal);
        append_removal(metadata, cursor, removal);
    }
}
