/* What users can make a mount hold, each in a budget that they share. fs.c makes and frees them,
 * and request.h has the calls that reserve room. Written bytes and the buffers of streams have
 * their budgets in client/. */
#pragma once

#include "replication/base/budget.h"

enum budget_kind {
    BUDGET_REQUESTS, /* Those that have not been answered. */
    BUDGET_DESCRIPTORS, /* File handles, each with its poller and what it keeps in client/. */
    BUDGET_INODES, /* Aliases and stream names. Other inodes take no memory. */
    BUDGET_LOCKS, /* A flock() that is held or awaited, or a locked range. */
    BUDGET_WRITES, /* Bytes of the WRITEs among the requests, which the inbox holds whole. */
    BUDGET_BUFFERS, /* Bytes of listings, of the content of aliases, and of reads of several files.
                     */
    BUDGET_KIND_COUNT,
};

void budgets_init(struct budget budgets[static BUDGET_KIND_COUNT]);
void budgets_free(struct budget budgets[static BUDGET_KIND_COUNT]);
