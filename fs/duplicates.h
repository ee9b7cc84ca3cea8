/* Tells whether a process that closes a descriptor still has a duplicate of it. FUSE sends a FLUSH
 * for every close(), and says that one was the last only after that call has returned.
 *
 * /proc shows a descriptor's file and position, but not its file handle. So one that could be
 * another open of the same file does not count: a close() must never pass for an early one. */
#pragma once

#include "fs/open_file.h"

/* `thread` waits in a close() of this file. False if in doubt. */
bool duplicates_remain(const struct open_file *open_file, pid_t thread);
