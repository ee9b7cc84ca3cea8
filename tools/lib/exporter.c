#include "tools/lib/exporter.h"

#include <inttypes.h>

/* After so many rounds in a row have lost files, the source is taken to be too fast. */
enum { ROUNDS_MAX = 20 };

#define START_AGAIN "copy it to a new name; 'isrfs mirror --release' frees a mirror as it stands"

static int refuse_cut(const struct exporter *exporter, struct problem *problem)
{
    problem_set(problem, -ESTALE,
                "the history of %s was cut: an unclean election took back records, and the copy "
                "has reached offset %" PRIu64,
                exporter->link.path, exporter->position.end);
    return problem_remedy(problem, START_AGAIN);
}

/* The copy is about to go on at `offset`. */
static int check_expiry(const struct exporter *exporter, uint64_t offset, uint64_t expired_offset,
                        struct problem *problem)
{
    if (!exporter->gapless || expired_offset <= offset)
        return 0;
    problem_set(problem, -ESTALE,
                "%s outran the mirror: records between offsets %" PRIu64 " and %" PRIu64
                " expired before they were copied",
                exporter->link.path, offset, expired_offset);
    return problem_remedy(problem, "keep records for longer, and " START_AGAIN);
}

int exporter_describe(struct exporter *exporter, struct manifest *manifest, struct problem *problem)
{
    bool known = exporter->link.partition;
    int rc = transfer_link_describe(&exporter->link, manifest, problem);
    if (rc == -ENOENT && known)
        return problem_set(problem, rc, "%s was removed while it was being copied",
                           exporter->link.path);
    if (rc < 0 || !import_unfinished(manifest->head.import.state))
        return rc;
    manifest_free(manifest);
    problem_set(problem, -EINVAL, "%s is itself an unfinished copy", exporter->link.path);
    return problem_remedy(problem, "finish that first");
}

/* Whether the source, as of this manifest, still has all that the copy has, and all that it
 * lacks. This comes before the copy is changed. */
static int check_history(struct exporter *exporter, const struct manifest_head *head,
                         struct problem *problem)
{
    struct log_point position = exporter->position;
    bool same_epoch = position.epoch == head->end.epoch || position.epoch == NO_EPOCH;
    bool cut = position.end > head->end.end || (position.end == head->end.end && !same_epoch);
    if (cut && head->leader_epoch >= position.epoch)
        return refuse_cut(exporter, problem);
    if (cut || head->index < exporter->index) {
        problem_set(problem, -EAGAIN, "%s shows an earlier state than the copy has",
                    exporter->link.path);
        return problem_remedy(problem, "if its cluster was recovered from a backup, " START_AGAIN);
    }
    if (!same_epoch) {
        struct fetch_result probe;
        int rc = transfer_link_fetch(&exporter->link, position, &probe, &(uint64_t){0}, problem);
        cut = probe.kind == FETCH_RESULT_TAKEN_BACK;
        fetch_result_free(&probe);
        if (rc < 0 || cut)
            return rc < 0 ? rc : refuse_cut(exporter, problem);
    }
    return check_expiry(exporter, position.end, head->expired_offset, problem);
}

/* Drops what lies beyond `end`. Returns false if the records do not lead from `from` to there. */
static bool trim(struct fetch_result *records, uint64_t from, struct log_point end)
{
    size_t count = 0;
    size_t length = 0;
    for (; count < fetch_result_count(records); count++) {
        const struct fetched_batch *batch = fetch_result_at(records, count);
        uint64_t next = batch->offset + batch->record_count;
        if (batch->offset >= end.end)
            break;
        if (batch->offset < from || next > end.end || batch->epoch > end.epoch ||
            (next == end.end && batch->epoch != end.epoch))
            return false;
        length += batch->length;
    }
    records->batches.size = count * sizeof(struct fetched_batch);
    records->bytes.size = length;
    records->kind = FETCH_RESULT_RECORDS;
    if (records->next.end >= end.end)
        records->next = end;
    return true;
}

/* The first offset from `from` on that has no batch, or NEVER. */
static uint64_t find_gap(const struct fetch_result *records, uint64_t from)
{
    BUFFER_FOREACH(struct fetched_batch, batch, &records->batches) {
        if (batch->offset > from)
            return from;
        from += batch->record_count;
    }
    return from < records->next.end ? from : NEVER;
}

static uint64_t count_missing(const struct fetch_result *records, uint64_t from)
{
    uint64_t count = records->next.end - from;
    BUFFER_FOREACH(struct fetched_batch, batch, &records->batches)
        count -= batch->record_count;
    return count;
}

/* Sets `skipped` if there was a gap. */
static int pass_records(struct exporter *exporter, struct copy *copy, struct log_point end,
                        bool *skipped, struct problem *problem)
{
    uint64_t from = exporter->position.end;
    uint64_t expired_offset = 0;
    struct fetch_result records;
    int rc = transfer_link_fetch(&exporter->link, exporter->position, &records, &expired_offset,
                                 problem);
    if (rc == 0 && (records.kind == FETCH_RESULT_TAKEN_BACK || records.next.end <= from ||
                    !trim(&records, from, end)))
        rc = refuse_cut(exporter, problem);
    uint64_t gap = find_gap(&records, from);
    *skipped |= gap != NEVER;
    if (rc == 0)
        rc = check_expiry(exporter, gap, expired_offset, problem);
    if (rc == 0) {
        exporter->missed_count += exporter->gapless ? count_missing(&records, from) : 0;
        exporter->position = records.next;
        rc = copy_add_records(copy, &records, problem);
    }
    fetch_result_free(&records);
    return rc;
}

static int compare_ids(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static bool has_lost_files(const struct manifest *then, const struct manifest *now)
{
    struct buffer ids = {0};
    buffer_append(&ids, &(uint64_t){0}, sizeof(uint64_t));
    BUFFER_FOREACH(struct manifest_file, file, &now->files)
        buffer_append(&ids, &file->id, sizeof file->id);
    size_t count = ids.size / sizeof(uint64_t);
    qsort(ids.data, count, sizeof(uint64_t), compare_ids);
    bool lost = false;
    BUFFER_FOREACH(struct manifest_file, file, &then->files)
        lost |= !bsearch(&file->id, ids.data, count, sizeof(uint64_t), compare_ids);
    buffer_free(&ids);
    return lost;
}

/* A mirror that is being brought up to date soon is of one moment again. */
static int check_settled(const struct exporter *exporter, const struct manifest_head *head,
                         struct problem *problem)
{
    if (head->import.state != IMPORT_UPDATING)
        return 0;
    problem_set(problem, -EAGAIN, "%s is a mirror whose newest files may lack records",
                exporter->link.path);
    return problem_remedy(problem, "let 'isrfs mirror' finish, or release it as it stands");
}

static int describe_checked(struct exporter *exporter, struct manifest *manifest,
                            struct problem *problem)
{
    struct outage outage = {0};
    while (exporter_describe(exporter, manifest, problem) == 0) {
        if (check_settled(exporter, &manifest->head, problem) == 0 &&
            check_history(exporter, &manifest->head, problem) == 0)
            return 0;
        manifest_free(manifest);
        if (!transfer_link_retry(&exporter->link, &outage, problem))
            break;
    }
    return problem->code;
}

/* Sets `whole` unless a file of the round may lack records. */
static int run_round(struct exporter *exporter, struct copy *copy, bool *whole,
                     struct problem *problem)
{
    struct manifest manifest;
    struct manifest later = {0};
    if (describe_checked(exporter, &manifest, problem) < 0)
        return problem->code;
    exporter->index = manifest.head.index;
    exporter->lag = manifest.head.end.end - exporter->position.end;
    exporter->file_count = manifest.files.size / sizeof(struct manifest_file);
    copy->offset = exporter->position.end;

    bool skipped = false;
    int rc = copy_begin_round(copy, &manifest, problem);
    while (rc == 0 && exporter->position.end < manifest.head.end.end)
        rc = pass_records(exporter, copy, manifest.head.end, &skipped, problem);
    if (rc == 0 && skipped)
        rc = describe_checked(exporter, &later, problem);
    *whole = rc == 0 && !(skipped && has_lost_files(&manifest, &later));
    if (*whole)
        rc = copy_end(copy, problem);
    manifest_free(&later);
    manifest_free(&manifest);
    return rc;
}

int exporter_run(struct exporter *exporter, struct copy *copy, struct problem *problem)
{
    bool whole = false;
    for (uint64_t round = 0; !whole && (round < ROUNDS_MAX || exporter->link.endless); round++) {
        if (run_round(exporter, copy, &whole, problem) < 0)
            return problem->code;
    }
    exporter->gapless |= whole;
    if (whole)
        return 0;
    problem_set(problem, -ESTALE, "%s outran the copy: its files go faster than they can be read",
                exporter->link.path);
    return problem_remedy(problem, "keep records for longer, or copy to something faster");
}
