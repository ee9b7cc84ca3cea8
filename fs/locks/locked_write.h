/* Checks a write against the writer's locks. operations.c asks before it passes one on. */
#pragma once

#include "fs/request.h"

/* Refuses a write whose lock was lost, and tells the node of one that is made under a lock. On
 * false, this has replied. */
bool locked_write_admit(struct request *request);
