#include "replication/log/ring_file.h"

#include <string.h>

#include "replication/log/entry.h"
#include "replication/log/envelope.h"

enum {
    PAGE_HEAD_BYTES = 30,
    PAGE_ROOM_BYTES = RING_PAGE_BYTES - LOG_ENVELOPE_BYTES - PAGE_HEAD_BYTES,
    CHUNK_PAGES = 16, /* Read or written by one call. */
    CHUNK_BYTES = CHUNK_PAGES * RING_PAGE_BYTES,
};

struct page {
    uint64_t number;
    uint64_t tail;
    uint64_t storage_id;
    uint16_t index; /* Within its write, */
    uint16_t count; /* which has so many pages. */
    uint16_t size;
    const uint8_t *records;
};

static void code_head(struct codec *codec, struct page *page)
{
    codec_u64(codec, &page->number);
    codec_u64(codec, &page->tail);
    codec_u64(codec, &page->storage_id);
    codec_u16(codec, &page->index);
    codec_u16(codec, &page->count);
    codec_u16(codec, &page->size);
}

/* The envelope's id is the count of pages, so a file that has been cut short has no sound one. */
static void encode_page(const struct ring_file *file, struct page page, uint8_t *bytes)
{
    struct buffer head = {bytes, LOG_ENVELOPE_HEAD_BYTES, RING_PAGE_BYTES};
    struct codec codec = codec_encoder(&head);
    page.storage_id = file->storage_id;
    code_head(&codec, &page);
    buffer_append(&head, page.records, page.size);
    memset(bytes + head.size, 0, RING_PAGE_BYTES - head.size);
    log_envelope_finish(bytes, RING_PAGE_BYTES, file->page_count);
}

static int decode_page(const struct ring_file *file, const uint8_t *bytes, uint32_t slot,
                       struct page *page)
{
    struct slice body;
    int rc = log_envelope_open((struct slice){bytes, RING_PAGE_BYTES}, file->page_count, &body);
    if (rc < 0)
        return rc == -EPROTONOSUPPORT ? rc : -EBADMSG;

    struct codec codec = codec_decoder(body);
    code_head(&codec, page);
    page->records = codec.input.data;
    bool sound = page->number < LOG_NUMBER_MAX && page->number % file->page_count == slot &&
                 page->tail > 0 && page->tail <= page->number &&
                 page->index <= page->number - page->tail &&
                 page->number - page->tail < file->page_count && page->index < page->count &&
                 page->size <= PAGE_ROOM_BYTES;
    return sound ? 0 : -EBADMSG;
}

uint32_t ring_file_pages(size_t record_bytes)
{
    return (uint32_t)MAX((record_bytes + PAGE_ROOM_BYTES - 1) / PAGE_ROOM_BYTES, 1);
}

int ring_file_open(struct ring_file *file, struct disk *disk, const char *path, enum disk_mode mode)
{
    *file = (struct ring_file){.disk = disk, .fd = disk->open(disk, path, mode)};
    int64_t size = file->fd < 0 ? file->fd : disk->size(disk, file->fd);
    if (size >= (int64_t)RING_PAGES_MIN * RING_PAGE_BYTES && size <= RING_BYTES_MAX)
        file->page_count = (uint32_t)(size / RING_PAGE_BYTES);
    return (int)MIN(size, 0);
}

/* Blocks that are written, and not merely allocated, can be synced again without a commit of the
 * file system's own journal. */
static int fill(const struct ring_file *file)
{
    struct disk *disk = file->disk;
    uint64_t size = (uint64_t)file->page_count * RING_PAGE_BYTES;
    void *zeros = memory_zeroed(CHUNK_BYTES);
    int rc = 0;
    for (uint64_t at = 0; rc == 0 && at < size; at += CHUNK_BYTES)
        rc = disk->write_bulk(disk, file->fd, zeros, MIN(size - at, CHUNK_BYTES), at);
    free(zeros);
    return rc < 0 ? rc : disk->sync(disk, file->fd);
}

int ring_file_create(struct ring_file *file, const char *path, uint32_t page_count)
{
    struct disk *disk = file->disk;
    ring_file_close(file);
    int rc = disk->remove(disk, path);
    if (rc < 0 && rc != -ENOENT)
        return rc;

    file->page_count = page_count;
    file->fd = disk->open(disk, path, DISK_CREATE_BULK);
    rc = file->fd < 0 ? file->fd : fill(file);
    if (rc < 0) {
        ring_file_close(file);
        disk->remove(disk, path); /* Best effort: the first error is the one to report. */
    }
    return rc;
}

void ring_file_close(struct ring_file *file)
{
    if (file->fd >= 0)
        file->disk->close(file->disk, file->fd);
    file->fd = -1;
}

static struct page page_of(const struct ring_write *write, uint32_t index)
{
    size_t at = (size_t)index * PAGE_ROOM_BYTES;
    return (struct page){
        .number = write->first + index,
        .tail = write->tail,
        .index = (uint16_t)index,
        .count = (uint16_t)ring_file_pages(write->records.size),
        .size = (uint16_t)MIN(write->records.size - at, PAGE_ROOM_BYTES),
        .records = at ? write->records.data + at : write->records.data,
    };
}

int ring_file_write(const struct ring_file *file, const struct ring_write *write)
{
    struct disk *disk = file->disk;
    uint32_t count = ring_file_pages(write->records.size);
    assert(write->tail <= write->first && write->first + count - write->tail <= file->page_count);
    uint8_t *chunk = memory_resize(NULL, (size_t)MIN(count, CHUNK_PAGES) * RING_PAGE_BYTES);
    int rc = 0;
    for (uint32_t index = 0; rc == 0 && index < count;) {
        uint64_t slot = (write->first + index) % file->page_count;
        size_t run = MIN(MIN(count - index, CHUNK_PAGES), file->page_count - slot);
        for (size_t i = 0; i < run; i++)
            encode_page(file, page_of(write, index++), chunk + i * RING_PAGE_BYTES);
        rc = disk->write(disk, file->fd, chunk, run * RING_PAGE_BYTES, slot * RING_PAGE_BYTES);
    }
    free(chunk);
    return rc < 0 ? rc : disk->sync(disk, file->fd);
}

struct reader {
    const struct ring_file *file;
    uint32_t first_slot, end_slot; /* Of the pages in `chunk`. */
    uint8_t chunk[CHUNK_BYTES];
};

static int read_page(struct reader *reader, uint32_t slot, struct page *page)
{
    const struct ring_file *file = reader->file;
    if (slot < reader->first_slot || slot >= reader->end_slot) {
        ssize_t size = file->disk->read(file->disk, file->fd, reader->chunk, CHUNK_BYTES,
                                        (uint64_t)slot * RING_PAGE_BYTES, true);
        if (size < RING_PAGE_BYTES)
            return size < 0 ? -EIO : -EBADMSG;
        reader->first_slot = slot;
        reader->end_slot = slot + (uint32_t)(size / RING_PAGE_BYTES);
    }
    size_t at = (size_t)(slot - reader->first_slot) * RING_PAGE_BYTES;
    return decode_page(file, reader->chunk + at, slot, page);
}

static int find_newest(struct reader *reader, struct page *newest)
{
    for (uint32_t slot = 0; slot < reader->file->page_count; slot++) {
        struct page page;
        int rc = read_page(reader, slot, &page);
        if (rc < 0 && rc != -EBADMSG)
            return rc;
        if (rc == 0 && page.number > newest->number)
            *newest = page;
    }
    return 0;
}

/* Appends the records of the write that begins at `first`, and returns its count of pages. */
static int read_write(struct reader *reader, uint64_t first, struct buffer *records)
{
    size_t old_size = records->size;
    uint32_t count = 1;
    for (uint32_t index = 0; index < count; index++) {
        struct page page;
        int rc = read_page(reader, (uint32_t)((first + index) % reader->file->page_count), &page);
        if (rc == 0 && (page.number != first + index || page.index != index))
            rc = -EBADMSG;
        if (rc < 0) {
            records->size = old_size;
            return rc;
        }
        count = page.count;
        buffer_append(records, page.records, page.size);
    }
    return (int)count;
}

int ring_file_scan(const struct ring_file *file, struct ring_scan *scan)
{
    *scan = (struct ring_scan){0};
    struct reader *reader = memory_zeroed(sizeof *reader);
    reader->file = file;
    struct page newest = {0};
    int rc = find_newest(reader, &newest);

    /* Each write but the last was synced before a later one began, so only the last can be torn. */
    uint64_t last = newest.number - newest.index;
    for (uint64_t first = newest.tail; rc == 0 && newest.number && first <= last;) {
        int count = read_write(reader, first, &scan->records);
        scan->damaged |= count == -EBADMSG && first < last;
        rc = count == -EBADMSG ? 0 : MIN(count, 0);
        first += (uint64_t)MAX(count, 1);
    }
    scan->next = newest.number ? newest.number + 1 : 0;
    scan->storage_id = newest.storage_id;
    free(reader);
    return rc;
}
