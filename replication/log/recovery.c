#include "replication/log/recovery.h"

#include <inttypes.h>
#include <string.h>

#include "replication/log/bookmark.h"
#include "replication/log/epoch_file.h"
#include "replication/log/marks.h"
#include "replication/log/removal.h"
#include "replication/log/state.h"
#include "replication/log/store.h"
#include "replication/log/truncate.h"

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

static void report_damage(struct log *log, struct disk_file disk_file, const char *finding,
                          const char *remedy)
{
    struct problem problem;
    problem_set(&problem, -EBADMSG, "%s/%s %s", log->dir.path, disk_file_name(disk_file).text,
                finding);
    problem_remedy(&problem, "%s; check that disk", remedy);
    log_report(log, &problem);
}

static int list_directory(struct recovery *recovery)
{
    struct log *log = recovery->log;
    int rc = log_dir_list(&log->dir, &recovery->listing);
    if (rc == -ENOENT)
        rc = log->dir.disk->make_directory(log->dir.disk, log->dir.path);

    log->state.created = recovery->listing.count == 0;
    marks_load(log, &recovery->listing);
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
    report_damage(log, disk_file_single(DISK_FILE_BOOKMARK), "is damaged",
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
        int64_t size = log_dir_size(&log->dir, segment_file(segment));
        if (size < 0)
            return (int)size;
        if ((uint64_t)size / ENTRY_BYTES < count - missing_max) {
            checkpoint_discard(log_contents(log));
            return -EBADMSG;
        }
    }
    return 0;
}

static int load_checkpoint(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct disk_file disk_file = disk_file_single(DISK_FILE_CHECKPOINT);
    if (!listing_has(&recovery->listing, disk_file))
        return 0;

    struct buffer content = {0};
    int rc = log_dir_load(&log->dir, disk_file, CHECKPOINT_BYTES_MAX, &content);
    if (rc == 0)
        rc = checkpoint_decode(buffer_slice(&content), log_contents(log));
    buffer_free(&content);
    if (rc == 0)
        rc = check_segments(log);
    if (rc == -EBADMSG || rc == -EFBIG) {
        report_damage(log, disk_file, "is damaged", "it is rebuilt from the journal");
        log->checkpoint.wanted = true;
        return log_dir_remove(&log->dir, disk_file);
    }

    memcpy(log->checkpoint.attempted, log->summary.at, sizeof log->checkpoint.attempted);
    log->checkpoint.hw = log->summary.at[VIEW_HW].offset;
    log->checkpoint.recovery_point = log->summary.at[VIEW_LEO].offset;
    return rc;
}

/* Drops each file that has a tombstone, and queues the deletion of what it left behind. */
static int apply_tombstones(struct recovery *recovery)
{
    struct log *log = recovery->log;
    const struct listing *listing = &recovery->listing;
    for (size_t i = 0; i < listing->count; i++) {
        uint64_t id = listing->files[i].number;
        if (listing->files[i].kind != DISK_FILE_TOMBSTONE)
            continue;
        bool has_bytes = listing_has(listing, disk_file_of(DISK_FILE_DATA, id)) ||
                         listing_has(listing, disk_file_of(DISK_FILE_SUMS, id));
        removal_recover(log, id, has_bytes);
    }
    return 0;
}

static bool has_tombstone(const struct recovery *recovery, uint64_t file)
{
    return listing_has(&recovery->listing, disk_file_of(DISK_FILE_TOMBSTONE, file));
}

/* Brings HW up to the bookmark's, as far as the recovery point allows. Uncommitted records below
 * the recovery point are not checked again, unless damage has been seen among them. */
static int choose_start(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct log_summary *summary = &log->summary;
    bool tail_damaged = recovery->bookmark.tail_damaged;
    int rc = 0;
    if (!tail_damaged && recovery->bookmark.hw >= log->checkpoint.recovery_point)
        log_summary_commit_all(summary);
    else
        rc = log_advance(log, VIEW_HW, MIN(recovery->bookmark.hw, log->checkpoint.recovery_point));

    if (tail_damaged || rc == -EBADMSG) {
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
    if (file ? file->removed : has_tombstone(recovery, batch->file))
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
    const struct batch_boundary *at = log->summary.at;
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
    int64_t size = log_dir_size(&log->dir, segment_file(last));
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
    const struct batch_boundary *end = &log->summary.at[VIEW_LEO];
    int rc = journal->segment_count ? replay_segment(recovery) : 0;
    const struct disk_file *next;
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

/* Whether a file is a segment that the journal does not lead to. */
static bool is_orphan_segment(const struct journal *journal, struct disk_file disk_file)
{
    for (size_t i = 0; disk_file.kind == DISK_FILE_SEGMENT && i < journal->segment_count; i++) {
        if (journal->segments[i].base_offset == disk_file.number &&
            journal->segments[i].generation == disk_file.generation)
            return false;
    }
    return disk_file.kind == DISK_FILE_SEGMENT;
}

/* Looks at the data files and segments that no entry accounts for. */
static int check_orphans(struct recovery *recovery)
{
    struct log *log = recovery->log;
    for (size_t i = 0; i < recovery->listing.count; i++) {
        struct disk_file disk_file = recovery->listing.files[i];
        if (disk_file.kind == DISK_FILE_DATA &&
            !log_summary_file(&log->summary, disk_file.number) &&
            !has_tombstone(recovery, disk_file.number))
            log_summary_add_file(&log->summary, disk_file.number);

        /* One that starts below LEO is the old or the new side of a rewrite that was cut short. */
        bool beyond = is_orphan_segment(&log->journal, disk_file) &&
                      disk_file.number >= log->summary.at[VIEW_LEO].offset;
        int64_t size = beyond ? log_dir_size(&log->dir, disk_file) : 0;
        if (size < 0)
            return (int)size;
        recovery->records_lost |= size >= ENTRY_BYTES;
    }
    return 0;
}

/* Returns 1 if the file is longer than `size`. One that is shorter is damage for repair to mend. */
static int check_size(struct log *log, struct disk_file disk_file, uint64_t size)
{
    int64_t stored = log_dir_size(&log->dir, disk_file);
    log_dir_release_file(&log->dir, disk_file);
    if (stored < 0)
        return (int)stored;
    if ((uint64_t)stored >= size)
        return (uint64_t)stored > size;

    report_damage(log, disk_file, "is missing or too short",
                  "what it lacks is fetched from another replica when it is read");
    int rc = log_mark_suspect(log);
    return rc < 0 ? rc : log_dir_touch(&log->dir, disk_file); /* A flush must find it. */
}

static int check_sizes(struct recovery *recovery)
{
    struct log *log = recovery->log;
    const struct journal *journal = &log->journal;
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < journal->segment_count; i++) {
        const struct segment *segment = &journal->segments[i];
        uint64_t end = MIN(journal_segment_end(journal, segment), log->summary.at[VIEW_LEO].index);
        if (end > segment->first_index)
            rc = check_size(log, segment_file(segment), (end - segment->first_index) * ENTRY_BYTES);
    }
    for (struct log_summary_file *file = log->summary.files; file && rc >= 0;
         file = file->hh.next) {
        struct disk_file disk_file = disk_file_of(DISK_FILE_DATA, file->id);
        rc = file->removed ? 0 : check_size(log, disk_file, file->end[VIEW_LEO].size);
        if (rc > 0)
            log_summary_note_changed(&log->summary, file);
    }
    return MIN(rc, 0);
}

/* The checkpoint that does without a segment may not be durable yet. */
static int remove_orphans(struct recovery *recovery)
{
    struct log *log = recovery->log;
    bool synced = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < recovery->listing.count; i++) {
        struct disk_file disk_file = recovery->listing.files[i];
        if (!is_orphan_segment(&log->journal, disk_file) &&
            disk_file.kind != DISK_FILE_SEGMENT_DRAFT)
            continue;
        rc = synced ? 0 : log_dir_sync(&log->dir);
        synced = true;
        if (rc == 0)
            rc = log_dir_remove(&log->dir, disk_file);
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
        rc = remove_orphans(recovery);

    struct disk_file bookmark = disk_file_single(DISK_FILE_BOOKMARK);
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
        rc = log_dir_rewrite(&log->dir, disk_file_of(DISK_FILE_DATA, file->id), starts[i].position,
                             file->end[VIEW_LEO].size);
    }
    log->state.flushed = MIN(log->checkpoint.recovery_point, log->state.leo);
    return rc;
}

static int check_epoch_file(struct recovery *recovery)
{
    struct log *log = recovery->log;
    struct disk_file disk_file = disk_file_single(DISK_FILE_EPOCHS);
    struct buffer stored = {0}, expected = {0};
    struct epoch_cache cache = {0};
    int rc = log_dir_load(&log->dir, disk_file, EPOCH_FILE_BYTES_MAX, &stored);
    epoch_file_encode(&log->epochs, &expected);

    if (rc == -ENOENT)
        log->unsynced.epochs = log->epochs.count > 0;
    else
        log->unsynced.epochs =
            stored.size != expected.size || memcmp(stored.data, expected.data, stored.size) != 0;

    /* One that is only out of date is no damage: any crash may leave it so. */
    if (rc == 0 && epoch_file_decode(buffer_slice(&stored), &cache) < 0)
        report_damage(log, disk_file, "is damaged", "it is rebuilt from the journal");
    epoch_cache_free(&cache);
    buffer_free(&expected);
    buffer_free(&stored);
    return 0;
}

int recovery_run(struct log *log, struct problem *problem)
{
    static int (*const steps[])(struct recovery *) = {
        list_directory, load_bookmark, load_checkpoint,  apply_tombstones,
        choose_start,   replay_tail,   check_orphans,    check_sizes,
        cut_tail,       rewrite_tail,  check_epoch_file,
    };
    struct recovery recovery = {.log = log};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(steps); i++)
        rc = steps[i](&recovery);
    buffer_free(&recovery.replayed);
    free(recovery.listing.files);
    return rc < 0 ? log_dir_explain(&log->dir, rc, problem) : 0;
}
