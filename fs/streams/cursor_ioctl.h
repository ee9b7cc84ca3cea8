/* How `isrfs consume` makes and holds a cursor.
 *
 * It makes one by ioctl() on a descriptor of the file, opened O_RDONLY, so the kernel has checked
 * that the caller may read that. It holds one on a descriptor of .state/cursors, which is there
 * whichever file has the name, and keeps none on the disk. The hold ends with the descriptor.
 * poll() gives POLLPRI while the cursor must be taken again.
 *
 * A refusal is not the ioctl's own failure: it comes back in `problem`. */
#pragma once

#include <linux/ioctl.h>

#include "replication/base/cluster.h"
#include "replication/base/problem.h"

struct cursor_exchange {
    /* A move's argument, and a take's result. */
    uint64_t offset;
    int32_t epoch;

    /* The arguments of a take, and of making a cursor. */
    uint8_t block;
    char cursor[PARTITION_NAME_BYTES_MAX + 1];
    char file[FILE_NAME_BYTES_MAX + 1]; /* Making one replaces a rotated file's by the live name. */

    /* A take's results. metadata/cursor_table.h explains them. */
    uint64_t id;
    uint8_t shaken;
    uint8_t overflowed;

    struct problem problem; /* Its code is 0 on success. */
};

/* Two descriptors, on whichever mounts, lead to one queue if they give the same results. */
struct cursor_location {
    char cluster[CLUSTER_ID_BYTES + 1];
    uint32_t partition;
    char cursor[PARTITION_NAME_BYTES_MAX + 1]; /* An argument. It need not exist. */

    /* The name that the cursor follows, if it would deliver what is appended to the descriptor's
     * file. Otherwise the name of the file that takes those appends. .state/cursors leaves it as
     * the caller set it. */
    char file[FILE_NAME_BYTES_MAX + 1];
};

#define CURSOR_LOCATE _IOWR('I', 0xc4, struct cursor_location)

/* It does nothing to a cursor that exists. */
#define CURSOR_MAKE _IOWR('I', 0xc3, struct cursor_exchange)

/* client/cursors/consumer.h says what these do. */
#define CURSOR_TAKE _IOWR('I', 0xc0, struct cursor_exchange)
#define CURSOR_MOVE _IOWR('I', 0xc1, struct cursor_exchange)
#define CURSOR_RELEASE _IOWR('I', 0xc2, struct cursor_exchange)
