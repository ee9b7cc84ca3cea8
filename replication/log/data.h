/* Data files, which hold exactly a file's bytes, and the checksums of their blocks.
 *
 * A full block's checksum is in the file's DISK_FILE_SUMS. That of the last, partial block changes
 * with every append, and so travels in the journal entry. */
#pragma once

#include "replication/log/dir.h"
#include "replication/log/summary.h"

enum {
    BLOCK_BYTES = 4 * KIB,
    SUM_BYTES = 4,
    BATCH_BLOCKS_MAX = BATCH_BYTES_MAX / BLOCK_BYTES + 1, /* That one batch can fill. */
    DATA_WINDOWS = 8,
};

/* The checksums of the blocks that one batch fills, as they are stored. */
struct block_sums {
    struct extent extent; /* Where they belong. Its size is 0 if the batch fills no block. */
    uint32_t partial_sum; /* Of what it leaves over. */
    uint32_t stored[BATCH_BLOCKS_MAX];
};

/* Payloads that were read ahead. All logs of a store share them. */
struct data_windows {
    struct data_window {
        const struct log_dir *owner;
        uint64_t file;
        uint64_t position;
        struct buffer bytes;
    } window[DATA_WINDOWS];
    struct buffer large; /* For a batch too long to be worth reading past. */
};

/* The bytes of a file from `start` to `end`. */
struct span {
    uint64_t start;
    uint64_t end;
};

static inline uint64_t block_start(uint64_t position)
{
    return position - position % BLOCK_BYTES;
}

/* `partial_sum` is that of the file before the batch. No I/O. */
void data_sum(const struct batch *batch, const uint8_t *payload, uint32_t partial_sum,
              struct block_sums *sums);

/* Stores the checksums of the blocks that the file's next batch fills, and completes its entry. */
int data_store_sums(struct log_dir *dir, struct log_summary_file *file, struct entry *entry,
                    const uint8_t *payload);

/* Reads a batch's payload, and perhaps what follows it up to `limit`. Returns -EBADMSG if it is
 * missing or wrong. It is valid until the next call. `cold` is as for log_dir_read(). */
int data_read_batch(struct log_dir *dir, struct data_windows *windows, const struct batch *batch,
                    uint64_t limit, const uint8_t **payload, struct extent *cold);

/* Reads and verifies the whole blocks that cover `span`, which lies below HW and is READ_BYTES_MAX
 * long at most, in place of what `blocks` held. Returns 0, -EAGAIN, or -EBADMSG with `bad` running
 * from the first bad block to the last. */
int data_read_blocks(struct log_dir *dir, const struct log_summary_file *file, struct span span,
                     struct buffer *blocks, struct span *bad, struct extent *cold);

/* Drops what was read ahead for one log. */
void data_drop_read_ahead(struct data_windows *windows, const struct log_dir *dir);
void data_windows_free(struct data_windows *windows);
