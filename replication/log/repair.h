/* Repairs blocks below HW with a peer's copy, for log_repair_block(). Everything is checked before
 * anything is written. repair_entry.c does the same for journal entries, and ends the same way. */
#pragma once

struct log;

/* Ends a repair whose writes gave `rc`, and returns what its caller should. */
int repair_finish(struct log *log, int rc);
