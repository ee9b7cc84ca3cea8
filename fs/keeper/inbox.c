#include "fs/keeper/inbox.h"

#include <linux/limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAGIC = 0x49525349, /* "ISRI" */
    UNIT_BYTES = 64, /* Entries are aligned to this, and `start` and `end` count in it. */
    FIRST_PLACE = UNIT_BYTES + sizeof(struct inbox_writers),
    ENTRY_HEAD_BYTES = offsetof(struct inbox_entry, request),

    /* The kernel refuses a read that the largest WRITE would not fit in. */
    REQUEST_BYTES_MAX = MIB + 4 * KIB,
    ROOM_BYTES = REQUEST_BYTES_MAX + 4 * UNIT_BYTES,
    STEP_BYTES = 64 * KIB, /* A multiple of any page size. */

    /* While nothing is open, the largest request that has a caller is a SETXATTR. */
    SMALL_ROOM_BYTES = XATTR_SIZE_MAX + 4 * KIB,

    /* Entries are moved once this much more is done than is live. */
    SLACK_BYTES = 256 * KIB,

    /* Pages that a burst needed are given back after this many requests without it. */
    SMALL_COUNT_MAX = 1024,
};

static_assert((int)WRITE_BYTES_MAX <= (int)MIB, "a running keeper could not read a larger write");

struct header {
    uint64_t magic;
    _Atomic uint64_t bounds; /* `start` in the upper half, `end` in the lower. */
    struct inbox_writers writers;
};

static struct header *header_of(const struct inbox *inbox)
{
    return (struct header *)(void *)inbox->file;
}

static size_t size_for(const struct fuse_in_header *request)
{
    return roundup(ENTRY_HEAD_BYTES + (size_t)request->len, (size_t)UNIT_BYTES);
}

static uint32_t check_for(const struct fuse_in_header *request)
{
    return MAGIC ^ request->len ^ request->opcode << 24 ^ (uint32_t)request->unique ^
           (uint32_t)(request->unique >> 32);
}

static uint64_t bounds_for(size_t start, size_t end)
{
    return (uint64_t)(start / UNIT_BYTES) << 32 | end / UNIT_BYTES;
}

/* What lies at the new end is cleared first, or a successor would take it for a request. */
static void set_bounds(struct inbox *inbox, size_t start, size_t end)
{
    inbox_at(inbox, end)->request.len = 0;
    inbox->start = start;
    inbox->end = end;
    atomic_store_explicit(&header_of(inbox)->bounds, bounds_for(start, end), memory_order_release);
}

/* Takes in the request that lies at the end. */
static struct inbox_entry *accept_request(struct inbox *inbox)
{
    struct inbox_entry *entry = inbox_at(inbox, inbox->end);
    entry->size = (uint32_t)size_for(&entry->request);
    entry->check = check_for(&entry->request);
    entry->state = INBOX_PARKED;
    entry->crashes = 0;
    inbox->last = inbox->end;
    inbox->live_size += entry->size;
    set_bounds(inbox, inbox->start, inbox->end + entry->size);
    return entry;
}

static int grow(struct inbox *inbox, size_t size)
{
    if (size <= inbox->file_size)
        return 0;
    if (size / UNIT_BYTES > UINT32_MAX)
        return -ENOMEM;
    size = roundup(size + size / 2, (size_t)STEP_BYTES);
    void *file = ftruncate(inbox->fd, (off_t)size) < 0
                     ? MAP_FAILED
                     : mremap(inbox->file, inbox->file_size, size, MREMAP_MAYMOVE);
    if (file == MAP_FAILED)
        return -errno;
    inbox->file = file;
    inbox->file_size = size;
    return 0;
}

/* Opening */

static bool load(struct inbox *inbox)
{
    if (header_of(inbox)->magic != MAGIC)
        return false;
    uint64_t bounds = header_of(inbox)->bounds;
    inbox->start = (size_t)(bounds >> 32) * UNIT_BYTES;
    inbox->end = (size_t)(uint32_t)bounds * UNIT_BYTES;
    if (inbox->start < FIRST_PLACE || inbox->start > inbox->end ||
        inbox->end + UNIT_BYTES > inbox->file_size)
        return false;

    for (size_t place = inbox->start; place < inbox->end;) {
        const struct inbox_entry *entry = inbox_at(inbox, place);
        if (entry->size == 0 || entry->size % UNIT_BYTES || entry->size > inbox->end - place)
            return false;
        if (entry->state != INBOX_DONE) {
            if (entry->check != check_for(&entry->request) || entry->state > INBOX_DONE ||
                entry->size != size_for(&entry->request))
                return false;
            inbox->live_size += entry->size;
        }
        place += entry->size;
    }

    const struct fuse_in_header *in_hand = &inbox_at(inbox, inbox->end)->request;
    if (in_hand->len == 0)
        return true;
    if (in_hand->len > REQUEST_BYTES_MAX || inbox->end + ROOM_BYTES > inbox->file_size)
        return false;
    accept_request(inbox);
    return true;
}

int inbox_create(int fd)
{
    uint64_t head[] = {MAGIC, bounds_for(FIRST_PLACE, FIRST_PLACE)};
    if (ftruncate(fd, FIRST_PLACE + ROOM_BYTES) < 0 || pwrite(fd, head, sizeof head, 0) < 0)
        return -errno;
    return 0;
}

int inbox_open(struct inbox *inbox, int fd)
{
    *inbox = (struct inbox){.fd = fd};
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (status.st_size < FIRST_PLACE + ROOM_BYTES)
        return -EBADMSG;
    void *file = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return -errno;
    inbox->file = file;
    inbox->file_size = (size_t)status.st_size;
    if (load(inbox))
        return 0;
    inbox_close(inbox);
    return -EBADMSG;
}

void inbox_close(struct inbox *inbox)
{
    if (inbox->file)
        munmap(inbox->file, inbox->file_size);
    inbox->file = NULL;
}

/* Entries */

int inbox_receive(struct inbox *inbox, int device, struct inbox_entry **out)
{
    if (inbox->last && inbox_at(inbox, inbox->last)->state == INBOX_DONE) {
        set_bounds(inbox, inbox->start, inbox->last);
        inbox->last = 0;
    }
    int rc = grow(inbox, inbox->end + ROOM_BYTES);
    if (rc < 0)
        return rc;
    ssize_t size = read(device, inbox->file + inbox->end + ENTRY_HEAD_BYTES, REQUEST_BYTES_MAX);
    if (size < 0)
        return errno == EINTR || errno == ENOENT ? -EAGAIN : -errno;
    if ((size_t)size < sizeof(struct fuse_in_header))
        return -EIO;
    *out = accept_request(inbox);
    return 0;
}

struct inbox_entry *inbox_next(const struct inbox *inbox, const struct inbox_entry *entry)
{
    size_t place = entry ? inbox_place(inbox, entry) + entry->size : inbox->start;
    while (place < inbox->end && inbox_at(inbox, place)->state == INBOX_DONE)
        place += inbox_at(inbox, place)->size;
    return place < inbox->end ? inbox_at(inbox, place) : NULL;
}

void inbox_finish(struct inbox *inbox, struct inbox_entry *entry)
{
    assert(entry->state != INBOX_DONE);
    entry->state = INBOX_DONE;
    inbox->live_size -= entry->size;
}

/* Room */

/* The copies overlap no entry: they go to the front of the file if they fit, and else behind. */
static bool compact(struct inbox *inbox)
{
    bool in_front = !inbox->live_size || FIRST_PLACE + inbox->live_size < inbox->start;
    size_t start = in_front ? FIRST_PLACE : inbox->end + UNIT_BYTES;
    if (grow(inbox, start + inbox->live_size + ROOM_BYTES) < 0)
        return false;
    size_t end = start;
    for (const struct inbox_entry *entry = NULL; (entry = inbox_next(inbox, entry));) {
        memcpy(inbox->file + end, entry, entry->size);
        end += entry->size;
    }
    set_bounds(inbox, start, end);
    inbox->last = 0;
    return end > start;
}

static size_t needed_size(const struct inbox *inbox, bool any_open)
{
    return roundup(inbox->end + (any_open ? ROOM_BYTES : SMALL_ROOM_BYTES), (size_t)STEP_BYTES);
}

void inbox_release_pages(struct inbox *inbox, bool any_open)
{
    size_t needed = needed_size(inbox, any_open);
    if (needed >= inbox->resident_size)
        return;
    madvise(inbox->file + needed, inbox->file_size - needed, MADV_REMOVE);
    inbox->resident_size = needed;
}

static void fit_pages(struct inbox *inbox, bool any_open)
{
    size_t needed = needed_size(inbox, any_open);
    if (needed > inbox->resident_size && grow(inbox, needed) == 0) {
        madvise(inbox->file + inbox->resident_size, needed - inbox->resident_size,
                MADV_POPULATE_WRITE);
        inbox->resident_size = needed;
    }
    inbox->small_count = inbox->resident_size > 2 * needed ? inbox->small_count + 1 : 0;
    if (inbox->small_count == SMALL_COUNT_MAX)
        inbox_release_pages(inbox, any_open);
}

bool inbox_make_room(struct inbox *inbox, bool any_open)
{
    /* inbox_receive() takes back the last entry for nothing. */
    const struct inbox_entry *last = inbox->last ? inbox_at(inbox, inbox->last) : NULL;
    size_t used = (last && last->state == INBOX_DONE ? inbox->last : inbox->end) - inbox->start;
    bool due =
        inbox->live_size ? used > 4 * inbox->live_size + SLACK_BYTES : inbox->end > FIRST_PLACE;
    bool moved = due && compact(inbox);
    fit_pages(inbox, any_open);
    return moved;
}

void inbox_unmap_pages(struct inbox *inbox)
{
    madvise(inbox->file, inbox->file_size, MADV_DONTNEED);
}

/* Writers */

struct inbox_writers *inbox_writers(const struct inbox *inbox)
{
    return &header_of(inbox)->writers;
}

/* Knuth's multiplicative hash. */
uint32_t inbox_writers_bit(uint64_t fh, uint64_t lock_owner)
{
    uint64_t hash = (fh ^ lock_owner) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)((hash >> 32) % (8 * sizeof(struct inbox_writers)));
}

static bool has_bit(const struct inbox_writers *writers, size_t bit)
{
    return writers->bits[bit / 8] >> bit % 8 & 1;
}

void inbox_writers_set(struct inbox_writers *writers, uint32_t bit, bool value)
{
    if (has_bit(writers, bit) != value)
        writers->bits[bit / 8] ^= (uint8_t)(1U << bit % 8);
}

bool inbox_writers_may_have(const struct inbox_writers *writers, uint64_t fh, uint64_t lock_owner)
{
    return has_bit(writers, inbox_writers_bit(fh, lock_owner)) ||
           has_bit(writers, inbox_writers_bit(fh, INBOX_ANY_WRITER));
}

/* The kernel's side */

static int reply(int device, uint64_t unique, int error)
{
    struct fuse_out_header header = {.len = sizeof header, .error = error, .unique = unique};
    return write(device, &header, sizeof header) < 0 ? -errno : 0;
}

/* The odd number after a request's is that of its INTERRUPT, and EAGAIN asks for that again. */
enum inbox_probe inbox_probe(int device, const struct inbox_entry *entry)
{
    int rc = reply(device, entry->request.unique | 1, -EAGAIN);
    return rc == 0 ? INBOX_INTERRUPTED : rc == -ENOENT ? INBOX_OVER : INBOX_AWAITED;
}

void inbox_reply(int device, const struct inbox_entry *entry, int error)
{
    reply(device, entry->request.unique, error);
}
