/* Waits until a change of the metadata shows on every node. Whatever reports such a change as done
 * passes through this first, so that a program that then looks at another mount sees it there. */
#pragma once

#include "replication/base/call.h"

struct runtime;

/* Ends the call when every live node has applied what this one has, or is silent. It waits for at
 * most OUTAGE_TIMEOUT_MS and the allowance for slow disks, and never fails. */
void metadata_barrier_start(struct runtime *runtime, struct call *call);
