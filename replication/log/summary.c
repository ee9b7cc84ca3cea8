#include "replication/log/summary.h"

#include <utlist.h>

void ledger_free(struct ledger *ledger)
{
    struct ledger_file *file = ledger->files;
    HASH_CLEAR(hh, ledger->files);
    while (file) {
        struct ledger_file *next = file->hh.next;
        free(file);
        file = next;
    }
    free(ledger->producers);
    *ledger = (struct ledger){0};
}

struct ledger_file *ledger_file(const struct ledger *ledger, uint64_t id)
{
    struct ledger_file *file;
    HASH_FIND(hh, ledger->files, &id, sizeof id, file);
    return file;
}

struct ledger_producer *ledger_producer(const struct ledger *ledger, node_id node)
{
    for (size_t i = 0; i < ledger->producer_count; i++) {
        if (ledger->producers[i].node == node)
            return &ledger->producers[i];
    }
    return NULL;
}

struct ledger_file *ledger_add_file(struct ledger *ledger, uint64_t id)
{
    struct ledger_file *file = memory_zeroed(sizeof *file);
    file->id = id;
    HASH_ADD(hh, ledger->files, id, sizeof id, file);
    return file;
}

struct ledger_producer *ledger_add_producer(struct ledger *ledger, node_id node)
{
    size_t count = ledger->producer_count++;
    ledger->producers = memory_resize(ledger->producers, (count + 1) * sizeof *ledger->producers);
    ledger->producers[count] = (struct ledger_producer){.node = node};
    return &ledger->producers[count];
}

void ledger_drop_file(struct ledger *ledger, struct ledger_file *file)
{
    ledger_set_dirty(ledger, file, false);
    if (file->moved)
        DL_DELETE2(ledger->moved, file, moved_prev, moved_next);
    for (enum view view = 0; view < VIEW_COUNT; view++)
        ledger->at[view].live -= file->end[view].batch_count;
    HASH_DEL(ledger->files, file);
    free(file);
}

void ledger_note_moved(struct ledger *ledger, struct ledger_file *file)
{
    if (!file->moved)
        DL_APPEND2(ledger->moved, file, moved_prev, moved_next);
    file->moved = true;
}

void ledger_set_dirty(struct ledger *ledger, struct ledger_file *file, bool dirty)
{
    if (dirty && !file->dirty)
        DL_APPEND2(ledger->dirty, file, dirty_prev, dirty_next);
    if (!dirty && file->dirty)
        DL_DELETE2(ledger->dirty, file, dirty_prev, dirty_next);
    file->dirty = dirty;
}

void ledger_mark_removed(struct ledger *ledger, struct ledger_file *file)
{
    if (!file->removed)
        ledger->file_bytes -= file->end[VIEW_LEO].size;
    file->removed = true;
}

uint64_t ledger_file_bytes(struct ledger *ledger)
{
    if (!ledger->file_bytes_known) {
        ledger->file_bytes = 0;
        for (const struct ledger_file *file = ledger->files; file; file = file->hh.next)
            ledger->file_bytes += file->removed ? 0 : file->end[VIEW_LEO].size;
    }
    ledger->file_bytes_known = true;
    return ledger->file_bytes;
}

struct file_end ledger_end_after(struct file_end before, const struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    return (struct file_end){batch->position + batch->length, batch->time_ms, entry->partial_sum,
                             batch_end(batch), before.batch_count + 1};
}

void ledger_apply(struct ledger *ledger, enum view view, const struct entry *entry)
{
    const struct batch *batch = &entry->batch;
    struct point *at = &ledger->at[view];
    assert(batch->base_offset == at->offset);
    *at = (struct point){batch_end(batch), at->index + 1, at->live, at->bytes + batch->length,
                         batch->time_ms};

    if (batch->producer) {
        struct ledger_producer *known = ledger_producer(ledger, batch->producer);
        known = known ? known : ledger_add_producer(ledger, batch->producer);
        known->last[view] = (struct last_batch){batch->incarnation, batch->sequence};
    }

    struct ledger_file *file = ledger_file(ledger, batch->file);
    if (file && !(batch->flags & BATCH_REMOVED)) {
        file->end[view] = ledger_end_after(file->end[view], entry);
        ledger->file_bytes += view == VIEW_LEO && !file->removed ? batch->length : 0;
        at->live++;
        ledger_note_moved(ledger, file);
    }
}

static void copy_view(struct ledger *ledger, enum view from, enum view to)
{
    ledger->at[to] = ledger->at[from];
    for (size_t i = 0; i < ledger->producer_count; i++)
        ledger->producers[i].last[to] = ledger->producers[i].last[from];
    for (struct ledger_file *file = ledger->moved; file; file = file->moved_next)
        file->end[to] = file->end[from];
}

void ledger_commit_all(struct ledger *ledger)
{
    copy_view(ledger, VIEW_LEO, VIEW_HW);
    for (struct ledger_file *file = ledger->moved; file; file = file->moved_next)
        file->moved = false;
    ledger->moved = NULL;
}

void ledger_lower_hw(struct ledger *ledger)
{
    copy_view(ledger, VIEW_LEO, VIEW_HW);
}

void ledger_rewind_to_hw(struct ledger *ledger)
{
    copy_view(ledger, VIEW_HW, VIEW_LEO);
    ledger->file_bytes_known = false;
}

void ledger_rewind_to_start(struct ledger *ledger)
{
    ledger->at[VIEW_LEO] = (struct point){0};
    ledger->file_bytes_known = false;
    for (size_t i = 0; i < ledger->producer_count; i++)
        ledger->producers[i].last[VIEW_LEO] = (struct last_batch){0};
    for (struct ledger_file *file = ledger->files; file; file = file->hh.next) {
        file->end[VIEW_LEO] = (struct file_end){0};
        ledger_note_moved(ledger, file);
    }
}
