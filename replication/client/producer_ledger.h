/* Keeps the ledger up to date with a producer and its batches. producer.c says what has changed,
 * and saved_writes.c reads it back. Batches from the spool are left out. */
#pragma once

#include "replication/client/producer.h"

/* The next commit saves its fields as they are then. */
void producer_ledger_note(struct producer *producer);
void producer_ledger_note_batch(struct producer_batch *batch);

void producer_ledger_fill(struct producer_batch *batch, struct slice bytes);

void producer_ledger_remove(struct producer *producer);
void producer_ledger_remove_batch(struct producer_batch *batch);

/* These return whether the value is sound. A batch gets no bytes, only their number in `*size`. */
bool producer_ledger_decode(struct slice value, struct producer *producer);
bool producer_ledger_decode_batch(struct slice value, struct producer_batch *batch, size_t *size);
