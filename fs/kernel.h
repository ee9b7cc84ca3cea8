/* What depends on the version of Linux, for stream.c and page_cache.c. A kernel with a backported
 * fix is taken to lack it, which is safe. */
#pragma once

#include <stdbool.h>

/* Whether a read's buffer stays in place while it waits. Otherwise a fork() by another thread can
 * leave the reader with a copy of the page, and the reply goes to the original. */
bool kernel_pins_buffers(void);

/* Whether sendfile() and splice() may go through the page cache in spite of direct_io. */
bool kernel_may_splice_from_cache(void);
