/* Keeps the kernel's page cache from showing wrong bytes. Every open is direct_io, but a private
 * mapping still reads through the cache. So do sendfile(), splice() and copy_file_range() on many
 * kernels since 6.5. All of these end at the one size that the kernel keeps for a file, so:
 *
 *   - That size must not fall while the file is open. A copy would end early, and a mapping would
 *     get SIGBUS.
 *   - It must not rise while someone splices the file's last page, which the kernel has padded with
 *     NULs. The kernel drops that page, but only after it has raised the size.
 *
 * file.c and stream.c call this for reads, and whoever gives the kernel a file's size calls it
 * first. */
#pragma once

#include "fs/request.h"

/* What the kernel is to take for the size of a stream that has none. */
#define PAGE_CACHE_ENDLESS ((off_t)1 << 62)

struct open_file;

/* Part of an open_file. */
struct page_cache_user {
    struct cached_file *file;
    struct open_file *prev, *next; /* Among those with the same `file`. */
    uint64_t writing_end; /* Of the WRITE that is under way, or 0. */
    bool filled; /* Pages have been read through it. */
    bool saw_freeze; /* If not, it was opened later, which emptied the cache. */
    bool read_directly; /* read() has been called on it. */
};

void page_cache_open(struct fs *fs, struct open_file *open_file);
void page_cache_close(struct fs *fs, struct open_file *open_file);

/* The first that is open on this inode, or NULL. `cache.next` leads to the others. */
struct open_file *page_cache_open_files(const struct fs *fs, uint64_t number);

/* Whether a READ is to fill the cache. */
static inline bool page_cache_fills(const struct request *request)
{
    return request->lock_owner == 0;
}

/* Answers such a READ of a file, with the bytes of the last call if that is safe. Otherwise it
 * refuses, or takes `request` back to `again`. */
void page_cache_reply(struct request *request, request_step *again);

/* Call it before a reply that makes `size` the size of the request's file. Returns true if that
 * has to wait, and then takes `request` back to `again`, which must call this again. */
bool page_cache_delay_growth(struct request *request, uint64_t size, request_step *again);

/* The same before a LOOKUP is answered with this file. */
bool page_cache_delay_lookup(struct request *request, uint64_t id, request_step *again);

/* Whether a reply to `thread` that describes this file needs a client_stat() first. */
bool page_cache_needs_fresh_size(const struct fs *fs, uint64_t file, pid_t thread);

/* The size for the reply to a GETATTR that has passed page_cache_delay_growth(). */
uint64_t page_cache_size_for_getattr(const struct request *request, uint64_t size);

/* The size for a reply whose size no caller sees, from one that may be out of date. */
uint64_t page_cache_size_for_entry(struct fs *fs, uint64_t number, uint64_t size);

/* The kernel keeps the size in the reply to a SETATTR or MKNOD even if it has had a newer one
 * since. So from just before such a reply to the inotify process until its call has returned, the
 * file is not shown to grow, and its LOOKUPs wait. */
void page_cache_begin_replay(struct fs *fs, uint64_t number);
void page_cache_end_replay(struct fs *fs, uint64_t number);

/* At a size of 0 the kernel would end a copy without asking us. After this, the reply to a GETATTR
 * that is under way reaches its caller, but the kernel keeps to PAGE_CACHE_ENDLESS. */
void page_cache_keep_endless(struct fs *fs, uint64_t number);
