/* How `isrfs consume` holds a cursor: by ioctl() on a descriptor of the file, opened O_RDONLY. So
 * the kernel has checked that the caller may read the file, and the hold ends with the descriptor.
 * From then on the descriptor serves one cursor and is not to be read, as it keeps no expired file
 * on the disk. poll() gives POLLPRI while the cursor must be taken again.
 *
 * A refusal is not the ioctl's own failure: it comes back in `problem`. */
#pragma once

#include <linux/ioctl.h>

#include "replication/base/problem.h"

struct cursor_exchange {
    /* A move's argument, and a take's result. */
    uint64_t offset;
    int32_t epoch;

    /* A take's arguments. */
    uint8_t block;
    char cursor[PARTITION_NAME_BYTES_MAX + 1];

    /* A take's results. */
    uint8_t shaken; /* Since the cursor last moved, an election may have taken records. */
    char file[FILE_NAME_BYTES_MAX + 1]; /* The name that the file has now. */

    struct problem problem; /* Its code is 0 on success. */
};

/* node/claims/consumer.h says what these do. */
#define CURSOR_TAKE _IOWR('I', 0xc0, struct cursor_exchange)
#define CURSOR_MOVE _IOWR('I', 0xc1, struct cursor_exchange)
#define CURSOR_RELEASE _IOWR('I', 0xc2, struct cursor_exchange)
