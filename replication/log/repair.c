#include "replication/log/repair.h"

#include <endian.h>
#include <string.h>

#include "replication/base/checksum.h"
#include "replication/log/data.h"
#include "replication/log/flush_scheduler.h"
#include "replication/log/state.h"

enum copy_check {
    COPY_REFUSED,
    COPY_FITS, /* Write the bytes. */
    COPY_FIXES_SUM, /* The stored checksum is wrong: write that too. */
};

static struct extent sum_extent(const struct log_summary_file *file, uint64_t position)
{
    return (struct extent){disk_file_of(DISK_FILE_SUMS, file->id),
                           position / BLOCK_BYTES * SUM_BYTES, SUM_BYTES};
}

/* Checks the copy of one block. It may be short, if HW has moved since the damage was found. */
static enum copy_check check_block(struct log *log, const struct log_summary_file *file,
                                   uint64_t position, struct slice copy, bool trusted)
{
    const struct file_end *committed = &file->end[VIEW_HW];
    size_t size = MIN(committed->size - position, BLOCK_BYTES);
    uint8_t block[BLOCK_BYTES] = {0};
    struct extent extent = {disk_file_of(DISK_FILE_DATA, file->id), position, size};
    bool same = log_dir_read(&log->dir, extent, block, NULL) >= (ssize_t)copy.size &&
                memcmp(block, copy.data, copy.size) == 0;

    uint32_t expected = htole32(committed->partial_sum);
    bool known = size < BLOCK_BYTES ||
                 log_dir_read(&log->dir, sum_extent(file, position), &expected, NULL) == SUM_BYTES;
    memcpy(block, copy.data, copy.size);
    if (known && checksum(0, block, size) == le32toh(expected))
        return COPY_FITS;
    if (!same && !trusted)
        return COPY_REFUSED;
    if (copy.size < size)
        return COPY_FITS; /* The next read finds out about the rest. */

    /* A partial block's checksum came from a sound entry, so it is the copy that is wrong. */
    return size == BLOCK_BYTES ? COPY_FIXES_SUM : COPY_REFUSED;
}

int repair_finish(struct log *log, int rc)
{
    log_drop_read_ahead(log);
    if (rc < 0)
        return rc == -ENOSPC ? rc : log_fail(log, rc, "repair the log");
    flush_scheduler_flush_files(log);
    return 0;
}

static int write_copy(struct log *log, struct log_summary_file *file, uint64_t position,
                      struct slice bytes, const enum copy_check *checks)
{
    struct extent extent = {disk_file_of(DISK_FILE_DATA, file->id), position, bytes.size};
    int rc = log_dir_write(&log->dir, extent, bytes.data);
    if (rc == 0)
        log_summary_set_dirty(&log->summary, file, true);

    bool overruled = false;
    for (size_t at = 0; rc == 0 && at < bytes.size; at += BLOCK_BYTES) {
        if (checks[at / BLOCK_BYTES] != COPY_FIXES_SUM)
            continue;
        uint32_t sum = htole32(checksum(0, bytes.data + at, BLOCK_BYTES));
        rc = log_dir_write(&log->dir, sum_extent(file, position + at), &sum);
        overruled |= rc == 0;
    }
    file->sums_dirty |= overruled;
    log->unsynced.repaired_sums |= overruled;
    return rc;
}

int log_repair_block(struct log *log, const struct damage *damage, struct slice bytes, bool trusted)
{
    if (log->state.failure)
        return log->state.failure;
    struct log_summary_file *file = log_readable_file(log, damage->file);
    uint64_t position = damage->position;
    if (damage->kind != DAMAGE_BLOCK || !file || bytes.size != damage->length || bytes.size == 0 ||
        bytes.size > READ_BYTES_MAX || position != block_start(position) ||
        position > file->end[VIEW_HW].size || bytes.size > file->end[VIEW_HW].size - position)
        return -EBADMSG;

    enum copy_check checks[READ_BYTES_MAX / BLOCK_BYTES] = {COPY_REFUSED};
    for (size_t at = 0; at < bytes.size; at += BLOCK_BYTES) {
        struct slice copy = {bytes.data + at, MIN(bytes.size - at, BLOCK_BYTES)};
        checks[at / BLOCK_BYTES] = check_block(log, file, position + at, copy, trusted);
        if (checks[at / BLOCK_BYTES] == COPY_REFUSED)
            return -EBADMSG;
    }
    return repair_finish(log, write_copy(log, file, position, bytes, checks));
}
