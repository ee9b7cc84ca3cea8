/* Journal entries with right checksums and wrong contents. The first byte says whether the
 * checkpoint stays. */
#include "replication/log/entry.h"
#include "tests/unit/log_forgery.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const segments[] = {FIRST_SEGMENT,
                                           FIXTURE_PART("00000000000000000006.journal"),
                                           FIXTURE_PART("00000000000000000013.journal")};
    if (size == 0)
        return 0;

    struct fixture *fixture = forgery_new();
    if (data[0] % 2)
        fixture_delete(fixture, FIXTURE_PART("checkpoint"));
    forgery_bend(fixture, segments, COUNT_OF(segments), ENTRY_BYTES,
                 (struct slice){data + 1, size - 1});
    forgery_exercise(fixture);
    return 0;
}
