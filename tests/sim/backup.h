/* Copies of a simulated host's files, and the ways in which an operator starts a node on an old
 * copy. For fault_kinds.c and scripted tests. */
#pragma once

#include "replication/base/storage_version.h"
#include "tests/sim/machine.h"

/* All zeros is a copy of nothing, so restoring it empties the directories. */
struct backup {
    struct buffer paths; /* Each with its NUL. */
    struct buffer contents; /* A slice for each, as the codec writes them. */
    struct storage_chain chain; /* At least as far as the copy has got. */
};

enum extent { DATA_ONLY, WHOLE_HOST /* The node directory too. */ };

/* A snapshot, as the files read now. The node may be running. */
void backup_take(struct backup *backup, struct machine *machine);
void backup_free(struct backup *backup);

/* Crashes the process, and puts the copy in place of its files. The machine counts as wiped. */
void backup_restore(const struct backup *backup, struct machine *machine, enum extent extent);

/* Whether evidence against the copy would outlast restoring it: in the node directory, or with
 * WHOLE_HOST on the disk of every other node. Without any, it passes for the real one. */
bool backup_is_known_false(const struct backup *backup, struct machine *machine,
                           enum extent extent);
