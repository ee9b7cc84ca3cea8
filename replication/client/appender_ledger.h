/* Keeps the ledger up to date with an appender. Whoever changes one says so here, and
 * saved_writes.c reads it back. The partial line saves its own bytes. */
#pragma once

#include "replication/client/appender.h"

/* What the ledger has of an appender besides its fields. */
struct saved_appender {
    uint32_t partition;
    bool write_waits; /* For the batch with `ticket`. */
    uint64_t ticket;
    struct write_outline outline;
};

/* The next commit saves it as it is then. */
void appender_ledger_note(struct appender *appender);

/* The same, and commits. */
void appender_ledger_commit(struct appender *appender);

void appender_ledger_remove(struct appender *appender);

/* Fills in the fields that are no pointers. Returns whether the value is sound. */
bool appender_ledger_decode(struct slice value, struct appender *appender,
                            struct saved_appender *saved);
