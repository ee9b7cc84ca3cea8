#include "replication/partition/records.h"

#include <string.h>

enum { LANES = 16 };
typedef uint8_t lanes __attribute__((vector_size(LANES)));

/* Counts in each lane of a vector, so it takes no more than UINT8_MAX vectors. */
static uint32_t count_vectors(const uint8_t *data, size_t vectors)
{
    lanes counts = {0};
    for (size_t i = 0; i < vectors; i++) {
        lanes bytes;
        memcpy(&bytes, data + i * LANES, LANES);
        counts -= (lanes)(bytes == '\n'); /* True is all ones. */
    }

    uint32_t count = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        count += counts[lane];
    return count;
}

uint32_t records_count(struct slice bytes)
{
    uint32_t count = bytes.size > 0 && bytes.data[bytes.size - 1] != '\n';
    size_t done = 0;
    while (bytes.size - done >= LANES) {
        size_t vectors = MIN((bytes.size - done) / LANES, UINT8_MAX);
        count += count_vectors(bytes.data + done, vectors);
        done += vectors * LANES;
    }
    for (; done < bytes.size; done++)
        count += bytes.data[done] == '\n';
    return count;
}

size_t records_whole_size(struct slice bytes)
{
    const uint8_t *last = bytes.size ? memrchr(bytes.data, '\n', bytes.size) : NULL;
    return last ? (size_t)(last - bytes.data) + 1 : 0;
}
