/* A pass covers the journal as it was when the pass began, and waits until a checkpoint has passed
 * all of that. Then it goes a few segments at a time:
 *
 *   1. A job merges them into a draft, and syncs it.
 *   2. The loop names the draft as the first segment's next generation, and reads from it.
 *   3. A checkpoint names it too. Until that is durable, recovery goes by the old segments.
 *   4. The next flush deletes those.
 *
 * After the last step no entry needs the tombstones that were there at the start, so they go too.
 * A pass begins only when the waste is in proportion to the rest, so its cost for each batch ever
 * appended is constant. */
#include "replication/log/merge.h"

#include <string.h>

#include "replication/log/compaction.h"
#include "replication/log/flush.h"
#include "replication/log/state.h"
#include "replication/log/store.h"

enum {
    /* Waste is counted in entries. A tombstone takes an inode, and slows every start. */
    TOMBSTONE_WASTE = 16,

    /* A pass begins when the waste is 1/256 of a segment (4,096 entries), and half of the rest. */
    SEGMENT_SHARE = 256,
    REST_SHARE = 2,
    WASTE_MIN = 4,
};

struct merge {
    struct buffer tombstones; /* Ids of the files that have one, and have left the summary. */
    uint64_t irreducible_waste; /* What the last pass could do nothing about. */

    /* The pass. */
    uint64_t next_offset; /* Where its next step starts. */
    uint64_t end_offset; /* 0 unless a pass is under way. */
    size_t tombstone_count; /* So many of the first tombstones are older than the pass. */
    bool checkpoint_asked;
    bool reduced_waste;

    struct merge_job *job; /* The step under way, or NULL. */
    bool abandoned; /* That job's input has changed since it began. */
};

struct merge_job {
    struct job job;
    struct log *log;
    struct compaction compaction;
    int result;
};

void merge_open(struct log *log)
{
    log->merge = memory_zeroed(sizeof *log->merge);
}

void merge_close(struct log *log)
{
    buffer_free(&log->merge->tombstones);
    free(log->merge);
    log->merge = NULL;
}

void merge_add_tombstone(struct log *log, uint64_t file)
{
    buffer_append(&log->merge->tombstones, &file, sizeof file);
}

static size_t count_tombstones(const struct log *log)
{
    return log->merge->tombstones.size / sizeof(uint64_t);
}

/* Entries that a pass would leave as they are. */
static uint64_t count_rest(const struct log *log)
{
    uint64_t count = log->summary.at[VIEW_LEO].live;
    for (size_t i = 0; i < log->journal.segment_count; i++)
        count += log->journal.segments[i].removed_count;
    return MIN(count, log->journal.count);
}

static uint64_t count_waste(const struct log *log)
{
    return log->journal.count - count_rest(log) + count_tombstones(log) * TOMBSTONE_WASTE;
}

static bool begin_pass(struct log *log)
{
    struct merge *merge = log->merge;
    struct journal *journal = &log->journal;
    uint64_t least = MAX(log->store->segment_entries / SEGMENT_SHARE, WASTE_MIN);
    if (journal->count == 0 ||
        count_waste(log) < merge->irreducible_waste + MAX(least, count_rest(log) / REST_SHARE))
        return false;

    journal->segments[journal->segment_count - 1].rolled = true;
    merge->next_offset = 0;
    merge->end_offset = log->state.leo;
    merge->tombstone_count = count_tombstones(log);
    merge->checkpoint_asked = merge->reduced_waste = false;
    return true;
}

static void end_pass(struct log *log)
{
    struct merge *merge = log->merge;
    assert(merge->tombstone_count <= count_tombstones(log));
    const uint64_t *ids = (void *)merge->tombstones.data;
    struct buffer younger = {0};
    for (size_t i = 0; i < count_tombstones(log); i++) {
        if (i < merge->tombstone_count)
            flush_add_obsolete(log, disk_file_of(DISK_FILE_TOMBSTONE, ids[i]));
        else
            buffer_append(&younger, &ids[i], sizeof *ids);
    }
    buffer_free(&merge->tombstones);
    merge->tombstones = younger;
    merge->end_offset = 0;
    merge->irreducible_waste =
        merge->reduced_waste || merge->tombstone_count ? 0 : count_waste(log);
}

/* The log is as good as before, so this only puts the next try off. */
static void give_up_pass(struct log *log, int rc)
{
    log->merge->end_offset = 0;
    log->merge->irreducible_waste = count_waste(log);

    struct problem problem;
    problem_set(&problem, rc, "cannot shrink the journal in %s: %s", log->dir.path, strerror(-rc));
    problem_remedy(&problem, rc == -ENOSPC ? "free some space on that disk" : "check that disk");
    log_report(log, &problem);
}

static void report_damage(struct log *log, uint64_t count)
{
    struct problem problem;
    problem_set(&problem, -EBADMSG, "the journal in %s has %llu damaged entries", log->dir.path,
                (unsigned long long)count);
    problem_remedy(&problem, "run 'isrfs verify' to repair them, and check that disk");
    log_report(log, &problem);
}

int merge_adopt_draft(struct log *log, struct segment *first, size_t count, uint64_t entry_count,
                      uint64_t end_offset)
{
    struct disk_file next = segment_file(first);
    next.generation++;
    int rc = log_dir_rename(&log->dir, disk_file_single(DISK_FILE_SEGMENT_DRAFT), next);
    if (rc < 0)
        return rc;

    for (size_t i = 0; i < count; i++)
        flush_add_obsolete(log, segment_file(&first[i]));
    first->generation = next.generation;
    uint64_t shift = (uint64_t)journal_join(&log->journal, first, count, entry_count);
    for (enum view view = 0; view < VIEW_COUNT; view++) {
        if (log->summary.at[view].offset >= end_offset)
            log->summary.at[view].index += shift;
        if (log->checkpoint.attempted[view].offset >= end_offset)
            log->checkpoint.attempted[view].index += shift;
    }
    log->checkpoint.stale = true;
    return 0;
}

static int adopt(struct log *log, const struct compaction *compaction)
{
    struct merge *merge = log->merge;
    struct journal *journal = &log->journal;
    struct segment *first = journal_segment_at(journal, merge->next_offset);
    const struct segment *after = first + compaction->taken_count;
    uint64_t end_offset =
        after < journal->segments + journal->segment_count ? after->base_offset : merge->end_offset;
    uint64_t waste = count_waste(log);
    int rc =
        merge_adopt_draft(log, first, compaction->taken_count, compaction->entry_count, end_offset);
    if (rc < 0)
        return rc;

    first->removed_count = (uint32_t)(compaction->entry_count - compaction->live_count);
    merge->reduced_waste |= count_waste(log) < waste;
    merge->next_offset = end_offset;
    if (end_offset == merge->end_offset)
        end_pass(log);
    if (compaction->damaged_count)
        report_damage(log, compaction->damaged_count);
    flush_drop_checkpoint(log);
    log_checkpoint(log);
    return 0;
}

static void finish(struct log *log, const struct merge_job *job)
{
    struct merge *merge = log->merge;
    bool wanted = !merge->abandoned && !log->state.failure;
    merge->job = NULL;
    int rc = job->result == 0 && wanted ? adopt(log, &job->compaction) : job->result;
    if (rc < 0 && wanted)
        give_up_pass(log, rc);

    /* If this fails, the next draft or the next start takes it away. */
    if (job->result == 0 && (rc < 0 || !wanted))
        log_dir_remove(&log->dir, disk_file_single(DISK_FILE_SEGMENT_DRAFT));
    merge_step(log);
}

static void run_job(struct job *job)
{
    struct merge_job *own = CONTAINER_OF(job, struct merge_job, job);
    own->result = compaction_run(&own->compaction);
}

static void end_job(struct job *job)
{
    struct merge_job *own = CONTAINER_OF(job, struct merge_job, job);
    struct log *log = own->log;
    if (!log->closed)
        finish(log, own);
    free(own->compaction.live_files);
    free(own);
    store_end_job(log);
}

/* A removed file counts as live until its tombstone is durable and nobody reads it. */
static void list_live_files(const struct log *log, struct compaction *compaction)
{
    struct buffer ids = {0};
    for (const struct log_summary_file *file = log->summary.files; file; file = file->hh.next)
        buffer_append(&ids, &file->id, sizeof file->id);
    compaction->live_files = (void *)ids.data;
    compaction->live_file_count = ids.size / sizeof(uint64_t);
}

static void start_job(struct log *log)
{
    struct merge *merge = log->merge;
    const struct journal *journal = &log->journal;
    assert(!merge->job && merge->end_offset <= log->checkpoint.hw);
    struct merge_job *job = merge->job = memory_zeroed(sizeof *job);
    struct compaction *compaction = &job->compaction;
    job->job = (struct job){.run = run_job, .done = end_job};
    job->log = log;
    compaction->disk = log->store->disk;
    compaction->path = log->dir.path;
    compaction->id = log->dir.id;
    compaction->enough_entries = log->store->segment_entries / 2 + 1;
    compaction->expired_ms = log->summary.at[VIEW_HW].time_ms - PRODUCER_EXPIRY_MS;
    list_live_files(log, compaction);

    const struct segment *last = journal_segment_at(journal, merge->end_offset - 1);
    for (const struct segment *segment = journal_segment_at(journal, merge->next_offset);
         segment <= last && compaction->input_count < COMPACTION_INPUTS_MAX; segment++)
        compaction->inputs[compaction->input_count++] = (struct compaction_input){
            segment_file(segment), journal_segment_end(journal, segment) - segment->first_index};
    merge->abandoned = false;
    store_submit(log, &job->job);
}

void merge_step(struct log *log)
{
    struct merge *merge = log->merge;
    if (log->state.failure || !log->state.appendable || merge->job || log->unsynced.obsolete.size ||
        (!merge->end_offset && !begin_pass(log)))
        return;

    if (log->checkpoint.hw >= merge->end_offset) {
        start_job(log);
    } else if (log->state.hw >= merge->end_offset && !merge->checkpoint_asked) {
        merge->checkpoint_asked = true;
        log_checkpoint(log);
    }
}

void merge_on_commit(struct log *log)
{
    if (log->merge->end_offset)
        merge_step(log);
}

bool merge_busy(const struct log *log)
{
    return log->merge->job != NULL;
}

void merge_note_change(struct log *log, uint64_t offset)
{
    if (offset < log->merge->end_offset) {
        log->merge->end_offset = 0;
        log->merge->abandoned = true;
    }
}
