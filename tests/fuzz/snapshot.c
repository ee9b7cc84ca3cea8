/* Any snapshot that decodes is a state from which commands can be applied. Random bytes are seldom
 * one, so the input is also tried as changes to a real snapshot: two bytes of position, and a new
 * value for the byte there. */
#include "replication/metadata/snapshot.h"

#include "tests/unit/metadata_sample.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { COMMAND_COUNT = 12, CHANGE_BYTES = 3 };

/* No cluster lives to use up its ids or its epochs, and the state machine does not plan for it. */
static bool nearly_exhausted(const struct metadata *metadata)
{
    bool exhausted = metadata->next_file_id > UINT64_MAX - COMMAND_COUNT;
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next)
        exhausted |= each->leadership.leader_epoch >= INT32_MAX - 2 * COMMAND_COUNT;
    return exhausted;
}

static void restore_and_go_on(struct slice bytes, struct random random)
{
    struct metadata *metadata;
    if (snapshot_decode(bytes, &metadata) < 0)
        return;
    for (int left = nearly_exhausted(metadata) ? 0 : COMMAND_COUNT; left > 0; left--) {
        struct command command = sample_command(metadata, &random);
        sample_apply_checked(metadata, &command);
    }
    metadata_free(metadata);
}

static struct slice real_snapshot(void)
{
    static struct buffer bytes;
    if (bytes.size == 0) {
        struct metadata *metadata = sample_metadata(3);
        struct random random = {1};
        while (HASH_CNT(by_id, metadata->partitions) < 3 || HASH_CNT(by_id, metadata->files) < 3) {
            struct command command = sample_command(metadata, &random);
            sample_apply_checked(metadata, &command);
        }
        snapshot_encode(metadata, &bytes);
        metadata_free(metadata);
    }
    return buffer_slice(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct random random = {size};
    struct slice real = real_snapshot();
    uint8_t *changed = memory_copy(real.data, real.size);
    for (size_t at = 0; at + CHANGE_BYTES <= size; at += CHANGE_BYTES) {
        changed[((size_t)data[at] << 8 | data[at + 1]) % real.size] = data[at + 2];
        random.state += data[at + 2];
    }
    restore_and_go_on((struct slice){data, size}, random);
    restore_and_go_on((struct slice){changed, real.size}, random);
    free(changed);
    return 0;
}
