#include "replication/log/data.h"

#include <endian.h>

#include "replication/base/checksum.h"

enum {
    READ_BLOCKS_MAX = READ_BYTES_MAX / BLOCK_BYTES + 1,
    WINDOW_BYTES_MAX = 64 * KIB,

    /* Reading ahead in proportion keeps the waste small when many files take turns at a window. */
    WINDOW_BATCHES = 128,
};

void data_sum(const struct batch *batch, const uint8_t *payload, uint32_t partial_sum,
              struct block_sums *sums)
{
    size_t count = 0;
    size_t rest = batch->length;
    for (size_t room = BLOCK_BYTES - batch->position % BLOCK_BYTES; rest >= room;
         room = BLOCK_BYTES) {
        sums->stored[count++] = htole32(checksum(partial_sum, payload, room));
        partial_sum = 0;
        payload += room;
        rest -= room;
    }
    sums->partial_sum = checksum(partial_sum, payload, rest);
    sums->extent = (struct extent){disk_file_of(DISK_FILE_SUMS, batch->file),
                                   batch->position / BLOCK_BYTES * SUM_BYTES, count * SUM_BYTES};
}

int data_store_sums(struct log_dir *dir, struct log_summary_file *file, struct entry *entry,
                    const uint8_t *payload)
{
    struct block_sums sums;
    data_sum(&entry->batch, payload, file->end[VIEW_LEO].partial_sum, &sums);
    entry->partial_sum = sums.partial_sum;
    if (sums.extent.size == 0)
        return 0;

    int rc = log_dir_write(dir, sums.extent, sums.stored);
    file->sums_dirty |= rc == 0;
    return rc;
}

/* Replaces what `bytes` held with as much of `extent` as there is. */
static int fill(struct log_dir *dir, struct extent extent, struct buffer *bytes,
                struct extent *cold)
{
    bytes->size = 0;
    ssize_t count = log_dir_read(dir, extent, buffer_extend(bytes, extent.size), cold);
    bytes->size = (size_t)MAX(count, 0);
    return (int)MIN(count, 0);
}

static bool holds(const struct data_window *window, const struct log_dir *dir,
                  const struct batch *batch)
{
    return window->owner == dir && window->file == batch->file &&
           window->position <= batch->position &&
           batch->position + batch->length <= window->position + window->bytes.size;
}

static int read_ahead(struct log_dir *dir, struct data_window *window, const struct batch *batch,
                      uint64_t limit, struct extent *cold)
{
    size_t size = MIN((size_t)batch->length * WINDOW_BATCHES, WINDOW_BYTES_MAX);
    struct extent extent = {disk_file_of(DISK_FILE_DATA, batch->file), batch->position, size};
    extent.size = MIN(size, limit - batch->position);

    window->owner = dir;
    window->file = batch->file;
    window->position = batch->position;
    return fill(dir, extent, &window->bytes, cold);
}

int data_read_batch(struct log_dir *dir, struct data_windows *windows, const struct batch *batch,
                    uint64_t limit, const uint8_t **payload, struct extent *cold)
{
    if (batch->position + batch->length > limit)
        return -EBADMSG;

    struct data_window *window = &windows->window[batch->file % DATA_WINDOWS];
    if (batch->length <= WINDOW_BYTES_MAX / 2 && !holds(window, dir, batch) &&
        read_ahead(dir, window, batch, limit, cold) == -EAGAIN)
        return -EAGAIN;
    if (holds(window, dir, batch)) {
        *payload = window->bytes.data + (batch->position - window->position);
        if (checksum(0, *payload, batch->length) == batch->checksum)
            return 0;
    }

    /* The window may be out of date, so a batch is damaged only if a fresh read says so. */
    struct extent extent = {disk_file_of(DISK_FILE_DATA, batch->file), batch->position,
                            batch->length};
    int rc = fill(dir, extent, &windows->large, cold);
    if (rc < 0)
        return rc;
    *payload = windows->large.data;
    bool whole = windows->large.size == batch->length;
    return whole && checksum(0, *payload, batch->length) == batch->checksum ? 0 : -EBADMSG;
}

/* Reads the checksum of each block in `span`. Returns how many it could, or -EAGAIN. */
static ssize_t read_sums(struct log_dir *dir, const struct log_summary_file *file, struct span span,
                         uint32_t *stored, struct extent *cold)
{
    size_t full = (span.end - span.start) / BLOCK_BYTES;
    struct extent extent = {disk_file_of(DISK_FILE_SUMS, file->id),
                            span.start / BLOCK_BYTES * SUM_BYTES, full * SUM_BYTES};
    ssize_t size = full ? log_dir_read(dir, extent, stored, cold) : 0;
    return size == -EAGAIN ? size : MAX(size, 0) / SUM_BYTES;
}

int data_read_blocks(struct log_dir *dir, const struct log_summary_file *file, struct span span,
                     struct buffer *blocks, struct span *bad, struct extent *cold)
{
    const struct file_end *committed = &file->end[VIEW_HW];
    assert(span.start < span.end && span.end <= committed->size);
    assert(span.end - span.start <= READ_BYTES_MAX);
    span.start = block_start(span.start);
    span.end = MIN(block_start(span.end + BLOCK_BYTES - 1), committed->size);

    struct extent extent = {disk_file_of(DISK_FILE_DATA, file->id), span.start,
                            span.end - span.start};
    if (fill(dir, extent, blocks, cold) == -EAGAIN)
        return -EAGAIN;
    uint32_t stored[READ_BLOCKS_MAX];
    ssize_t sum_count = read_sums(dir, file, span, stored, cold);
    if (sum_count < 0)
        return -EAGAIN;

    *bad = (struct span){UINT64_MAX, 0};
    for (size_t at = 0, i = 0; at < extent.size; at += BLOCK_BYTES, i++) {
        size_t size = MIN(extent.size - at, BLOCK_BYTES);
        bool partial = size < BLOCK_BYTES;
        bool present = at + size <= blocks->size && (partial || i < (size_t)sum_count);
        if (!present || checksum(0, blocks->data + at, size) !=
                            (partial ? committed->partial_sum : le32toh(stored[i])))
            *bad = (struct span){MIN(bad->start, span.start + at), span.start + at + size};
    }
    return bad->end ? -EBADMSG : 0;
}

void data_drop_read_ahead(struct data_windows *windows, const struct log_dir *dir)
{
    for (size_t i = 0; i < DATA_WINDOWS; i++) {
        if (windows->window[i].owner == dir)
            windows->window[i].owner = NULL;
    }
}

void data_windows_free(struct data_windows *windows)
{
    for (size_t i = 0; i < DATA_WINDOWS; i++)
        buffer_free(&windows->window[i].bytes);
    buffer_free(&windows->large);
}
