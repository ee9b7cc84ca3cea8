/* Counts the pins on each page of the write-ahead ring, so that ring.c knows the oldest without
 * looking at every log. No I/O. */
#pragma once

#include "replication/base/base.h"

#define UNPINNED UINT64_MAX

struct ring_pins {
    uint64_t oldest; /* The lowest page that has a pin, or UNPINNED. */

    /* Private. */
    uint32_t *counts;
    uint32_t page_count;
    size_t total;
};

/* All pins must lie within `page_count` pages of each other. */
void ring_pins_init(struct ring_pins *pins, uint32_t page_count);
void ring_pins_free(struct ring_pins *pins);

/* Moves one pin. Either page may be UNPINNED. */
void ring_pins_move(struct ring_pins *pins, uint64_t from, uint64_t to);
