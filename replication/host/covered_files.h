/* Looks for files in the directory under the mount, which a program may have written while nothing
 * was mounted, and tells the node. The host runs it. It looks again every few seconds, on a worker,
 * since the directory can still be reached by a bind mount or as a working directory. */
#pragma once

#include "replication/node/driver.h"

struct covered_files_check;
struct event_base;

/* `directory` was opened before the mount was made, and stays the caller's. The node has the first
 * result when this returns. */
struct covered_files_check *covered_files_start(int directory, struct event_base *events,
                                                struct workers *workers, struct node *node);

/* Call it before the node or the workers close. It takes NULL. */
void covered_files_stop(struct covered_files_check *check);
