/* Keeps the kernel's page cache from showing wrong bytes. Every open is direct_io, but a private
 * mapping still reads through the cache. So do sendfile(), splice() and copy_file_range() on many
 * kernels since 6.5, and they stop at the size that the kernel has in mind. Given EINVAL, programs
 * fall back to read() or fail. file.c, stream.c and attributes.c call this. */
#pragma once

#include "fs/request.h"

/* What the kernel is to take for the size of a stream that has none. */
#define PAGE_CACHE_ENDLESS ((off_t)1 << 62)

/* Whether a READ is to fill the cache. */
static inline bool page_cache_fills(const struct request *request)
{
    return request->lock_owner == 0;
}

/* Answers such a READ of a file, with the bytes of the last call if that is safe. Otherwise it
 * refuses, or takes `request` back to `again`. */
void page_cache_reply(struct request *request, request_step *again);

/* At a size of 0 the kernel would end a copy without asking us. After this, the reply to a GETATTR
 * that is under way reaches its caller, but the kernel keeps to PAGE_CACHE_ENDLESS. */
void page_cache_keep_endless(struct fs *fs, uint64_t number);
