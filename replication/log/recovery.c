/* Opening a log: load the checkpoint, replay and check the tail, and cut off what does not hold.
 *
 * After a process crash the worst to be found is bytes without an entry, or part of an entry. Those
 * go in silence. Anything else means that records may be lost, and makes the log suspect first. */
#include <inttypes.h>
#include <string.h>

#include "replication/log/bookmark.h"
#include "replication/log/epoch_file.h"
#include "replication/log/internal.h"

/* Where the replayed bytes of a file begin. */
struct replayed {
    uint64_t file;
    uint64_t position;
};

struct recovery {
    struct log *log;
    struct listing listing;
    struct bookmark bookmark;
    bool bookmark_lost;
    uint64_t first_index; /* The first entry that was replayed. */
    struct buffer replayed;
    bool records_lost;
};

static void report_damage(struct log *log, struct part part, const char *finding,
                          const char *remedy)
{
    struct problem problem;
    problem_set(&problem, -EBADMSG, "%s/%s %s", log->dir.path, part_name(part).text, finding);
    problem_remedy(&problem, "%s; check that disk", remedy);
    log_report(log, &problem);
}

static int list_log_dir(struct recovery *recovery)
{
    struct log *log = recovery->log;
    int rc = log_dir_list(&log->dir, &recovery->listing);
    if (rc == -ENOENT)
        rc = log->dir.disk->make_directory(log->dir.disk, log->dir.path);

    log->state.created = recovery->listing.count == 0;
    log->state.suspect = listing_has(&recovery->listing, part_single(PART_SUSPECT));
    log->state.strict = listing_has(&recovery->listing, part_single(PART_STRICT));
    log->strict_wanted = log->strict_stored = log->state.strict;
    return rc == 0 && log->state.created && log->observer.expects_log ? log_mark_suspect(log) : rc;
}

static int load_bookmark(struct recovery *recovery)
{
    struct log *log = recovery->log;
    int rc = bookmark_load(&log->dir, &recovery->bookmark);
    log->state.shown_hw = recovery->bookmark.shown_hw;
    recovery->bookmark_lost = rc < 0;
    if (rc != -EBADMSG)
        return rc == -ENOENT ? 0 : rc;

    log->state.shown_hw = SHOWN_HW_UNKNOWN;
    report_damage(log, part_single(PART_BOOKMARK), "is damaged",
                  "the high watermark is learned again");
    return 0;
}

/* A missing entry keeps its place, and a merge or a repair writes that place out. So a segment may
 * lack entries, but not many more than it could ever have been given. */
static int check_segments(struct log *log)
{
    enum { SEGMENTS_MISSING_MAX = 4 };
    const struct journal *journal = &log->journal;
    uint64_t missing_max = (uint64_t)SEGMENTS_MISSING_MAX * log->store->segment_entries;
    for (size_t i = 0; i < journal->segment_count; i++) {
        const struct segment *segment = &journal->segments[i];
        uint64_t count = journal_segment_end(journal, segment) - segment->first_index;
        if (count <= missing_max)
            continue;
        int64_t size = log_dir_size(&log->dir, segment_part(segment));
        if (size < 0)
            return (int)size;
        if ((uint64_t)size / ENTRY_BYTES < count - missing_max) {
            checkpoint_discard(log_parts(log));
            return -EBADMSG;
        }
    }
    return 0;
}

static int load_checkpoint(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct part part = part_single(PART_CHECKPOINT);
    if (!listing_has(&recovery->listing, part))
        return 0;

    struct buffer content = {0};
    int rc = log_dir_load(&log->dir, part, CHECKPOINT_BYTES_MAX, &content);
    if (rc == 0)
        rc = checkpoint_decode(buffer_slice(&content), log_parts(log));
    buffer_free(&content);
    if (rc == 0)
        rc = check_segments(log);
    if (rc == -EBADMSG || rc == -EFBIG) {
        report_damage(log, part, "is damaged", "it is rebuilt from the journal");
        log->checkpoint_wanted = true;
        return log_dir_remove(&log->dir, part);
    }

    memcpy(log->attempted, log->summary.at, sizeof log->attempted);
    log->checkpoint_hw = log->summary.at[VIEW_HW].offset;
    log->checkpoint_reach = log->summary.at[VIEW_LEO].offset;
    return rc;
}

/* Drops each file that has a tombstone, and queues the deletion of what it left behind. */
static int heed_tombstones(struct recovery *recovery)
{
    struct log *log = recovery->log;
    const struct listing *listing = &recovery->listing;
    for (size_t i = 0; i < listing->count; i++) {
        uint64_t id = listing->parts[i].number;
        if (listing->parts[i].kind != PART_TOMBSTONE)
            continue;
        removal_forget(log, id);
        if (listing_has(listing, part_of(PART_DATA, id)) ||
            listing_has(listing, part_of(PART_SUMS, id)))
            buffer_append(&log->removals, &id, sizeof id);
    }
    return 0;
}

static bool buried(const struct recovery *recovery, uint64_t file)
{
    return listing_has(&recovery->listing, part_of(PART_TOMBSTONE, file));
}

/* Brings HW as near to the stored one as the checkpoint reaches. Uncommitted records below the
 * reach are taken on trust, unless damage has been seen among them. */
static int choose_start(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct log_summary *summary = &log->summary;
    bool doubted = recovery->bookmark.tail_damaged;
    int rc = 0;
    if (!doubted && recovery->bookmark.hw >= log->checkpoint_reach)
        log_summary_commit_all(summary);
    else
        rc = log_advance(log, VIEW_HW, MIN(recovery->bookmark.hw, log->checkpoint_reach));

    if (doubted || rc == -EBADMSG) {
        log_summary_rewind_to_hw(summary);
        epoch_cache_truncate_from_end(&log->epochs, (int64_t)summary->at[VIEW_LEO].offset);
    }
    recovery->first_index = summary->at[VIEW_LEO].index;
    return rc == -EBADMSG ? 0 : rc;
}

/* Checks an entry against its payload, and computes the block checksums again. */
static int replay_payload(struct recovery *recovery, struct entry *entry)
{
    struct log *log = recovery->log;
    const struct batch *batch = &entry->batch;
    struct log_summary_file *file = log_summary_file(&log->summary, batch->file);
    if (batch->flags & BATCH_REMOVED) {
        if (file)
            removal_add(log, file, false);
        return 0;
    }
    if (file ? file->removed : buried(recovery, batch->file))
        return 0;
    if (batch->position != (file ? file->end[VIEW_LEO].size : 0))
        return -EBADMSG;

    const uint8_t *payload;
    int rc =
        data_read_batch(&log->dir, &log->store->data_windows, batch, UINT64_MAX, &payload, NULL);
    if (rc < 0)
        return rc;

    file = file ? file : log_summary_add_file(&log->summary, batch->file);
    if (!file->dirty) {
        struct replayed start = {file->id, batch->position};
        buffer_append(&recovery->replayed, &start, sizeof start);
        log_summary_set_dirty(&log->summary, file, true);
    }
    return data_store_sums(&log->dir, file, entry, payload);
}

static int replay_entry(struct recovery *recovery)
{
    struct log *log = recovery->log;
    const struct point *at = log->summary.at;
    struct journal_place place = {at[VIEW_LEO].offset, at[VIEW_LEO].index};
    struct entry entry;
    int rc = journal_read(&log->journal, place, &entry, NULL);
    if (rc == 0)
        rc = replay_payload(recovery, &entry);
    if (rc < 0)
        return rc;

    epoch_cache_assign(&log->epochs, entry.batch.epoch, (int64_t)place.offset);
    log_summary_apply(&log->summary, VIEW_LEO, &entry);
    if (at[VIEW_HW].offset == place.offset && at[VIEW_LEO].offset <= recovery->bookmark.hw)
        log_summary_apply(&log->summary, VIEW_HW, &entry);
    return 0;
}

/* Replays the last known segment to its end. */
static int replay_segment(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct journal *journal = &log->journal;
    const struct segment *last = &journal->segments[journal->segment_count - 1];
    int64_t size = log_dir_size(&log->dir, segment_part(last));
    if (size < 0)
        return (int)size;
    journal->count = MAX(journal->count, last->first_index + (uint64_t)size / ENTRY_BYTES);

    int rc = 0;
    while (rc == 0 && log->summary.at[VIEW_LEO].index < journal->count)
        rc = replay_entry(recovery);
    return rc;
}

/* A segment's name says where it starts, so the end of each names the next. */
static int replay_tail(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct journal *journal = &log->journal;
    const struct point *end = &log->summary.at[VIEW_LEO];
    int rc = journal->segment_count ? replay_segment(recovery) : 0;
    const struct part *next;
    while (rc == 0 && (next = listing_segment(&recovery->listing, end->offset))) {
        uint64_t count = journal->count;
        journal_add_segment(
            journal, (struct segment){.base_offset = next->number, .generation = next->generation});
        rc = replay_segment(recovery);
        if (journal->count == count)
            break;
    }
    recovery->records_lost = rc == -EBADMSG || end->offset < recovery->bookmark.hw;

    struct epoch_entry latest = recovery->bookmark.latest;
    if (latest.offset == (int64_t)end->offset && latest.epoch > epoch_cache_latest(&log->epochs))
        epoch_cache_assign(&log->epochs, latest.epoch, latest.offset);
    return rc == -EBADMSG ? 0 : rc;
}

/* Whether a part is a segment that the journal does not lead to. */
static bool stray_segment(const struct journal *journal, struct part part)
{
    for (size_t i = 0; part.kind == PART_SEGMENT && i < journal->segment_count; i++) {
        if (journal->segments[i].base_offset == part.number &&
            journal->segments[i].generation == part.generation)
            return false;
    }
    return part.kind == PART_SEGMENT;
}

/* Takes in the parts that no entry accounts for. */
static int survey_strays(struct recovery *recovery)
{
    struct log *log = recovery->log;
    for (size_t i = 0; i < recovery->listing.count; i++) {
        struct part part = recovery->listing.parts[i];
        if (part.kind == PART_DATA && !log_summary_file(&log->summary, part.number) &&
            !buried(recovery, part.number))
            log_summary_add_file(&log->summary, part.number);

        /* One that starts below LEO is the old or the new side of a rewrite that was cut short. */
        bool beyond =
            stray_segment(&log->journal, part) && part.number >= log->summary.at[VIEW_LEO].offset;
        int64_t size = beyond ? log_dir_size(&log->dir, part) : 0;
        if (size < 0)
            return (int)size;
        recovery->records_lost |= size >= ENTRY_BYTES;
    }
    return 0;
}

/* Returns 1 if a part is longer than `size`. One that is shorter is damage for repair to mend. */
static int survey_part(struct log *log, struct part part, uint64_t size)
{
    int64_t stored = log_dir_size(&log->dir, part);
    log_dir_release_part(&log->dir, part);
    if (stored < 0)
        return (int)stored;
    if ((uint64_t)stored >= size)
        return (uint64_t)stored > size;

    report_damage(log, part, "is missing or too short",
                  "what it lacks is fetched from another replica when it is read");
    int rc = log_mark_suspect(log);
    return rc < 0 ? rc : log_dir_touch(&log->dir, part); /* A flush must find it. */
}

static int survey_sizes(struct recovery *recovery)
{
    struct log *log = recovery->log;
    const struct journal *journal = &log->journal;
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < journal->segment_count; i++) {
        const struct segment *segment = &journal->segments[i];
        uint64_t end = MIN(journal_segment_end(journal, segment), log->summary.at[VIEW_LEO].index);
        if (end > segment->first_index)
            rc =
                survey_part(log, segment_part(segment), (end - segment->first_index) * ENTRY_BYTES);
    }
    for (struct log_summary_file *file = log->summary.files; file && rc >= 0;
         file = file->hh.next) {
        struct part part = part_of(PART_DATA, file->id);
        rc = file->removed ? 0 : survey_part(log, part, file->end[VIEW_LEO].size);
        if (rc > 0)
            log_summary_note_moved(&log->summary, file);
    }
    return MIN(rc, 0);
}

/* The checkpoint that does without a segment may not be durable yet. */
static int remove_strays(struct recovery *recovery)
{
    struct log *log = recovery->log;
    bool synced = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < recovery->listing.count; i++) {
        struct part part = recovery->listing.parts[i];
        if (!stray_segment(&log->journal, part) && part.kind != PART_SEGMENT_DRAFT)
            continue;
        rc = synced ? 0 : log_dir_sync(&log->dir);
        synced = true;
        if (rc == 0)
            rc = log_dir_remove(&log->dir, part);
    }
    return rc;
}

static int cut_tail(struct recovery *recovery)
{
    struct log *log = recovery->log;
    int rc = 0;
    if (recovery->records_lost) {
        struct problem problem;
        problem_set(&problem, -EBADMSG,
                    "the log in %s is torn or damaged from offset %" PRIu64 " on, and is cut there",
                    log->dir.path, log->summary.at[VIEW_LEO].offset);
        problem_remedy(&problem, "the rest is fetched from another replica; unless the power "
                                 "failed, check that disk");
        log_report(log, &problem);
        rc = log_mark_suspect(log);
    }
    if (rc == 0)
        rc = remove_strays(recovery);

    struct part bookmark = part_single(PART_BOOKMARK);
    if (rc == 0 && recovery->bookmark_lost)
        rc = log_dir_trim(&log->dir, bookmark, 0);

    /* Without the stored HW there is no telling whether bytes that lack an entry once had one. */
    bool save = recovery->records_lost || recovery->bookmark_lost;
    return rc < 0 ? rc : truncate_disk(log, recovery->bookmark.hw, save);
}

/* After a failed sync the kernel holds bytes that it will never write, unless they change again. */
static int rewrite_tail(struct recovery *recovery)
{
    struct log *log = recovery->log;
    const struct replayed *starts = (void *)recovery->replayed.data;
    int rc = journal_rewrite(&log->journal, recovery->first_index);
    for (size_t i = 0; rc == 0 && i < recovery->replayed.size / sizeof *starts; i++) {
        const struct log_summary_file *file = log_summary_file(&log->summary, starts[i].file);
        rc = log_dir_rewrite(&log->dir, part_of(PART_DATA, file->id), starts[i].position,
                             file->end[VIEW_LEO].size);
    }
    log->state.flushed = MIN(log->checkpoint_reach, log->state.leo);
    return rc;
}

static int check_epoch_file(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct part part = part_single(PART_EPOCHS);
    struct buffer stored = {0}, expected = {0};
    struct epoch_cache cache = {0};
    int rc = log_dir_load(&log->dir, part, EPOCH_FILE_BYTES_MAX, &stored);
    epoch_file_encode(&log->epochs, &expected);

    if (rc == -ENOENT)
        log->epochs_dirty = log->epochs.count > 0;
    else
        log->epochs_dirty =
            stored.size != expected.size || memcmp(stored.data, expected.data, stored.size) != 0;

    /* One that is merely out of date is the trace of a crash. */
    if (rc == 0 && epoch_file_decode(buffer_slice(&stored), &cache) < 0)
        report_damage(log, part, "is damaged", "it is rebuilt from the journal");
    epoch_cache_free(&cache);
    buffer_free(&expected);
    buffer_free(&stored);
    return 0;
}

int recovery_run(struct log *log, struct problem *problem)
{
    static int (*const steps[])(struct recovery *) = {
        list_log_dir, load_bookmark, load_checkpoint,  heed_tombstones,
        choose_start, replay_tail,   survey_strays,    survey_sizes,
        cut_tail,     rewrite_tail,  check_epoch_file,
    };
    struct recovery recovery = {.log = log};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(steps); i++)
        rc = steps[i](&recovery);
    buffer_free(&recovery.replayed);
    free(recovery.listing.parts);
    return rc < 0 ? log_dir_explain(&log->dir, rc, problem) : 0;
}
