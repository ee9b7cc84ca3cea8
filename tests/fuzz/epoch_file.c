/* The epoch file's parser: what it accepts ascends, and survives being written and read again. */
#include "replication/log/epoch_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct epoch_cache cache = {0}, again = {0};
    if (epoch_file_decode((struct slice){data, size}, &cache) < 0)
        return 0;

    struct buffer text = {0};
    epoch_file_encode(&cache, &text);
    int rc = epoch_file_decode(buffer_slice(&text), &again);
    assert(rc == 0 && again.count == cache.count);
    for (size_t i = 0; i < cache.count; i++) {
        struct epoch_entry entry = cache.entries[i];
        assert(again.entries[i].epoch == entry.epoch && again.entries[i].offset == entry.offset);
        assert(epoch_cache_epoch_at(&cache, entry.offset) == entry.epoch);
        assert(epoch_cache_end_of(&cache, entry.epoch, INT64_MAX).epoch == entry.epoch);
    }
    buffer_free(&text);
    epoch_cache_free(&again);
    epoch_cache_free(&cache);
    return 0;
}
