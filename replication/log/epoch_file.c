#include "replication/log/epoch_file.h"

#include <inttypes.h>

enum { EPOCH_FILE_VERSION = 0 };

void epoch_file_encode(const struct epoch_cache *cache, struct buffer *text)
{
    buffer_format(text, "%d\n%zu\n", EPOCH_FILE_VERSION, cache->count);
    for (size_t i = 0; i < cache->count; i++)
        buffer_format(text, "%" PRId32 " %" PRId64 "\n", cache->entries[i].epoch,
                      cache->entries[i].offset);
}

/* Consumes a decimal number and the byte `end` after it. Returns it, or -1. */
static int64_t take_number(struct slice *text, char end)
{
    int64_t value = 0;
    size_t size = 0;
    for (; size < text->size && text->data[size] >= '0' && text->data[size] <= '9'; size++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text->data[size] - '0', &value))
            return -1;
    }
    if (size == 0 || size == text->size || text->data[size] != (uint8_t)end)
        return -1;
    *text = (struct slice){text->data + size + 1, text->size - size - 1};
    return value;
}

static bool take_entry(struct slice *text, struct epoch_cache *cache)
{
    int64_t epoch = take_number(text, ' ');
    int64_t offset = take_number(text, '\n');
    size_t count = cache->count;

    /* An entry that does not ascend evicts another, or is ignored. */
    return epoch <= INT32_MAX && epoch_cache_assign(cache, (int32_t)epoch, offset) == 0 &&
           cache->count == count + 1;
}

int epoch_file_decode(struct slice text, struct epoch_cache *cache)
{
    int64_t count = take_number(&text, '\n') == EPOCH_FILE_VERSION ? take_number(&text, '\n') : -1;
    while (count > 0 && take_entry(&text, cache))
        count--;
    if (count == 0 && text.size == 0)
        return 0;
    epoch_cache_free(cache);
    return -EBADMSG;
}
