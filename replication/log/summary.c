#include "replication/log/summary.h"

#include <utlist.h>

void log_summary_free(struct log_summary *summary)
{
    struct log_summary_file *file = summary->files;
    HASH_CLEAR(hh, summary->files);
    while (file) {
        struct log_summary_file *next = file->hh.next;
        free(file);
        file = next;
    }
    struct log_summary_producer *producer = summary->producers;
    HASH_CLEAR(hh, summary->producers);
    while (producer) {
        struct log_summary_producer *next = producer->hh.next;
        free(producer);
        producer = next;
    }
    *summary = (struct log_summary){0};
}

struct log_summary_file *log_summary_file(const struct log_summary *summary, uint64_t id)
{
    struct log_summary_file *file;
    HASH_FIND(hh, summary->files, &id, sizeof id, file);
    return file;
}

struct log_summary_producer *log_summary_producer(const struct log_summary *summary, producer_id id)
{
    struct log_summary_producer *producer;
    HASH_FIND(hh, summary->producers, &id, sizeof id, producer);
    return producer;
}

struct log_summary_file *log_summary_add_file(struct log_summary *summary, uint64_t id)
{
    struct log_summary_file *file = memory_zeroed(sizeof *file);
    file->id = id;
    HASH_ADD(hh, summary->files, id, sizeof id, file);
    return file;
}

struct log_summary_producer *log_summary_add_producer(struct log_summary *summary, producer_id id)
{
    struct log_summary_producer *producer = memory_zeroed(sizeof *producer);
    producer->id = id;
    HASH_ADD(hh, summary->producers, id, sizeof id, producer);
    return producer;
}

void log_summary_note_producer(struct log_summary *summary, struct log_summary_producer *producer)
{
    if (!producer->changed_prev)
        DL_APPEND2(summary->changed_producers, producer, changed_prev, changed_next);
}

static void drop_producer(struct log_summary *summary, struct log_summary_producer *producer)
{
    if (producer->changed_prev)
        DL_DELETE2(summary->changed_producers, producer, changed_prev, changed_next);
    HASH_DEL(summary->producers, producer);
    free(producer);
}

static void drop_if_done(struct log_summary *summary, struct log_summary_producer *producer)
{
    if (producer->ended && producer->last[VIEW_HW].sequence == producer->last[VIEW_LEO].sequence)
        drop_producer(summary, producer);
}

void log_summary_end_producer(struct log_summary *summary, struct log_summary_producer *producer)
{
    producer->ended = true;
    drop_if_done(summary, producer);
}

static int64_t last_time_ms(const struct log_summary_producer *producer)
{
    return MAX(producer->last[VIEW_HW].time_ms, producer->last[VIEW_LEO].time_ms);
}

/* In place of all the producers that a client had too many, one stays, with the latest time. */
static producer_id stand_in_id(client_id client)
{
    return producer_id_of_client(client, 0);
}

static void evict_producer(struct log_summary *summary, struct log_summary_producer *producer)
{
    producer_id id = stand_in_id(producer->client);
    struct log_summary_producer *stand_in = log_summary_producer(summary, id);
    stand_in = stand_in ? stand_in : log_summary_add_producer(summary, id);
    int64_t time_ms = MAX(last_time_ms(stand_in), last_time_ms(producer));
    stand_in->last[VIEW_HW].time_ms = stand_in->last[VIEW_LEO].time_ms = time_ms;
    if (producer != stand_in)
        drop_producer(summary, producer);
}

static int by_client_then_newest(const void *left, const void *right)
{
    const struct log_summary_producer *a = *(struct log_summary_producer *const *)left;
    const struct log_summary_producer *b = *(struct log_summary_producer *const *)right;
    if (a->client != b->client)
        return a->client < b->client ? -1 : 1;
    return (last_time_ms(a) < last_time_ms(b)) - (last_time_ms(a) > last_time_ms(b));
}

static void evict_surplus(struct log_summary *summary)
{
    size_t count = 0, size = sizeof(struct log_summary_producer *);
    struct log_summary_producer **list = memory_zeroed(HASH_COUNT(summary->producers) * size);
    for (struct log_summary_producer *each = summary->producers; each; each = each->hh.next) {
        if (each->client)
            list[count++] = each;
    }
    qsort(list, count, size, by_client_then_newest);
    while (count-- > CLIENT_PRODUCERS_MAX) {
        if (list[count]->client == list[count - CLIENT_PRODUCERS_MAX]->client)
            evict_producer(summary, list[count]);
    }
    free(list);
}

void log_summary_expire_producers(struct log_summary *summary)
{
    int64_t expired_ms = summary->at[VIEW_HW].time_ms - PRODUCER_EXPIRY_MS;
    struct log_summary_producer *producer;
    struct log_summary_producer *next;
    HASH_ITER(hh, summary->producers, producer, next) {
        if (last_time_ms(producer) < expired_ms)
            drop_producer(summary, producer);
    }
    if (HASH_COUNT(summary->producers) > CLIENT_PRODUCERS_MAX)
        evict_surplus(summary);
}

int64_t log_summary_forgotten_ms(const struct log_summary *summary, client_id client)
{
    int64_t expired_ms = summary->at[VIEW_LEO].time_ms - PRODUCER_EXPIRY_MS;
    const struct log_summary_producer *stand_in =
        client ? log_summary_producer(summary, stand_in_id(client)) : NULL;
    return stand_in ? MAX(expired_ms, last_time_ms(stand_in)) : expired_ms;
}

void log_summary_drop_file(struct log_summary *summary, struct log_summary_file *file)
{
    log_summary_set_dirty(summary, file, false);
    if (file->changed)
        DL_DELETE2(summary->changed, file, changed_prev, changed_next);
    for (enum view view = 0; view < VIEW_COUNT; view++)
        summary->at[view].live -= file->end[view].batch_count;
    HASH_DEL(summary->files, file);
    free(file);
}

void log_summary_note_changed(struct log_summary *summary, struct log_summary_file *file)
{
    if (!file->changed)
        DL_APPEND2(summary->changed, file, changed_prev, changed_next);
    file->changed = true;
}

void log_summary_set_dirty(struct log_summary *summary, struct log_summary_file *file, bool dirty)
{
    if (dirty && !file->dirty)
        DL_APPEND2(summary->dirty, file, dirty_prev, dirty_next);
    if (!dirty && file->dirty)
        DL_DELETE2(summary->dirty, file, dirty_prev, dirty_next);
    file->dirty = dirty;
}

void log_summary_mark_removed(struct log_summary *summary, struct log_summary_file *file)
{
    if (!file->removed)
        summary->file_bytes -= file->end[VIEW_LEO].size;
    file->removed = true;
}

uint64_t log_summary_file_bytes(struct log_summary *summary)
{
    if (!summary->file_bytes_known) {
        summary->file_bytes = 0;
        for (const struct log_summary_file *file = summary->files; file; file = file->hh.next)
            summary->file_bytes += file->removed ? 0 : file->end[VIEW_LEO].size;
    }
    summary->file_bytes_known = true;
    return summary->file_bytes;
}

struct file_end log_summary_end_after(struct file_end before, const struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    return (struct file_end){batch->position + batch->length, batch->time_ms, entry->partial_sum,
                             batch_end(batch), before.batch_count + 1};
}

void log_summary_apply(struct log_summary *summary, enum view view, const struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    struct batch_boundary *at = &summary->at[view];
    assert(batch->base_offset == at->offset);
    *at = (struct batch_boundary){batch_end(batch), at->index + 1, at->live,
                                  at->bytes + batch->length, batch->time_ms};

    if (batch->producer) {
        struct log_summary_producer *known = log_summary_producer(summary, batch->producer);
        known = known ? known : log_summary_add_producer(summary, batch->producer);
        if (batch->origin >= CLIENT_ID_MIN)
            known->client = batch->origin;
        known->ended &= view == VIEW_HW;
        known->last[view] = (struct last_batch){batch->sequence, batch->time_ms};
        log_summary_note_producer(summary, known);
        drop_if_done(summary, known);
    }

    struct log_summary_file *file = log_summary_file(summary, batch->file);
    if (file && !(batch->flags & BATCH_REMOVED)) {
        file->end[view] = log_summary_end_after(file->end[view], entry);
        summary->file_bytes += view == VIEW_LEO && !file->removed ? batch->length : 0;
        at->live++;
        log_summary_note_changed(summary, file);
    }
}

static void copy_view(struct log_summary *summary, enum view from, enum view to)
{
    summary->at[to] = summary->at[from];
    struct log_summary_producer *producer;
    DL_FOREACH2(summary->changed_producers, producer, changed_next)
        producer->last[to] = producer->last[from];
    for (struct log_summary_file *file = summary->changed; file; file = file->changed_next)
        file->end[to] = file->end[from];
}

void log_summary_commit_all(struct log_summary *summary)
{
    copy_view(summary, VIEW_LEO, VIEW_HW);
    for (struct log_summary_file *file = summary->changed; file; file = file->changed_next)
        file->changed = false;
    summary->changed = NULL;
    struct log_summary_producer *producer;
    struct log_summary_producer *next;
    DL_FOREACH_SAFE2(summary->changed_producers, producer, next, changed_next) {
        producer->changed_prev = NULL;
        drop_if_done(summary, producer);
    }
    summary->changed_producers = NULL;
}

void log_summary_lower_hw(struct log_summary *summary)
{
    assert(summary->at[VIEW_LEO].offset <= summary->at[VIEW_HW].offset);
    copy_view(summary, VIEW_LEO, VIEW_HW);
}

void log_summary_rewind_to_hw(struct log_summary *summary)
{
    copy_view(summary, VIEW_HW, VIEW_LEO);
    summary->file_bytes_known = false;
}

void log_summary_rewind_to_start(struct log_summary *summary)
{
    summary->at[VIEW_LEO] = (struct batch_boundary){0};
    summary->file_bytes_known = false;
    for (struct log_summary_producer *known = summary->producers; known; known = known->hh.next) {
        known->last[VIEW_LEO] = (struct last_batch){0};
        log_summary_note_producer(summary, known);
    }
    for (struct log_summary_file *file = summary->files; file; file = file->hh.next) {
        file->end[VIEW_LEO] = (struct file_end){0};
        log_summary_note_changed(summary, file);
    }
}
