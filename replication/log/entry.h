/* A journal entry: one batch, described in a fixed number of bytes. No I/O and no allocation. */
#pragma once

#include "replication/wire/batch.h"

enum { ENTRY_BYTES = 80 };

/* No offset or position reaches this, so sums of two cannot overflow. */
#define LOG_NUMBER_MAX ((uint64_t)1 << 62)

struct entry {
    struct batch batch;

    /* Of the file's last, partial block as this batch leaves it. With it the file can be verified
     * at any batch boundary. */
    uint32_t partial_sum;
};

/* Whether every field is within its bounds. */
bool entry_valid_batch(const struct batch *batch);

void entry_encode(const struct entry *entry, uint32_t id, uint8_t bytes[ENTRY_BYTES]);

/* Fails as log_envelope_open() does. */
int entry_decode(const uint8_t bytes[ENTRY_BYTES], uint32_t id, struct entry *entry);
