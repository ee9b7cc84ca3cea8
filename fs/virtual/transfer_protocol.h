/* How `isrfs mirror`, `backup` and `restore` reach a node: through the unlisted .cluster/transfer.
 *
 * An exchange is one ioctl(). Its input, if it has any, is first written to the file from position
 * 0, and its answer is then read from there. So a descriptor opened O_RDONLY can export, even from
 * a read-only mount. To import it must be writable, which only root and the mounting user can have.
 *
 * A restart of the node loses the input and the answer. The exchange then fails with -EAGAIN, or
 * the answer is short, and it is simply made again. A refusal is not the ioctl's own failure: it
 * comes back in `problem`. */
#pragma once

#include <linux/ioctl.h>

#include "replication/base/problem.h"
#include "replication/wire/message.h"

#define TRANSFER_NAME "transfer"

enum { TRANSFER_INPUT_BYTES_MAX = BATCH_BYTES_MAX + KIB };

enum transfer_operation {
    /* These two are refused to a caller who may not read all that the answer tells of. */
    TRANSFER_DESCRIBE, /* The answer is a manifest. */
    TRANSFER_FETCH, /* The answer is a fetch_result, from `point` on. */

    /* The input is a fetch_result from `point.end` on, or nothing. It waits for `awaited`, and sets
     * `point` to the log's end, with the source's epoch. See partition/leader_import.h. */
    TRANSFER_APPEND,

    /* The input is an import_step, for a command with `name` and `file`. It sets `file` to the one
     * that was made, if any. */
    TRANSFER_SUBMIT,
};

struct transfer_exchange {
    uint32_t operation;
    uint32_t partition; /* Or 0 for the one that has `name`. */
    char name[PARTITION_NAME_BYTES_MAX + 1];
    uint64_t file;
    struct log_point point;
    uint64_t awaited;
    uint8_t durable;
    uint64_t size; /* Of the input, and then of the answer. */

    uint64_t expired_offset; /* A result: the partition's, once the answer was made. */
    struct problem problem; /* Its code is 0 on success. */
};

#define TRANSFER_EXCHANGE _IOWR('I', 0xc8, struct transfer_exchange)
