/* Bounds the aliases and stream names, which a LOOKUP makes and only the kernel's FORGET frees.
 * names.c and stream_lookup.c ask here first.
 *
 * The kernel keeps unused inodes until it is short of memory. So when a user's share is full, it is
 * asked to forget them, and the LOOKUP fails only if that leaves no room. A kernel that
 * cannot be asked is left to its own limits, since a refusal could last for ever. */
#pragma once

#include "fs/request.h"

/* Runs `step` when there is room, or else replies with ENOMEM. */
void inode_budget_await(struct request *request, request_step *step);
