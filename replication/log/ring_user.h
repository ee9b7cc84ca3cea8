/* One log's use of the write-ahead ring: which of its changes go there, and how far that makes the
 * log durable. flush_scheduler.c decides between the ring and the log's files by it. A log whose
 * store has no ring gets the answers that a full ring would give. */
#pragma once

#include "replication/log/entry.h"

struct log;

/* `flush_files` is called when the ring needs room, or cannot do what it was asked to. */
void ring_user_open(struct log *log, void (*flush_files)(struct log *log));
void ring_user_close(struct log *log);

/* Recovery has ended. The next flush must be of the files. */
void ring_user_on_recovered(struct log *log);

/* The journal's last entry has just been appended. Unless `eligible`, it is left to the files. */
void ring_user_add_batch(struct log *log, const struct entry *entry, const uint8_t *payload,
                         bool eligible);

/* LEO has fallen, or the latest epoch has changed. Returns whether the ring will record that. If
 * so, the log is not appendable until it has. */
bool ring_user_add_end(struct log *log);

/* Asks for a sync of the ring. Returns false if that cannot make all up to LEO durable. */
bool ring_user_flush(struct log *log);

/* A flush of the files begins, and has succeeded. */
void ring_user_on_flush_start(struct log *log);
void ring_user_on_flush_success(struct log *log);
