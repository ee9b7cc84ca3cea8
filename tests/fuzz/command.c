/* No sequence of commands breaks the metadata. The input is a row of steps, each a length byte and
 * that many bytes. They are decoded as a command; or, if there are none, a plausible command is
 * made up, so that the others meet a cluster in which much has happened. */
#include <string.h>

#include "tests/unit/metadata_sample.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { STEPS_MAX = 64 };

static void apply_bytes(struct metadata *metadata, struct slice bytes)
{
    struct command command;
    if (command_decode(bytes, &command) < 0)
        return;
    struct buffer again = {0};
    command_encode(&command, &again);
    assert(command.format_1 ||
           (again.size == bytes.size && memcmp(again.data, bytes.data, bytes.size) == 0));
    buffer_free(&again);
    sample_apply_checked(metadata, &command);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct metadata *metadata = sample_metadata(3);
    struct random random = {0};
    for (size_t at = 0, steps = 0; at < size && steps < STEPS_MAX; steps++) {
        size_t wanted = data[at++];
        struct slice bytes = {data + at, MIN(wanted, size - at)};
        at += bytes.size;
        if (bytes.size) {
            random.state += bytes.data[0];
            apply_bytes(metadata, bytes);
        } else {
            struct command command = sample_command(metadata, &random);
            sample_apply_checked(metadata, &command);
        }
    }
    metadata_free(metadata);
    return 0;
}
