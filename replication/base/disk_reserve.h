/* The host's file system, with some blocks and inodes held in unnamed files. When another program
 * has taken all the rest, they are given up a little at a time for what is not bulk. So the Raft
 * log, which an `rm` must pass through, can still be written. The host makes one for its node. */
#pragma once

#include "replication/base/disk.h"

/* How many descriptors it holds. */
enum { DISK_RESERVE_DESCRIPTORS = 8 };

/* Holds an eighth of `reserve_bytes`, up to 8 MiB, in `directory`. That still counts as free. It
 * cannot fail: what is not to be had now is taken when there is room. */
struct disk *disk_reserve_new(const char *directory, uint64_t reserve_bytes);
void disk_reserve_free(struct disk *disk);
