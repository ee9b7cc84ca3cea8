/* What a node needs of its process and of the machine: clocks, limits, the boot id. For host.c. */
#pragma once

#include "replication/base/clock.h"
#include "replication/base/problem.h"

struct clock *process_clock(void);

/* Ignores the signals that stand for a failed write, and tunes the allocator. */
void process_prepare(void);

/* Gives freed memory back to the kernel, which the tuned allocator is slow to do. */
void process_trim(void);

/* Raises the limit on open files as far as it may, and says how many are left beside `reserved`. */
int process_spare_descriptors(uint32_t reserved, uint32_t *spare, struct problem *problem);

int process_read_boot_id(const char *path, char id[static BOOT_ID_BYTES_MAX + 1],
                         struct problem *problem);

uint64_t process_random(void);
