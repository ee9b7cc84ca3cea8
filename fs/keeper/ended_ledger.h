/* The ledger of a mount that ends without a node may hold lines that write() has accepted. Whoever
 * ends the mount copies it to the node directory, and the next node saves them in lost+found. The
 * copy is a sparse file, and nothing here looks inside it. */
#pragma once

#define ENDED_LEDGER_FILE "ended-ledger"

/* Both return 0 or a negative errno. `ledger` is a memory file. */
int ended_ledger_write(const char *node_directory, int ledger);

/* Fails with -ENOENT if there is none. `ledger` must be empty. */
int ended_ledger_read(const char *node_directory, int ledger);

void ended_ledger_remove(const char *node_directory);
