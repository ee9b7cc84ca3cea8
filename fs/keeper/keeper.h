/* The keeper: a small process that holds a mount open while it has no node. `isrfs keep` runs it.
 *
 * While a node serves, the keeper sleeps. Without one it parks the kernel's requests in the inbox
 * for the next. It answers a close() that has nothing to report, and callers that are dying: the
 * kernel lets nobody die whose request has been read. If no node comes for mount.hold.ms, it
 * unmounts and exits. */
#pragma once

#include <sys/types.h>

#include "replication/base/problem.h"

struct keeper;

/* Locks keeper.pid and begins to listen. Fails with -EBUSY if the node has a keeper already. */
int keeper_open(const char *node_directory, struct keeper **out, struct problem *problem);

/* Writes keeper.pid. The process that opened the keeper may have forked since. */
void keeper_publish(struct keeper *keeper, pid_t pid);

/* Runs until there is no mount to keep, and frees the keeper. An error says why it has ended a
 * mount that nobody asked it to. */
int keeper_run(struct keeper *keeper, struct problem *problem);
