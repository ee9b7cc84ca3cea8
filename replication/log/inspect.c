#include "replication/log/inspect.h"

#include <inttypes.h>
#include <string.h>

#include "replication/log/bookmark.h"
#include "replication/log/checkpoint.h"
#include "replication/log/data.h"
#include "replication/log/envelope.h"
#include "replication/log/epoch_file.h"

enum { DESCRIPTORS_MAX = 64, BOOKMARK_TRIES = 3 };

/* What the checkpoint and the bookmark say that the journal must hold. */
struct claims {
    uint64_t hw;
    uint64_t reach;
    bool checkpoint_damaged;
    bool bookmark_damaged;
};

/* An entry as it was read, for telling later whether it is still there. */
struct sighting {
    struct extent extent;
    uint8_t bytes[ENTRY_BYTES];
};

struct inspection {
    const struct inspector *inspector;
    struct inspected_log *summary;
    struct descriptors pool;
    struct log_dir dir;
    struct listing listing;
    struct claims claims;
    struct epoch_cache epochs; /* From the epoch file. */
    bool epochs_blamed;

    struct log_summary totals; /* Only its files are used. */
    struct sighting previous, current;
    bool astray; /* The last entry was damaged, so the next offset is unknown. */
    bool behind; /* The segment starts before the next offset, and has not come to it yet. */
    bool overtaken; /* The node has rewritten segments since they were listed. */
    struct data_windows windows;
    uint8_t entries[JOURNAL_WINDOW_ENTRIES * ENTRY_BYTES];
};

static bool still_there(struct inspection *inspection, const struct sighting *sighting)
{
    uint8_t bytes[ENTRY_BYTES];
    return sighting->extent.size == 0 ||
           (log_dir_read(&inspection->dir, sighting->extent, bytes, NULL) == ENTRY_BYTES &&
            memcmp(bytes, sighting->bytes, ENTRY_BYTES) == 0);
}

/* A truncation under our feet looks like damage, but takes away the entries just read. */
static void report(struct inspection *inspection, struct part part, const char *finding)
{
    log_dir_release(&inspection->dir);
    if (!still_there(inspection, &inspection->previous) ||
        !still_there(inspection, &inspection->current)) {
        inspection->summary->interrupted = true;
        return;
    }
    struct problem problem;
    problem_set(&problem, -EBADMSG, "%s/%s %s", inspection->dir.path, part_name(part).text,
                finding);
    inspection->inspector->on_damage(inspection->inspector->context, &problem);
}

static bool lost_a_segment(struct inspection *inspection)
{
    const struct listing *listing = &inspection->listing;
    log_dir_release(&inspection->dir);
    for (size_t i = 0; i < listing->count && listing->parts[i].kind == PART_SEGMENT; i++) {
        if (log_dir_size(&inspection->dir, listing->parts[i]) == 0)
            return true;
    }
    return false;
}

static bool rewritten_since(struct inspection *inspection)
{
    struct listing now;
    bool found = false;
    log_dir_list(&inspection->dir, &now);
    for (size_t i = 0; i < now.count; i++)
        found |= now.parts[i].generation && !listing_has(&inspection->listing, now.parts[i]);
    free(now.parts);
    return found;
}

/* A merge under our feet takes away segments and tombstones. Real damage is met again. */
static void report_at(struct inspection *inspection, struct part part, const char *finding)
{
    if (lost_a_segment(inspection) && rewritten_since(inspection)) {
        inspection->overtaken = inspection->summary->interrupted = true;
        return;
    }
    char *text = memory_format("%s at offset %" PRIu64, finding, inspection->summary->leo);
    report(inspection, part, text);
    free(text);
}

static int load_claims(struct log_dir *dir, struct claims *claims)
{
    struct log_summary summary = {0};
    struct journal journal = {0};
    struct epoch_cache epochs = {0};
    struct buffer content = {0};
    int rc = log_dir_load(dir, part_single(PART_CHECKPOINT), CHECKPOINT_BYTES_MAX, &content);
    if (rc == 0)
        rc = checkpoint_decode(buffer_slice(&content),
                               (struct checkpoint){dir->id, &summary, &journal, &epochs});
    *claims = (struct claims){.hw = summary.at[VIEW_HW].offset,
                              .reach = summary.at[VIEW_LEO].offset,
                              .checkpoint_damaged = rc < 0 && rc != -ENOENT};
    buffer_free(&content);
    epoch_cache_free(&epochs);
    journal_free(&journal);
    log_summary_free(&summary);
    if (record_foreign(rc) || rc == -EACCES)
        return rc;

    /* A live node overwrites the bookmark in place, so one read may be torn. */
    struct bookmark bookmark;
    int tries = 0;
    do
        rc = bookmark_load(dir, &bookmark);
    while (rc == -EBADMSG && ++tries < BOOKMARK_TRIES);
    claims->hw = MAX(claims->hw, bookmark.hw);
    claims->bookmark_damaged = rc < 0 && rc != -ENOENT;
    return record_foreign(rc) || rc == -EACCES ? rc : 0;
}

static void load_epochs(struct inspection *inspection)
{
    struct part part = part_single(PART_EPOCHS);
    struct buffer text = {0};
    int rc = log_dir_load(&inspection->dir, part, EPOCH_FILE_BYTES_MAX, &text);
    if (rc == 0)
        rc = epoch_file_decode(buffer_slice(&text), &inspection->epochs);
    buffer_free(&text);
    inspection->epochs_blamed = rc < 0 && rc != -ENOENT;
    if (inspection->epochs_blamed)
        report(inspection, part, "is damaged");
}

/* Above the claimed HW a live node may have begun an epoch since the file was read. */
static void check_epoch(struct inspection *inspection, const struct batch *batch)
{
    if (inspection->epochs_blamed || batch->base_offset >= inspection->claims.hw ||
        epoch_cache_epoch_at(&inspection->epochs, (int64_t)batch->base_offset) == batch->epoch)
        return;
    inspection->epochs_blamed = true;
    report_at(inspection, part_single(PART_EPOCHS), "disagrees with the journal");
}

/* Beyond the checkpoint's reach block checksums need not be there: recovery computes them. */
static bool sums_agree(struct inspection *inspection, const struct log_summary_file *file,
                       const struct inspected_batch *inspected)
{
    const struct batch *batch = &inspected->batch;
    const struct file_end *end = &file->end[VIEW_LEO];
    if (batch_end(batch) > inspection->claims.reach || end->size != batch->position)
        return true;

    struct block_sums sums;
    uint32_t stored[BATCH_BLOCKS_MAX];
    data_sum(batch, inspected->payload.data, end->partial_sum, &sums);
    return sums.extent.size == 0 || (log_dir_read(&inspection->dir, sums.extent, stored, NULL) ==
                                         (ssize_t)sums.extent.size &&
                                     memcmp(stored, sums.stored, sums.extent.size) == 0);
}

static bool removed_since(struct inspection *inspection, uint64_t file)
{
    struct buffer nothing = {0};
    int rc = log_dir_load(&inspection->dir, part_of(PART_TOMBSTONE, file), 0, &nothing);
    buffer_free(&nothing);
    return rc == 0 || rc == -EFBIG; /* Its bytes, if any, are the bookmark's. */
}

static void check_payload(struct inspection *inspection, struct log_summary_file *file,
                          struct inspected_batch *inspected)
{
    const struct batch *batch = &inspected->batch;
    inspected->payload.size = batch->length;
    bool bytes_sound = data_read_batch(&inspection->dir, &inspection->windows, batch, UINT64_MAX,
                                       &inspected->payload.data, NULL) == 0;
    if (bytes_sound && sums_agree(inspection, file, inspected))
        return;

    file->removed = removed_since(inspection, file->id);
    if (!bytes_sound || file->removed) {
        inspected->payload = (struct slice){0};
        inspected->state = file->removed ? PAYLOAD_REMOVED : PAYLOAD_DAMAGED;
    }
    if (!file->removed)
        report_at(inspection, part_of(bytes_sound ? PART_SUMS : PART_DATA, file->id), "is damaged");
}

static void check_batch(struct inspection *inspection, const struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    struct log_summary_file *file = log_summary_file(&inspection->totals, batch->file);
    if (!file) {
        file = log_summary_add_file(&inspection->totals, batch->file);
        file->removed = listing_has(&inspection->listing, part_of(PART_TOMBSTONE, file->id));
    }

    struct inspected_batch inspected = {
        *batch, batch_end(batch) <= inspection->claims.hw, PAYLOAD_SOUND, {0}};
    check_epoch(inspection, batch);
    if (batch->flags & BATCH_MERGED)
        inspected.state = PAYLOAD_MERGED;
    else if (file->removed || (batch->flags & BATCH_REMOVED))
        inspected.state = PAYLOAD_REMOVED;
    else
        check_payload(inspection, file, &inspected);
    file->end[VIEW_LEO] = log_summary_end_after(file->end[VIEW_LEO], entry);
    if (inspection->summary->interrupted)
        return;
    inspection->inspector->on_batch(inspection->inspector->context, &inspected);
    inspection->summary->leo = batch_end(batch);
}

static int check_entry(struct inspection *inspection, struct extent extent, const uint8_t *bytes)
{
    inspection->previous = inspection->current;
    inspection->current.extent = extent;
    memcpy(inspection->current.bytes, bytes, ENTRY_BYTES);

    struct entry entry;
    int rc = entry_decode(bytes, inspection->dir.id, &entry);
    if (record_foreign(rc))
        return rc;
    if (inspection->behind) {
        uint64_t next_offset = inspection->summary->leo;
        if (rc < 0 || batch_end(&entry.batch) <= next_offset)
            return 0;
        if ((entry.batch.flags & BATCH_MERGED) && entry.batch.base_offset < next_offset)
            entry.batch = batch_merged(next_offset, &entry.batch);
        inspection->behind = false;
    }
    if (!inspection->astray && (rc < 0 || entry.batch.base_offset != inspection->summary->leo))
        report_at(inspection, extent.part, rc < 0 ? "is damaged" : "does not continue the journal");
    inspection->astray = rc < 0;
    if (rc == 0 && !inspection->summary->interrupted) {
        inspection->summary->leo = entry.batch.base_offset;
        check_batch(inspection, &entry);
    }
    return 0;
}

/* It stops at the size that it first saw, and ignores half an entry: a live node is appending. */
static int check_segment(struct inspection *inspection, struct part part)
{
    int64_t size = log_dir_size(&inspection->dir, part);
    int rc = (int)MIN(size, 0);
    inspection->behind = part.number < inspection->summary->leo;
    for (uint64_t at = 0; rc == 0 && at < (uint64_t)size; at += sizeof inspection->entries) {
        struct extent extent = {part, at, MIN((uint64_t)size - at, sizeof inspection->entries)};
        ssize_t count = log_dir_read(&inspection->dir, extent, inspection->entries, NULL);
        if (count < 0) {
            report_at(inspection, part, "cannot be read");
            inspection->astray = true;
        }
        for (size_t i = 0; rc == 0 && (ssize_t)(i + ENTRY_BYTES) <= count; i += ENTRY_BYTES) {
            if (inspection->summary->interrupted)
                return 0;
            rc = check_entry(inspection, (struct extent){part, at + i, ENTRY_BYTES},
                             inspection->entries + i);
        }
    }
    return rc;
}

/* Claims that a truncation has withdrawn meanwhile do not count. */
static int check_end(struct inspection *inspection)
{
    struct claims before = inspection->claims, after;
    int rc = load_claims(&inspection->dir, &after);
    uint64_t claimed = MIN(MAX(before.hw, before.reach), MAX(after.hw, after.reach));
    if (rc == 0 && inspection->summary->leo < claimed && !inspection->astray)
        report_at(inspection, part_single(PART_BOOKMARK), "expects more of the journal");
    return rc;
}

static int check_journal(struct inspection *inspection)
{
    const struct listing *listing = &inspection->listing;
    const bool *interrupted = &inspection->summary->interrupted;
    int rc = 0;
    for (size_t i = 0; rc == 0 && !*interrupted && i < listing->count; i++) {
        const struct part *part = &listing->parts[i];
        if (part->kind == PART_SEGMENT && part == listing_segment(listing, part->number))
            rc = check_segment(inspection, *part);
    }
    return rc == 0 && !*interrupted ? check_end(inspection) : rc;
}

/* Goes on from the same offset, in the segments that are there now. */
static int resume(struct inspection *inspection)
{
    inspection->overtaken = inspection->summary->interrupted = inspection->astray = false;
    inspection->previous = inspection->current = (struct sighting){0};
    log_dir_release(&inspection->dir);
    free(inspection->listing.parts);
    int rc = log_dir_list(&inspection->dir, &inspection->listing);
    return rc < 0 ? rc : check_journal(inspection);
}

static int check_log(struct inspection *inspection)
{
    struct inspected_log *summary = inspection->summary;
    const struct listing *listing = &inspection->listing;
    int rc = load_claims(&inspection->dir, &inspection->claims);
    if (rc == 0)
        rc = log_dir_list(&inspection->dir, &inspection->listing);
    if (rc < 0)
        return rc;

    summary->hw = inspection->claims.hw;
    summary->suspect = listing_has(listing, part_single(PART_SUSPECT));
    if (inspection->claims.checkpoint_damaged)
        report(inspection, part_single(PART_CHECKPOINT), "is damaged");
    if (inspection->claims.bookmark_damaged)
        report(inspection, part_single(PART_BOOKMARK), "is damaged");
    load_epochs(inspection);

    rc = check_journal(inspection);
    while (rc == 0 && inspection->overtaken)
        rc = resume(inspection);
    return rc;
}

int inspect_log(struct disk *disk, const char *directory, const char *name, uint32_t id,
                const struct inspector *inspector, struct inspected_log *summary,
                struct problem *problem)
{
    *summary = (struct inspected_log){0};
    struct inspection *inspection = memory_zeroed(sizeof *inspection);
    inspection->inspector = inspector;
    inspection->summary = summary;
    inspection->pool = (struct descriptors){.disk = disk, .capacity = DESCRIPTORS_MAX};
    inspection->dir = (struct log_dir){.disk = disk,
                                       .pool = &inspection->pool,
                                       .path = part_directory(directory, name, id),
                                       .id = id,
                                       .read_only = true};
    int rc = check_log(inspection);
    if (rc < 0)
        log_dir_explain(&inspection->dir, rc, problem);

    log_dir_release(&inspection->dir);
    free(inspection->dir.path);
    free(inspection->listing.parts);
    epoch_cache_free(&inspection->epochs);
    log_summary_free(&inspection->totals);
    data_windows_free(&inspection->windows);
    free(inspection);
    return rc;
}
