#include "fs/locks/saved_ranges.h"

enum { SPARE_CHANGES_MAX = 16 };

static void code_change(struct codec *codec, struct range_change *change)
{
    codec_u64(codec, &change->owner);
    codec_u64(codec, &change->fh);
    codec_i32(codec, &change->pid);
    codec_u64(codec, &change->user);
    codec_u64(codec, &change->range.first);
    codec_u64(codec, &change->range.last);
    codec_small(codec, &change->range.mode, LOCK_EXCLUSIVE);
    codec_require(codec,
                  change->range.first <= change->range.last && change->range.last <= INT64_MAX);
}

void saved_ranges_add(struct saved_ranges *saved, struct ledger *ledger, struct range_change change,
                      const struct lock_ranges *ranges)
{
    struct buffer bytes = {0};
    struct codec codec = codec_encoder(&bytes);
    if (ranges->count == 0) {
        ledger_remove(ledger, SAVED_RANGES, saved->key);
        saved->change_count = 0;
    } else if (++saved->change_count <= 2 * ranges->count + SPARE_CHANGES_MAX) {
        code_change(&codec, &change);
        ledger_append(ledger, SAVED_RANGES, saved->key, buffer_slice(&bytes));
    } else {
        for (saved->change_count = 0; saved->change_count < ranges->count; saved->change_count++) {
            change.range = ranges->each[saved->change_count];
            code_change(&codec, &change);
        }
        ledger_put(ledger, SAVED_RANGES, saved->key, buffer_slice(&bytes));
    }
    buffer_free(&bytes);
}

bool saved_ranges_next(struct codec *codec, struct range_change *change)
{
    code_change(codec, change);
    return !codec->failed;
}
