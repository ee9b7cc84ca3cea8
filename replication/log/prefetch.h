/* Brings bytes into the page cache on a worker, so that the loop does not wait for the disk. Every
 * read of a log calls it when it misses. */
#pragma once

#include "replication/log/disk_file.h"

struct log;

/* Prefetches `cold`, and its block checksums if it has any. Returns -EAGAIN, for the read to pass
 * on. */
int prefetch_start(struct log *log, struct extent cold);
