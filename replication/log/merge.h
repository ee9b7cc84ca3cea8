/* Gives back the space that removed files take up in the journal, and their tombstones. log.c and
 * removal.c drive it; truncation and repair tell it when they change the journal. */
#pragma once

#include "replication/log/journal.h"

struct log;

void merge_open(struct log *log);
void merge_close(struct log *log);

/* A removed file has left the summary, and only its tombstone and its entries remain. */
void merge_add_tombstone(struct log *log, uint64_t file);

/* Begins a pass if there is enough to gain, or carries one on. */
void merge_step(struct log *log);

/* Carries on a pass that may have been waiting for HW. It begins none. */
void merge_on_commit(struct log *log);

/* Whether a worker is writing the draft segment. */
bool merge_busy(const struct log *log);

/* The journal changes from `offset` on. A pass that covers that offset is given up. */
void merge_note_change(struct log *log, uint64_t offset);

/* Makes the draft, which is durable and has `entry_count` entries, the next generation of `first`.
 * It replaces `count` segments. Boundaries from `end_offset` on get their new indexes. A failure
 * changes nothing. */
int merge_adopt_draft(struct log *log, struct segment *first, size_t count, uint64_t entry_count,
                      uint64_t end_offset);
