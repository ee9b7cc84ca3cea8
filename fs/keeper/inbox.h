/* The requests that have been read from /dev/fuse and not yet answered. The kernel hands out each
 * request once, so it is read straight into this memory file, which outlives the reader. The node
 * uses it through fs/device.c, and the keeper while there is no node; never both at once.
 *
 *     | magic | start, end | writers | ... | entry | request | entry | request | room to read |
 *                                          ^ start                                 ^ end
 *
 * A process may be killed between any two stores. A request lands beyond `end`, where a successor
 * looks for it too, and one store moves `start` and `end` together.
 *
 * A keeper is not upgraded while its mount lasts, so THIS FORMAT MUST NEVER CHANGE. */
#pragma once

#include <linux/fuse.h>
#include <sys/types.h>

#include "replication/base/base.h"

enum inbox_state {
    INBOX_PARKED, /* No node has acted on it. */
    INBOX_BEGUN,
    INBOX_LET_GO, /* The keeper has answered it, because its caller was dying. */
    INBOX_PASSED, /* The keeper has answered it: a FLUSH by a process that has not written. */
    INBOX_DONE,
};

struct inbox_entry {
    uint32_t size; /* Up to the next entry. */
    uint32_t check; /* Of the request's header. */
    uint32_t state;
    uint32_t crashes; /* Of a node that was working on this request. */
    struct fuse_in_header request; /* Its arguments follow. */
};

/* Which processes may have written through which file handles since their last close(): a Bloom
 * filter that the node keeps. Any other close() has nothing to report, so the keeper need not make
 * it wait. That matters because each child of a writer closes its descriptors, and one such child
 * may be the next node. */
struct inbox_writers {
    uint8_t bits[32 * KIB];
};

enum { INBOX_ANY_WRITER = 0 }; /* Stands for every lock owner. */

uint32_t inbox_writers_bit(uint64_t fh, uint64_t lock_owner);
void inbox_writers_set(struct inbox_writers *writers, uint32_t bit, bool value);
bool inbox_writers_may_have(const struct inbox_writers *writers, uint64_t fh, uint64_t lock_owner);

/* An entry's place is its position in the file. Pointers last until the next inbox_receive(). */
struct inbox {
    int fd;
    uint8_t *file;
    size_t file_size;
    size_t start, end;
    size_t last; /* The place of the last entry; or 0. */
    size_t live_size; /* Of the entries that are not done. */
    size_t resident_size; /* The pages below this are mapped. */
    uint32_t small_count; /* Times in a row that most of those were not needed. */
};

/* Makes an empty memory file an inbox. Returns 0 or a negative errno. */
int inbox_create(int fd);

/* Maps the memory file, which must stay open. Fails with -EBADMSG if it is damaged. */
int inbox_open(struct inbox *inbox, int fd);
void inbox_close(struct inbox *inbox);

struct inbox_writers *inbox_writers(const struct inbox *inbox);

/* Reads the next request. Returns 0, -EAGAIN, or another negative errno once the mount is over. */
int inbox_receive(struct inbox *inbox, int device, struct inbox_entry **out);

/* The entry after `entry`, or after NULL the first, leaving out those that are done. */
struct inbox_entry *inbox_next(const struct inbox *inbox, const struct inbox_entry *entry);

/* Call it after the reply, not before. */
void inbox_finish(struct inbox *inbox, struct inbox_entry *entry);

/* The node calls this before each inbox_receive(). It reuses the room of entries that are done, and
 * returns true if that has moved the others. It also maps the pages that the read will fill, since
 * the kernel fails a request whose reader is killed in a page fault. Those are few unless
 * `any_open`, that is, unless there is a file handle through which a WRITE could come. */
bool inbox_make_room(struct inbox *inbox, bool any_open);

/* Gives back the pages that the next read could not fill. */
void inbox_release_pages(struct inbox *inbox, bool any_open);

/* The keeper calls this in place of both, so that what it parks does not count as its memory. */
void inbox_unmap_pages(struct inbox *inbox);

static inline size_t inbox_place(const struct inbox *inbox, const struct inbox_entry *entry)
{
    return (size_t)((const uint8_t *)entry - inbox->file);
}

static inline struct inbox_entry *inbox_at(const struct inbox *inbox, size_t place)
{
    return (struct inbox_entry *)(void *)(inbox->file + place);
}

/* The kernel's side of a request */

enum inbox_probe { INBOX_OVER, INBOX_AWAITED, INBOX_INTERRUPTED };

/* Asks whether the kernel still awaits a reply. If the caller has had a signal, the kernel also
 * sends its INTERRUPT again. */
enum inbox_probe inbox_probe(int device, const struct inbox_entry *entry);

/* Replies with 0 or a negative errno. */
void inbox_reply(int device, const struct inbox_entry *entry, int error);

static inline bool inbox_needs_reply(const struct inbox_entry *entry)
{
    uint32_t opcode = entry->request.opcode;
    return opcode != FUSE_FORGET && opcode != FUSE_BATCH_FORGET && opcode != FUSE_INTERRUPT;
}
