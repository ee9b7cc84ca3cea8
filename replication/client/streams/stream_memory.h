/* Bounds what the readers of a mount hold between reads: fetched records, and their last output.
 * reader.c reports here after each of its calls.
 *
 * Records can be fetched again, so no reader is refused. When there is no room, the user who holds
 * most gives up what has gone unused for longest. Readers that share a fetch each count all of it,
 * since each alone can keep it alive. */
#pragma once

#include <uthash.h>

#include "replication/base/budget.h"

/* Embedded in a reader, which sets the first two fields and zeroes the rest. */
struct holding {
    holder_id holder;

    /* Gives up some or all of it, and returns how many bytes are left. */
    size_t (*shrink)(struct holding *holding);

    size_t bytes;
    struct holding *prev, *next; /* Among its holder's, unless `bytes` is 0. */
};

struct stream_memory {
    struct budget budget;
    struct holding_list *lists; /* Hashed by holder. */
};

void stream_memory_init(struct stream_memory *memory);
void stream_memory_free(struct stream_memory *memory);

/* Whether it may grow to `bytes` with something that it does not need yet. */
bool stream_memory_is_ample(const struct stream_memory *memory, const struct holding *holding,
                            size_t bytes);

/* It has just been used, and now has so many bytes. Others may be shrunk. */
void stream_memory_update(struct stream_memory *memory, struct holding *holding, size_t bytes);
