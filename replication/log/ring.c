/* A write is known by its first page. These hold, and the last page is kept free for an empty
 * write, which is how a full ring records that its tail has moved:
 *
 *     tail <= every pin <= head
 *     head + the pages of what has gathered < tail + the count of pages
 */
#include "replication/log/ring.h"

#include <uthash.h>
#include <utlist.h>

#include "replication/log/ring_pins.h"

enum {
    /* So much is written though nobody waits for it, to bound the memory. */
    GATHERED_BYTES_MAX = 256 * KIB,

    /* A buffer up to this size is kept for the next write. */
    KEPT_BYTES_MAX = 64 * KIB,
};

/* The lists that a share may be in. */
enum list {
    UNASKED, /* It has a pin, and has not been asked to flush its files since it last did. */
    OWING, /* Its end waits for room. */
    ORPHANS, /* Its log has closed since a flush last succeeded. */
    LIST_COUNT,
};

/* How far a log's records reach: those that were added, those being written, and the durable. */
struct reach {
    uint64_t offset;
    uint32_t end_count;
};

struct ring_share {
    struct ring *ring;
    struct ring_key key;
    struct ring_observer observer; /* Zeroed while it is detached. */
    struct reach added, writing, synced;

    uint64_t last_write; /* The write that has, or will have, its latest record; or 0. */
    uint64_t pin; /* The one with its oldest record that is needed. */
    uint64_t next_pin; /* The same, once the flush of its files has succeeded. */

    struct ring_end end; /* The latest. */

    struct ring_share *prev[LIST_COUNT], *next[LIST_COUNT];
    UT_hash_handle hh;
};

struct ring {
    struct ring_file file;
    struct workers *workers;
    struct ring_share *shares;
    struct ring_share *lists[LIST_COUNT];
    bool freed;

    uint64_t tail; /* As the last write that succeeded has recorded it. */
    struct ring_pins pins;
    uint64_t records_end; /* The page after the last write that had records. */

    /* The next write. Its shares are kept as pointers. */
    uint64_t head;
    struct buffer gathered;
    struct buffer gathered_shares;
    bool wanted;

    /* The write under way, or the one that has failed. The job has the first four. */
    struct job job;
    struct ring_write write;
    struct buffer records;
    int result;
    struct buffer writing_shares;
    bool writing;
    bool failing;
};

static struct ring_share *share_at(const struct buffer *list, size_t index)
{
    return index < list->size / sizeof(void *) ? ((struct ring_share **)list->data)[index] : NULL;
}

static struct ring_share *find_share(const struct ring *ring, struct ring_key key)
{
    struct ring_share *share;
    HASH_FIND(hh, ring->shares, &key, sizeof key, share);
    return share;
}

static bool is_listed(const struct ring_share *share, enum list list)
{
    return share->prev[list] != NULL;
}

static void set_listed(struct ring_share *share, enum list list, bool listed)
{
    struct ring_share **first = &share->ring->lists[list];
    if (listed == is_listed(share, list))
        return;
    if (listed) {
        DL_APPEND2(*first, share, prev[list], next[list]);
        return;
    }
    assert(share != *first || share->next[list] || share->prev[list] == share);
    DL_DELETE2(*first, share, prev[list], next[list]);
    share->prev[list] = NULL;
}

static void set_pin(struct ring_share *share, uint64_t pin)
{
    ring_pins_move(&share->ring->pins, share->pin, pin);
    share->pin = pin;
    set_listed(share, UNASKED, pin != UNPINNED);
}

static void unpin(struct ring_share *share)
{
    share->next_pin = UNPINNED;
    set_pin(share, UNPINNED);
}

/* Adding records */

static uint64_t gathered_end(const struct ring *ring)
{
    return ring->head + ring_file_pages(ring->gathered.size);
}

static bool add_record(struct ring_share *share, struct ring_record *record)
{
    struct ring *ring = share->ring;
    size_t old_size = ring->gathered.size;
    struct codec codec = codec_encoder(&ring->gathered);
    record->key = share->key;
    record->end_count = share->added.end_count;
    ring_record_code(&codec, record);
    if (gathered_end(ring) >= ring->tail + ring->file.page_count) {
        ring->gathered.size = old_size;
        return false;
    }

    if (share->last_write != ring->head)
        buffer_append(&ring->gathered_shares, (void *)&share, sizeof(void *));
    share->last_write = ring->head;
    if (share->pin == UNPINNED)
        set_pin(share, ring->head);
    share->next_pin = MIN(share->next_pin, ring->head);
    return true;
}

bool ring_add_batch(struct ring_share *share, const struct ring_batch *batch)
{
    assert(!ring_awaits_end(share));
    struct ring_record record = {.kind = RING_BATCH, .batch = *batch};
    if (share->ring->failing || !add_record(share, &record))
        return false;
    share->added.offset = batch_end(&batch->entry.batch);
    return true;
}

static bool try_end(struct ring_share *share)
{
    struct ring_record record = {.kind = RING_END, .end = share->end};
    if (!add_record(share, &record))
        return false;
    share->added = (struct reach){share->end.leo, share->added.end_count + 1};
    share->ring->wanted = true;
    return true;
}

bool ring_add_end(struct ring_share *share, struct ring_end end)
{
    share->end = end;
    share->added.offset = MIN(share->added.offset, end.leo);
    share->writing.offset = MIN(share->writing.offset, end.leo);
    share->synced.offset = MIN(share->synced.offset, end.leo);

    bool needed = ring_holds(share) || is_listed(share, OWING);
    bool added = (needed || !share->ring->failing) && try_end(share);
    set_listed(share, OWING, needed && !added);
    share->ring->wanted |= needed && share->ring->failing;
    return needed || added;
}

bool ring_holds(const struct ring_share *share)
{
    return share->last_write >= share->ring->tail;
}

void ring_sync(struct ring_share *share)
{
    struct ring *ring = share->ring;
    ring->wanted |= share->last_write == ring->head || ring->failing;
}

uint64_t ring_synced_offset(const struct ring_share *share)
{
    return share->synced.offset;
}

bool ring_awaits_end(const struct ring_share *share)
{
    return is_listed(share, OWING) || share->synced.end_count != share->added.end_count;
}

/* Writing */

static void destroy(struct ring *ring)
{
    struct ring_share *share = ring->shares;
    HASH_CLEAR(hh, ring->shares);
    while (share) {
        struct ring_share *next = share->hh.next;
        free(share);
        share = next;
    }
    ring_pins_free(&ring->pins);
    ring_file_close(&ring->file);
    buffer_free(&ring->gathered);
    buffer_free(&ring->gathered_shares);
    buffer_free(&ring->records);
    buffer_free(&ring->writing_shares);
    free(ring);
}

static void free_if_unused(struct ring_share *share)
{
    struct ring *ring = share->ring;
    if (share->observer.context || ring_holds(share) || is_listed(share, OWING))
        return;
    assert(share->pin == UNPINNED && ring->shares);
    set_listed(share, ORPHANS, false);
    HASH_DEL(ring->shares, share);
    free(share);
}

static void free_orphans(struct ring *ring)
{
    struct ring_share *share, *next;
    DL_FOREACH_SAFE2(ring->lists[ORPHANS], share, next, next[ORPHANS])
        free_if_unused(share);
}

static void tell_written(const struct ring_share *share, int rc)
{
    if (share->observer.on_written)
        share->observer.on_written(share->observer.context, rc);
}

static void run_write(struct job *job)
{
    struct ring *ring = CONTAINER_OF(job, struct ring, job);
    ring->result = ring_file_write(&ring->file, &ring->write);
}

static void end_write(struct job *job)
{
    struct ring *ring = CONTAINER_OF(job, struct ring, job);
    struct ring_share *share;
    ring->writing = false;
    ring->failing = ring->result < 0;
    if (ring->freed) {
        destroy(ring);
        return;
    }
    if (ring->failing) {
        ring->wanted = false;
        for (share = ring->shares; share; share = share->hh.next) {
            bool waits = share->pin != UNPINNED && share->last_write >= ring->write.first;
            if (waits || ring_awaits_end(share))
                tell_written(share, ring->result);
        }
        return;
    }

    bool moved = ring->write.tail > ring->tail;
    ring->tail = ring->write.tail;
    for (size_t i = 0; (share = share_at(&ring->writing_shares, i)); i++) {
        share->synced = share->writing;
        tell_written(share, 0);
    }
    if (moved)
        free_orphans(ring);
    ring->writing_shares.size = ring->records.size = 0;
    if (ring->records.capacity > KEPT_BYTES_MAX)
        buffer_free(&ring->records);
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;
    *a = *b;
    *b = kept;
}

static void plan_write(struct ring *ring)
{
    swap(&ring->gathered, &ring->records);
    swap(&ring->gathered_shares, &ring->writing_shares);
    struct ring_share *share;
    for (size_t i = 0; (share = share_at(&ring->writing_shares, i)); i++)
        share->writing = share->added;

    ring->write = (struct ring_write){ring->head, MIN(ring->pins.oldest, ring->head),
                                      buffer_slice(&ring->records)};
    ring->head += ring_file_pages(ring->records.size);
    if (ring->records.size)
        ring->records_end = ring->head;
    ring->wanted = false;
}

/* Making room */

static void ask_for_room(struct ring *ring)
{
    uint64_t end = gathered_end(ring);
    if (end - MIN(ring->pins.oldest, end) < ring->file.page_count / 2)
        return;
    while (ring->lists[UNASKED]) {
        struct ring_share *share = ring->lists[UNASKED];
        set_listed(share, UNASKED, false);
        if (share->observer.on_crowded)
            share->observer.on_crowded(share->observer.context);
    }
}

/* An orphan's files may never be flushed, but then it is suspect or no replica any more. It keeps
 * its records for as long as that only slows the others. It must not stop them. */
static void retry_ends(struct ring *ring)
{
    while (ring->lists[OWING] && try_end(ring->lists[OWING]))
        set_listed(ring->lists[OWING], OWING, false);
    for (struct ring_share *share = ring->lists[ORPHANS]; share && ring->lists[OWING];
         share = share->next[ORPHANS]) {
        if (share->pin == ring->tail)
            unpin(share);
    }
}

/* Whether it is worth a write only to record the tail: if that makes room, or empties the ring. */
static bool tail_is_due(const struct ring *ring)
{
    if (ring->pins.oldest == UNPINNED && ring->records_end > ring->tail)
        return true;
    bool cramped =
        ring->lists[OWING] || gathered_end(ring) - ring->tail > ring->file.page_count / 2;
    return cramped && MIN(ring->pins.oldest, ring->head) > ring->tail &&
           (ring->gathered.size || ring->records_end > ring->tail || ring->lists[OWING]);
}

static bool write_is_due(const struct ring *ring)
{
    if (ring->failing)
        return ring->wanted;
    return ring->gathered.size >= (ring->wanted ? 1 : GATHERED_BYTES_MAX) || tail_is_due(ring);
}

void ring_step(struct ring *ring)
{
    retry_ends(ring);
    ask_for_room(ring);
    if (ring->writing || !write_is_due(ring))
        return;
    if (!ring->failing)
        plan_write(ring);
    ring->writing = true;
    ring->workers->submit(ring->workers, &ring->job);
}

void ring_begin_release(struct ring_share *share)
{
    share->next_pin = UNPINNED;
}

void ring_end_release(struct ring_share *share)
{
    set_pin(share, share->next_pin);
    set_listed(share, ORPHANS, false);
    share->ring->wanted |= share->ring->failing; /* The disk works, so the ring may again. */
}

/* Beginning and end */

struct ring *ring_new(const struct ring_file *file, struct workers *workers, uint64_t tail)
{
    struct ring *ring = memory_zeroed(sizeof *ring);
    ring->file = *file;
    ring->workers = workers;
    ring->job = (struct job){.run = run_write, .done = end_write, .urgent = true};
    ring->tail = tail;
    ring->head = tail + 1;
    ring_pins_init(&ring->pins, file->page_count);
    return ring;
}

void ring_free(struct ring *ring)
{
    if (ring && ring->writing)
        ring->freed = true;
    else if (ring)
        destroy(ring);
}

const struct ring_file *ring_file(const struct ring *ring)
{
    return &ring->file;
}

struct ring_share *ring_attach(struct ring *ring, struct ring_key key,
                               struct ring_observer observer)
{
    struct ring_share *share = find_share(ring, key);
    if (!share) {
        share = memory_zeroed(sizeof *share);
        *share = (struct ring_share){ring, key, .pin = UNPINNED, .next_pin = UNPINNED};
        HASH_ADD(hh, ring->shares, key, sizeof key, share);
    }
    assert(observer.context && !share->observer.context);
    share->observer = observer;
    share->added.offset = share->writing.offset = share->synced.offset = 0;
    return share;
}

void ring_detach(struct ring_share *share)
{
    share->observer = (struct ring_observer){0};
    set_listed(share, ORPHANS, true);
    free_if_unused(share);
}

bool ring_pinned(const struct ring *ring, struct ring_key key)
{
    const struct ring_share *share = find_share(ring, key);
    return share && share->pin != UNPINNED;
}

void ring_forget(struct ring *ring, struct ring_key key)
{
    struct ring_share *share = find_share(ring, key);
    if (share) {
        set_listed(share, OWING, false);
        unpin(share);
    }
}
