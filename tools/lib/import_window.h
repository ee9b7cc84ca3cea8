/* Sends records to a target's leader, for importer.c. It does not wait for each to be committed, so
 * it keeps the latest, in case a new leader lacks them. */
#pragma once

#include "tools/lib/transfer_link.h"

enum { IMPORT_WINDOW_SIZE = 16 };

/* The caller sets the link, and zeroes the rest. */
struct import_window {
    struct transfer_link *link;
    struct log_point end; /* Of the target's log as last heard, with the source's epoch. */
    size_t count;
    struct sent_records {
        uint64_t from, until;
        struct buffer bytes;
    } sent[IMPORT_WINDOW_SIZE]; /* The oldest first. */
};

int import_window_send(struct import_window *window, uint64_t from,
                       const struct fetch_result *records, struct problem *problem);

/* Returns when all that the log holds is on the disk of every in-sync replica. */
int import_window_flush(struct import_window *window, struct problem *problem);

void import_window_free(struct import_window *window);
