/* The encoding of metadata commands. */
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

static int recode(const struct command *command)
{
    struct buffer bytes = {0};
    struct command decoded;
    command_encode(command, &bytes);
    int rc = command_decode(buffer_slice(&bytes), &decoded);
    buffer_free(&bytes);
    return rc;
}

static void assert_only_whole_bytes_decode(struct buffer *bytes)
{
    struct command command;
    for (size_t size = 0; size < bytes->size; size++)
        assert_int_equal(command_decode((struct slice){bytes->data, size}, &command), -EPROTO);
    buffer_append(bytes, "", 1);
    assert_int_equal(command_decode(buffer_slice(bytes), &command), -EPROTO);
}

/* Logs hold commands for good, so these bytes must never change their meaning. */
static void the_stored_layout_is_fixed(void **state)
{
    (void)state;
    static const uint8_t stored[] = "\x01\x0e\x02\0\x03\0\0\0\x04"
                                    "\x05\0\0\0\0\0\0\0\x06\0\0\0\0\0\0\0"
                                    "\x07\0\0\0\x08\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0";
    struct command command;
    assert_int_equal(command_decode((struct slice){stored, sizeof stored - 1}, &command), 0);
    assert_int_equal(command.type, COMMAND_ALTER_ISR);
    assert_true(command.origin == 2 && command.incarnation == 3 && command.slot == 4);
    assert_true(command.serial == 5 && command.time_ns == 6);
    assert_true(command.partition == 7 && command.partition_epoch == 8 && command.isr == 9);
}

static void cut_out(struct buffer *bytes, size_t at, size_t size)
{
    bytes->size -= size;
    memmove(bytes->data + at, bytes->data + at + size, bytes->size - at);
}

static uint64_t flush_ms_stored_in(uint8_t format, uint64_t flush_ms)
{
    struct command command = {.type = COMMAND_CONFIGURE, .patch.given = 1U << SETTING_FLUSH_MS};
    struct buffer bytes = {0};
    command.patch.value[SETTING_FLUSH_MS] = flush_ms;
    command_encode(&command, &bytes);
    bytes.data[0] = format;
    if (format == 1) {
        /* It had one byte for the slot, no client, no lap, and no uid. */
        enum { SLOT_AT = 8, CLIENT_AT = 28 };
        cut_out(&bytes, CLIENT_AT, sizeof command.client + sizeof command.origin_lap);
        cut_out(&bytes, SLOT_AT, 3);
        bytes.size -= sizeof command.uid;
    }
    assert_int_equal(command_decode(buffer_slice(&bytes), &command), 0);
    assert_int_equal(command.format_1, format == 1);
    buffer_free(&bytes);
    return command.patch.value[SETTING_FLUSH_MS];
}

static void only_the_old_default_of_flush_ms_becomes_the_new(void **state)
{
    (void)state;
    assert_int_equal(flush_ms_stored_in(1, 1000), 0);
    assert_int_equal(flush_ms_stored_in(1, 1001), 1001);
    assert_int_equal(flush_ms_stored_in(2, 1000), 1000);
}

static void another_version_is_told_from_damage(void **state)
{
    (void)state;
    struct command command;
    assert_int_equal(command_decode(slice_of("\x03"), &command), -EPROTONOSUPPORT);
    assert_int_equal(command_decode((struct slice){(uint8_t[]){0}, 1}, &command), -EPROTONOSUPPORT);
    assert_int_equal(command_decode((struct slice){0}, &command), -EPROTO);

    uint8_t unknown_type[25] = {1, COMMAND_TYPE_COUNT};
    assert_int_equal(command_decode((struct slice){unknown_type, 25}, &command), -EPROTO);
}

static void fields_out_of_bounds_are_refused(void **state)
{
    (void)state;
    static const uint8_t ids[4 * (PARTITIONS_MAX + 1)];
    static const struct command commands[] = {
        {.type = COMMAND_SET_FULL, .origin = NODES_MAX + 1},
        {.type = COMMAND_SET_FULL, .slot = COMMAND_SLOTS},
        {.type = COMMAND_SET_NODE_STATE, .state = NODE_LIVE + 1},
        {.type = COMMAND_HAND_OVER, .node = NODES_MAX + 1},
        {.type = COMMAND_CREATE_PARTITION, .replica_count = REPLICAS_MAX + 1},
        {.type = COMMAND_CONFIGURE, .patch = {.given = 1U << SETTING_COUNT}},
        {.type = COMMAND_CONFIGURE, .patch = {.given = 1U << SETTING_MIN_ISR}},
        {.type = COMMAND_REGISTER, .exceptions = {ids, 3}},
        {.type = COMMAND_REGISTER, .exceptions = {ids, sizeof ids}},
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_int_equal(recode(&commands[i]), -EPROTO);

    struct command largest = {.type = COMMAND_REGISTER, .exceptions = {ids, sizeof ids - 4}};
    struct command longest = {.type = COMMAND_RENAME_FILE};
    memset(longest.new_name, 'n', FILE_NAME_BYTES_MAX);
    assert_int_equal(recode(&largest), 0);
    assert_int_equal(recode(&longest), 0);
}

/* A field that is applied but not encoded would make the two part. */
static void a_decoded_command_does_what_the_original_does(void **state)
{
    (void)state;
    struct random random = {1};
    struct metadata *direct = sample_metadata(4);
    struct metadata *coded = sample_metadata(4);
    for (int i = 0; i < 5000; i++) {
        struct command command = sample_command(direct, &random);
        struct command decoded;
        struct buffer bytes = {0};
        command_encode(&command, &bytes);
        assert_int_equal(command_decode(buffer_slice(&bytes), &decoded), 0);

        metadata_apply(direct, direct->index + 1, &command);
        metadata_apply(coded, coded->index + 1, &decoded);
        assert_true(sample_equal(direct, coded));
        assert_only_whole_bytes_decode(&bytes);
        buffer_free(&bytes);
    }
    metadata_free(direct);
    metadata_free(coded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stored_layout_is_fixed),
        cmocka_unit_test(only_the_old_default_of_flush_ms_becomes_the_new),
        cmocka_unit_test(another_version_is_told_from_damage),
        cmocka_unit_test(fields_out_of_bounds_are_refused),
        cmocka_unit_test(a_decoded_command_does_what_the_original_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
