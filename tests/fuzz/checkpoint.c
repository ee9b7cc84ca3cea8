/* Checkpoints with right checksums: any bytes for the decoder, and then a real checkpoint and
 * bookmark, bent, for recovery. */
#include "replication/log/checkpoint.h"
#include "replication/log/envelope.h"
#include "tests/unit/log_forgery.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns whether it was accepted, and then appends it encoded afresh. */
static bool recode(struct slice record, struct buffer *output)
{
    struct log_summary summary = {0};
    struct journal journal = {0};
    struct epoch_cache epochs = {0};
    struct checkpoint checkpoint = {FIXTURE_ID, &summary, &journal, &epochs};
    if (checkpoint_decode(record, checkpoint) < 0)
        return false;
    checkpoint_encode(checkpoint, VIEW_LEO, output);
    checkpoint_discard(checkpoint);
    return true;
}

static void decode_anything(struct slice body)
{
    struct buffer record = {0}, once = {0}, twice = {0};
    buffer_extend(&record, LOG_ENVELOPE_HEAD_BYTES);
    buffer_append(&record, body.data, body.size);
    buffer_extend(&record, LOG_ENVELOPE_BYTES - LOG_ENVELOPE_HEAD_BYTES);
    log_envelope_finish(record.data, record.size, FIXTURE_ID);

    if (recode(buffer_slice(&record), &once)) {
        bool accepted = recode(buffer_slice(&once), &twice);
        assert(accepted && once.size == twice.size &&
               memcmp(once.data, twice.data, once.size) == 0);
    }
    buffer_free(&twice);
    buffer_free(&once);
    buffer_free(&record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = {FIXTURE_PART("checkpoint"), FIXTURE_PART("bookmark")};
    struct slice input = {data, size};
    decode_anything(input);

    struct fixture *fixture = forgery_new();
    forgery_bend(fixture, paths, COUNT_OF(paths), 0, input);
    forgery_exercise(fixture);
    return 0;
}
