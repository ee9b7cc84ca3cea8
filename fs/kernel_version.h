/* What depends on the version of Linux, for streams/ and page_cache.c. A kernel with a backported
 * fix is taken to lack it, which is safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether a read's buffer stays in place while it waits. Otherwise a fork() by another thread can
 * leave the reader with a copy of the page, and the reply goes to the original. */
bool kernel_pins_buffers(void);

/* Whether sendfile() and splice() may go through the page cache in spite of direct_io. */
bool kernel_may_splice_from_cache(void);

bool kernel_can_prune(void);

/* Asks the kernel to forget those of these inodes that are not in use, if it can be asked.
 * Unlike an invalidation it takes no directory's lock, so it cannot wait for us. */
void kernel_prune(int device, const uint64_t *numbers, size_t count);
