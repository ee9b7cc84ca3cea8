/* Checks a write against the writer's locks. operations.c asks before it passes one on. */
#pragma once

#include "fs/request.h"

/* Returns false for a write whose lock was lost. Tells the node of one that is made under a lock.
 */
bool locked_write_admit(struct request *request);
