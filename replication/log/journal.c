#include "replication/log/journal.h"

void journal_free(struct journal *journal)
{
    journal_drop_read_ahead(journal);
    free(journal->segments);
    journal->segments = NULL;
    journal->segment_count = 0;
    journal->count = 0;
}

void journal_drop_read_ahead(struct journal *journal)
{
    if (journal->window && journal->window->owner == journal)
        journal->window->owner = NULL;
}

void journal_add_segment(struct journal *journal, struct segment segment)
{
    size_t count = journal->segment_count++;
    journal->segments = memory_resize(journal->segments, (count + 1) * sizeof *journal->segments);
    segment.first_index = journal->count;
    journal->segments[count] = segment;
}

int64_t journal_join(struct journal *journal, struct segment *first, size_t count,
                     uint64_t entry_count)
{
    uint64_t old_count = journal_segment_end(journal, &first[count - 1]) - first->first_index;
    size_t later_count = journal->segment_count - (size_t)(first - journal->segments) - count;
    for (size_t i = 0; i < later_count; i++) {
        first[1 + i] = first[count + i];
        first[1 + i].first_index += entry_count - old_count;
    }
    journal->segment_count -= count - 1;
    journal->count += entry_count - old_count;
    journal_drop_read_ahead(journal);
    return (int64_t)entry_count - (int64_t)old_count;
}

uint64_t journal_segment_end(const struct journal *journal, const struct segment *segment)
{
    bool last = segment == &journal->segments[journal->segment_count - 1];
    return last ? journal->count : segment[1].first_index;
}

struct segment *journal_segment_of(const struct journal *journal, uint64_t index)
{
    assert(index < journal->count);
    struct segment *segment = &journal->segments[journal->segment_count - 1];
    while (segment->first_index > index)
        segment--;
    return segment;
}

struct segment *journal_segment_at(const struct journal *journal, uint64_t offset)
{
    assert(journal->segment_count > 0);
    struct segment *segment = &journal->segments[journal->segment_count - 1];
    while (segment->base_offset > offset)
        segment--;
    return segment;
}

static struct extent extent_of(const struct segment *segment, uint64_t index, uint64_t count)
{
    return (struct extent){segment_file(segment), (index - segment->first_index) * ENTRY_BYTES,
                           count * ENTRY_BYTES};
}

static int write_entry(struct journal *journal, uint64_t index, const struct entry *entry)
{
    uint8_t bytes[ENTRY_BYTES];
    entry_encode(entry, journal->dir->id, bytes);
    struct segment *segment = journal_segment_of(journal, index);
    segment->dirty = true;
    return log_dir_write(journal->dir, extent_of(segment, index, 1), bytes);
}

int journal_append(struct journal *journal, const struct entry *entry, uint32_t segment_entries)
{
    uint64_t index = journal->count;
    const struct segment *last = index ? journal_segment_of(journal, index - 1) : NULL;
    if (!last || last->rolled || last->generation || index - last->first_index >= segment_entries)
        journal_add_segment(journal, (struct segment){.base_offset = entry->batch.base_offset});
    journal->count++;

    int rc = write_entry(journal, index, entry);
    if (rc < 0 && journal_cut(journal, index) < 0)
        return -EIO;
    return rc;
}

struct extent journal_last_extent(const struct journal *journal)
{
    uint64_t index = journal->count - 1;
    return extent_of(journal_segment_of(journal, index), index, 1);
}

int journal_overwrite(struct journal *journal, uint64_t index, const struct entry *entry)
{
    journal_drop_read_ahead(journal);
    return write_entry(journal, index, entry);
}

int journal_rewrite(struct journal *journal, uint64_t index)
{
    int rc = 0;
    while (rc == 0 && index < journal->count) {
        struct segment *segment = journal_segment_of(journal, index);
        uint64_t end = journal_segment_end(journal, segment);
        struct extent extent = extent_of(segment, index, end - index);
        segment->dirty = true;
        rc = log_dir_rewrite(journal->dir, extent.disk_file, extent.position,
                             extent.position + extent.size);
        index = end;
    }
    return rc;
}

int journal_cut(struct journal *journal, uint64_t count)
{
    assert(count <= journal->count);
    journal_drop_read_ahead(journal);
    journal->count = count;

    int rc = 0;
    for (; journal->segment_count; journal->segment_count--) {
        struct segment *last = &journal->segments[journal->segment_count - 1];
        if (last->first_index < count) {
            last->dirty = true;
            last->removed_count = (uint32_t)MIN(last->removed_count, count - last->first_index);
            uint64_t size = (count - last->first_index) * ENTRY_BYTES;
            return rc < 0 ? rc : log_dir_trim(journal->dir, segment_file(last), size);
        }
        if (rc == 0)
            rc = log_dir_remove(journal->dir, segment_file(last));
    }
    return rc;
}

static int fill_window(struct journal *journal, uint64_t index, uint64_t count, struct extent *cold)
{
    struct journal_window *window = journal->window;
    const struct segment *segment = journal_segment_of(journal, index);
    count = MIN(count, journal_segment_end(journal, segment) - index);

    window->owner = NULL;
    ssize_t size =
        log_dir_read(journal->dir, extent_of(segment, index, count), window->bytes, cold);
    if (size < ENTRY_BYTES)
        return size < 0 ? (int)size : -ENODATA;
    window->owner = journal;
    window->first_index = index;
    window->count = (uint64_t)size / ENTRY_BYTES;
    return 0;
}

/* Returns -ENODATA if the segment's file ends before that entry. */
static int read_entry(struct journal *journal, uint64_t index, uint64_t ahead, struct entry *entry,
                      struct extent *cold)
{
    const struct journal_window *window = journal->window;
    if (window->owner != journal || index < window->first_index ||
        index - window->first_index >= window->count) {
        int rc = fill_window(journal, index, ahead, cold);
        if (rc < 0)
            return rc;
    }
    const uint8_t *bytes = window->bytes + (index - window->first_index) * ENTRY_BYTES;
    int rc = entry_decode(bytes, journal->dir->id, entry);
    if (rc < 0)
        journal_drop_read_ahead(journal); /* A second try must see the disk again. */
    return rc;
}

int journal_read(struct journal *journal, struct journal_place place, struct entry *entry,
                 struct extent *cold)
{
    if (place.index >= journal->count ||
        place.offset < journal_segment_of(journal, place.index)->base_offset)
        return -EBADMSG;
    int rc = read_entry(journal, place.index, JOURNAL_WINDOW_ENTRIES, entry, cold);
    if (rc == -EIO) /* The bad sector may lie further on. */
        rc = journal_probe(journal, place.index, entry, cold);
    bool misplaced = rc == 0 && entry->batch.base_offset != place.offset;
    return misplaced || rc == -ENODATA ? -EBADMSG : rc;
}

int journal_probe(struct journal *journal, uint64_t index, struct entry *entry, struct extent *cold)
{
    int rc = read_entry(journal, index, 1, entry, cold);
    return rc == -ENODATA ? -EBADMSG : rc;
}

/* Moves `*index` to the first sound entry before `end`. Returns -ENOENT if there is none. */
static int skip_damage(struct journal *journal, uint64_t *index, uint64_t end, struct entry *entry,
                       struct extent *cold)
{
    for (; *index < end; ++*index) {
        int rc = read_entry(journal, *index, 1, entry, cold);
        if (rc == 0 || rc == -EAGAIN)
            return rc;
        if (rc == -ENODATA || rc == -ENOENT)
            break;
    }
    return -ENOENT;
}

/* Finds the batch that starts at `offset`, which is below LEO. If that is inside a batch, returns
 * -EINVAL and the place of that batch. If damage hides it, returns -EBADMSG and the place of the
 * first entry in that run of damaged ones. */
static int find_offset(struct journal *journal, uint64_t offset, struct journal_place *place,
                       struct extent *cold)
{
    const struct segment *segment = journal_segment_at(journal, offset);

    /* `place` never passes the batch, and every sound entry from `end` on lies beyond it. */
    *place = (struct journal_place){segment->base_offset, segment->first_index};
    uint64_t end = journal_segment_end(journal, segment);
    while (place->index < end) {
        uint64_t middle = place->index + (end - place->index) / 2;
        uint64_t index = middle;
        struct entry entry;
        int rc = skip_damage(journal, &index, end, &entry, cold);
        if (rc == -EAGAIN)
            return rc;

        if (rc < 0 || entry.batch.base_offset > offset) {
            end = middle;
        } else if (batch_end(&entry.batch) <= offset) {
            *place = (struct journal_place){batch_end(&entry.batch), index + 1};
        } else {
            *place = (struct journal_place){entry.batch.base_offset, index};
            return entry.batch.base_offset == offset ? 0 : -EINVAL;
        }
    }
    return -EBADMSG;
}

int journal_find_time(struct journal *journal, int64_t time_ms, uint64_t count,
                      struct journal_place *place, struct extent *cold)
{
    /* All before `place` is earlier, and no sound entry from `end` on is. */
    *place = (struct journal_place){0};
    struct entry entry;
    for (uint64_t end = count; place->index < end;) {
        uint64_t middle = place->index + (end - place->index) / 2;
        uint64_t index = middle;
        int rc = skip_damage(journal, &index, end, &entry, cold);
        if (rc == -EAGAIN)
            return rc;

        if (rc < 0 || entry.batch.time_ms >= time_ms)
            end = middle;
        else
            *place = (struct journal_place){batch_end(&entry.batch), index + 1};
    }
    return place->index < count ? journal_read(journal, *place, &entry, cold) : 0;
}

int journal_locate(struct journal *journal, struct journal_place *place, struct entry *entry,
                   struct extent *cold)
{
    /* Index 0 is the guess of those who have none. */
    int rc = place->index ? journal_read(journal, *place, entry, cold) : -EBADMSG;
    if (rc == 0 || rc == -EAGAIN)
        return rc;
    rc = find_offset(journal, place->offset, place, cold);
    return rc == 0 || rc == -EINVAL ? journal_read(journal, *place, entry, cold) : rc;
}
