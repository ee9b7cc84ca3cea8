#include "replication/log/inspect.h"

#include <inttypes.h>
#include <string.h>

#include "replication/log/bookmark.h"
#include "replication/log/checkpoint.h"
#include "replication/log/data.h"
#include "replication/log/envelope.h"
#include "replication/log/epoch_file.h"
#include "replication/log/ring_contents.h"

enum { DESCRIPTORS_MAX = 64, BOOKMARK_TRIES = 3, RING_TRIES = 3 };

/* What the checkpoint and the bookmark say that the journal must hold. */
struct stored_offsets {
    uint64_t hw;
    uint64_t checkpoint_hw;
    uint64_t recovery_point;
    bool checkpoint_damaged;
    bool bookmark_damaged;
};

/* An entry as it was read, for telling later whether it is still there. */
struct seen_entry {
    struct extent extent;
    uint8_t bytes[ENTRY_BYTES];
};

struct inspection {
    const struct inspector *inspector;
    struct inspected_log *summary;
    struct descriptors pool;
    struct log_dir dir;
    struct listing listing;
    struct stored_offsets stored;
    struct epoch_cache epochs; /* From the epoch file. */
    bool epochs_reported;
    struct ring_contents ring;
    const struct ring_log *ring_log; /* NULL if the ring has nothing of this log. */

    struct log_summary totals; /* Only its files are used. */
    struct seen_entry previous, current;
    bool offset_unknown; /* The last entry was damaged, so the next offset is unknown. */
    bool skipping; /* The segment starts before the next offset, and has not come to it yet. */
    bool segments_rewritten; /* The node has rewritten segments since they were listed. */
    struct data_windows windows;
    uint8_t entries[JOURNAL_WINDOW_ENTRIES * ENTRY_BYTES];
};

static bool still_there(struct inspection *inspection, const struct seen_entry *seen)
{
    uint8_t bytes[ENTRY_BYTES];
    return seen->extent.size == 0 ||
           (log_dir_read(&inspection->dir, seen->extent, bytes, NULL) == ENTRY_BYTES &&
            memcmp(bytes, seen->bytes, ENTRY_BYTES) == 0);
}

/* A concurrent truncation looks like damage, but also takes away the entries just read. */
static void report(struct inspection *inspection, struct disk_file disk_file, const char *finding)
{
    log_dir_release(&inspection->dir);
    if (!still_there(inspection, &inspection->previous) ||
        !still_there(inspection, &inspection->current)) {
        inspection->summary->interrupted = true;
        return;
    }
    struct problem problem;
    problem_set(&problem, -EBADMSG, "%s/%s %s", inspection->dir.path,
                disk_file_name(disk_file).text, finding);
    inspection->inspector->on_damage(inspection->inspector->context, &problem);
}

static bool lost_a_segment(struct inspection *inspection)
{
    const struct listing *listing = &inspection->listing;
    log_dir_release(&inspection->dir);
    for (size_t i = 0; i < listing->count && listing->files[i].kind == DISK_FILE_SEGMENT; i++) {
        if (log_dir_size(&inspection->dir, listing->files[i]) == 0)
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
        found |= now.files[i].generation && !listing_has(&inspection->listing, now.files[i]);
    free(now.files);
    return found;
}

/* A concurrent merge takes away segments and tombstones. The inspection then resumes, and meets any
 * real damage again. */
static void report_at(struct inspection *inspection, struct disk_file disk_file,
                      const char *finding)
{
    if (lost_a_segment(inspection) && rewritten_since(inspection)) {
        inspection->segments_rewritten = inspection->summary->interrupted = true;
        return;
    }
    char *text = memory_format("%s at offset %" PRIu64, finding, inspection->summary->leo);
    report(inspection, disk_file, text);
    free(text);
}

static int load_stored_offsets(struct log_dir *dir, struct stored_offsets *stored)
{
    struct checkpoint_offsets checkpoint;
    int rc = checkpoint_load_offsets(dir, &checkpoint);
    *stored = (struct stored_offsets){.hw = checkpoint.hw,
                                      .checkpoint_hw = checkpoint.hw,
                                      .recovery_point = checkpoint.recovery_point,
                                      .checkpoint_damaged = rc < 0 && rc != -ENOENT};
    if (log_envelope_foreign(rc) || rc == -EACCES)
        return rc;

    /* A live node overwrites the bookmark in place, so one read may be torn. */
    struct bookmark bookmark;
    int tries = 0;
    do
        rc = bookmark_load(dir, &bookmark);
    while (rc == -EBADMSG && ++tries < BOOKMARK_TRIES);
    stored->hw = MAX(stored->hw, bookmark.hw);
    stored->bookmark_damaged = rc < 0 && rc != -ENOENT;
    return log_envelope_foreign(rc) || rc == -EACCES ? rc : 0;
}

static void load_epochs(struct inspection *inspection)
{
    struct disk_file disk_file = disk_file_single(DISK_FILE_EPOCHS);
    struct buffer text = {0};
    int rc = log_dir_load(&inspection->dir, disk_file, EPOCH_FILE_BYTES_MAX, &text);
    if (rc == 0)
        rc = epoch_file_decode(buffer_slice(&text), &inspection->epochs);
    buffer_free(&text);
    inspection->epochs_reported = rc < 0 && rc != -ENOENT;
    if (inspection->epochs_reported)
        report(inspection, disk_file, "is damaged");
}

/* Beyond the checkpoint an epoch may be only in the ring, or have begun since the file was read. */
static void check_epoch(struct inspection *inspection, const struct batch *batch)
{
    if (inspection->epochs_reported || batch->base_offset >= inspection->stored.checkpoint_hw ||
        epoch_cache_epoch_at(&inspection->epochs, (int64_t)batch->base_offset) == batch->epoch)
        return;
    inspection->epochs_reported = true;
    report_at(inspection, disk_file_single(DISK_FILE_EPOCHS), "disagrees with the journal");
}

/* Beyond the recovery point, block checksums need not be there: recovery computes them. */
static bool sums_agree(struct inspection *inspection, const struct log_summary_file *file,
                       const struct inspected_batch *inspected)
{
    const struct batch *batch = &inspected->batch;
    const struct file_end *end = &file->end[VIEW_LEO];
    if (batch_end(batch) > inspection->stored.recovery_point || end->size != batch->position)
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
    int rc = log_dir_load(&inspection->dir, disk_file_of(DISK_FILE_TOMBSTONE, file), 0, &nothing);
    buffer_free(&nothing);
    return rc == 0 || rc == -EFBIG; /* Its bytes, if any, are the bookmark's. */
}

/* After a power cut, what lies beyond the recovery point may be only in the ring. */
static bool find_in_ring(const struct inspection *inspection, uint64_t offset,
                         struct ring_batch *stored)
{
    return offset >= inspection->stored.recovery_point &&
           ring_log_find(inspection->ring_log, offset, stored);
}

static void check_payload(struct inspection *inspection, struct log_summary_file *file,
                          struct inspected_batch *inspected)
{
    const struct batch *batch = &inspected->batch;
    inspected->payload.size = batch->length;
    bool bytes_sound = data_read_batch(&inspection->dir, &inspection->windows, batch, UINT64_MAX,
                                       &inspected->payload.data, NULL) == 0;
    struct ring_batch stored;
    if (!bytes_sound && find_in_ring(inspection, batch->base_offset, &stored) &&
        stored.entry.batch.epoch == batch->epoch && stored.entry.batch.length == batch->length &&
        !(stored.entry.batch.flags & BATCH_REMOVED)) {
        inspected->payload.data = stored.payload;
        return;
    }
    if (bytes_sound && sums_agree(inspection, file, inspected))
        return;

    file->removed = removed_since(inspection, file->id);
    if (!bytes_sound || file->removed) {
        inspected->payload = (struct slice){0};
        inspected->state = file->removed ? PAYLOAD_REMOVED : PAYLOAD_DAMAGED;
    }
    if (!file->removed)
        report_at(inspection, disk_file_of(bytes_sound ? DISK_FILE_SUMS : DISK_FILE_DATA, file->id),
                  "is damaged");
}

static void check_batch(struct inspection *inspection, const struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    struct log_summary_file *file = log_summary_file(&inspection->totals, batch->file);
    if (!file) {
        file = log_summary_add_file(&inspection->totals, batch->file);
        file->removed =
            listing_has(&inspection->listing, disk_file_of(DISK_FILE_TOMBSTONE, file->id));
    }

    struct inspected_batch inspected = {
        *batch, batch_end(batch) <= inspection->stored.hw, PAYLOAD_SOUND, {0}};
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

/* Goes on with the ring's batches, up to `end` at most. */
static void check_ring(struct inspection *inspection, uint64_t end)
{
    struct ring_batch stored;
    while (!inspection->offset_unknown && !inspection->summary->interrupted &&
           inspection->summary->leo < end &&
           find_in_ring(inspection, inspection->summary->leo, &stored))
        check_batch(inspection, &stored.entry);
}

static int check_entry(struct inspection *inspection, struct extent extent, const uint8_t *bytes)
{
    inspection->previous = inspection->current;
    inspection->current.extent = extent;
    memcpy(inspection->current.bytes, bytes, ENTRY_BYTES);

    struct entry entry;
    int rc = entry_decode(bytes, inspection->dir.id, &entry);
    if (log_envelope_foreign(rc))
        return rc;
    if (inspection->skipping) {
        uint64_t next_offset = inspection->summary->leo;
        if (rc < 0 || batch_end(&entry.batch) <= next_offset)
            return 0;
        if ((entry.batch.flags & BATCH_MERGED) && entry.batch.base_offset < next_offset)
            entry.batch = batch_merged(next_offset, &entry.batch);
        inspection->skipping = false;
    }
    struct ring_batch stored;
    if (rc == 0) {
        check_ring(inspection, entry.batch.base_offset);
    } else if (!inspection->offset_unknown &&
               find_in_ring(inspection, inspection->summary->leo, &stored)) {
        entry = stored.entry;
        rc = 0;
    }
    if (!inspection->offset_unknown &&
        (rc < 0 || entry.batch.base_offset != inspection->summary->leo))
        report_at(inspection, extent.disk_file,
                  rc < 0 ? "is damaged" : "does not continue the journal");
    inspection->offset_unknown = rc < 0;
    if (rc == 0 && !inspection->summary->interrupted) {
        inspection->summary->leo = entry.batch.base_offset;
        check_batch(inspection, &entry);
    }
    return 0;
}

/* It stops at the size that it first saw, and ignores half an entry: a live node is appending. */
static int check_segment(struct inspection *inspection, struct disk_file disk_file)
{
    int64_t size = log_dir_size(&inspection->dir, disk_file);
    int rc = (int)MIN(size, 0);
    inspection->skipping = disk_file.number < inspection->summary->leo;
    for (uint64_t at = 0; rc == 0 && at < (uint64_t)size; at += sizeof inspection->entries) {
        struct extent extent = {disk_file, at,
                                MIN((uint64_t)size - at, sizeof inspection->entries)};
        ssize_t count = log_dir_read(&inspection->dir, extent, inspection->entries, NULL);
        if (count < 0) {
            report_at(inspection, disk_file, "cannot be read");
            inspection->offset_unknown = true;
        }
        for (size_t i = 0; rc == 0 && (ssize_t)(i + ENTRY_BYTES) <= count; i += ENTRY_BYTES) {
            if (inspection->summary->interrupted)
                return 0;
            rc = check_entry(inspection, (struct extent){disk_file, at + i, ENTRY_BYTES},
                             inspection->entries + i);
        }
    }
    return rc;
}

/* The journal must reach the stored offsets, unless a truncation has lowered them meanwhile. */
static int check_end(struct inspection *inspection)
{
    struct stored_offsets before = inspection->stored, after;
    int rc = load_stored_offsets(&inspection->dir, &after);
    uint64_t expected =
        MIN(MAX(before.hw, before.recovery_point), MAX(after.hw, after.recovery_point));
    if (rc == 0 && inspection->summary->leo < expected && !inspection->offset_unknown)
        report_at(inspection, disk_file_single(DISK_FILE_BOOKMARK), "expects more of the journal");
    return rc;
}

static int check_journal(struct inspection *inspection)
{
    const struct listing *listing = &inspection->listing;
    const bool *interrupted = &inspection->summary->interrupted;
    int rc = 0;
    for (size_t i = 0; rc == 0 && !*interrupted && i < listing->count; i++) {
        const struct disk_file *disk_file = &listing->files[i];
        if (disk_file->kind == DISK_FILE_SEGMENT &&
            disk_file == listing_segment(listing, disk_file->number))
            rc = check_segment(inspection, *disk_file);
    }
    if (rc == 0)
        check_ring(inspection, UINT64_MAX);
    return rc == 0 && !*interrupted ? check_end(inspection) : rc;
}

/* Goes on from the same offset, in the segments that are there now. */
static int resume(struct inspection *inspection)
{
    inspection->segments_rewritten = inspection->summary->interrupted = inspection->offset_unknown =
        false;
    inspection->previous = inspection->current = (struct seen_entry){0};
    log_dir_release(&inspection->dir);
    free(inspection->listing.files);
    int rc = log_dir_list(&inspection->dir, &inspection->listing);
    return rc < 0 ? rc : check_journal(inspection);
}

static int check_log(struct inspection *inspection)
{
    struct inspected_log *summary = inspection->summary;
    const struct listing *listing = &inspection->listing;
    int rc = load_stored_offsets(&inspection->dir, &inspection->stored);
    if (rc == 0)
        rc = log_dir_list(&inspection->dir, &inspection->listing);
    if (rc < 0)
        return rc;

    summary->hw = inspection->stored.hw;
    summary->suspect = listing_has(listing, disk_file_single(DISK_FILE_SUSPECT));
    if (inspection->stored.checkpoint_damaged)
        report(inspection, disk_file_single(DISK_FILE_CHECKPOINT), "is damaged");
    if (inspection->stored.bookmark_damaged)
        report(inspection, disk_file_single(DISK_FILE_BOOKMARK), "is damaged");
    load_epochs(inspection);

    rc = check_journal(inspection);
    while (rc == 0 && inspection->segments_rewritten)
        rc = resume(inspection);
    return rc;
}

/* A live node overwrites pages as they are read, which looks like damage, but not twice alike. */
static void load_ring(struct inspection *inspection, const char *path, struct ring_key key)
{
    struct ring_file file;
    struct ring_contents *ring = &inspection->ring;
    int rc = ring_file_open(&file, inspection->dir.disk, path, DISK_READ);
    bool damaged = false;
    for (int tries = 0; rc == 0 && !damaged && tries < RING_TRIES; tries++) {
        uint64_t next = ring->scan.next;
        ring_contents_free(ring);
        rc = ring_contents_read(&file, ring);
        if (!ring->scan.damaged)
            break;
        damaged = ring->scan.next == next;
    }
    ring_file_close(&file);

    uint64_t owner = inspection->inspector->storage_id;
    bool foreign = owner && ring->scan.next && ring->scan.storage_id != owner;
    inspection->ring_log = foreign ? NULL : ring_contents_find(ring, key);

    const char *finding = foreign                   ? "is not this node's"
                          : damaged                 ? "is damaged"
                          : rc < 0 && rc != -ENOENT ? "cannot be read"
                                                    : NULL;
    if (finding) {
        struct problem problem;
        problem_set(&problem, -EBADMSG, "%s %s", path, finding);
        inspection->inspector->on_damage(inspection->inspector->context, &problem);
    }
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
                                       .path = log_dir_path(directory, name, id),
                                       .id = id,
                                       .read_only = true};
    char *ring_path = memory_format("%.*s/" RING_FILE_NAME,
                                    (int)(strrchr(directory, '/') - directory), directory);
    load_ring(inspection, ring_path, ring_key_of(name, id));
    free(ring_path);
    int rc = check_log(inspection);
    if (rc < 0)
        log_dir_explain(&inspection->dir, rc, problem);

    log_dir_release(&inspection->dir);
    free(inspection->dir.path);
    free(inspection->listing.files);
    ring_contents_free(&inspection->ring);
    epoch_cache_free(&inspection->epochs);
    log_summary_free(&inspection->totals);
    data_windows_free(&inspection->windows);
    free(inspection);
    return rc;
}
