/* What depends on the version of Linux, for streams/ and page_cache.c. A kernel with a backported
 * fix is taken to lack it, which is safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a read's buffer stays in place while it waits. Otherwise a fork() by another thread can
 * leave the reader with a copy of the page, and the reply goes to the original. */
bool kernel_pins_buffers(void);

/* Whether sendfile() and splice() may go through the page cache in spite of direct_io. */
bool kernel_may_splice_from_cache(void);

/* Asks the kernel to forget an inode, unless it is in use. Before Linux 6.18 this does nothing.
 * Unlike an invalidation it takes no directory's lock, so it cannot wait for us. */
void kernel_prune(int device, uint64_t number);
