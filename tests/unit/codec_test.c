/* The encoding from which every format is built. */
#include "replication/base/codec.h"

#include "tests/unit/words.h"

struct sample {
    bool flag;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    int32_t i32;
    int64_t i64;
    uint32_t small;
    node_id node;
    struct slice slice;
    char string[4];
};

/* One line for each field of a sample. */
static const char encoded[] = "\x01"
                              "\x02"
                              "\x04\x03"
                              "\x08\x07\x06\x05"
                              "\x01\x02\x03\x04\x05\x06\x07\xf8"
                              "\xff\xff\xff\xff"
                              "\x00\x00\x00\x00\x00\x00\x00\x80"
                              "\x05"
                              "\x40\x00"
                              "\x02\x00\x00\x00xy"
                              "\x03\x00uvw";

enum { ENCODED_BYTES = sizeof encoded - 1 };

static void code_sample(struct codec *codec, struct sample *sample)
{
    codec_bool(codec, &sample->flag);
    codec_u8(codec, &sample->u8);
    codec_u16(codec, &sample->u16);
    codec_u32(codec, &sample->u32);
    codec_u64(codec, &sample->u64);
    codec_i32(codec, &sample->i32);
    codec_i64(codec, &sample->i64);
    codec_small(codec, &sample->small, 5);
    codec_node(codec, &sample->node);
    codec_slice(codec, &sample->slice, 2);
    codec_string(codec, sample->string, sizeof sample->string);
}

static struct codec decode(const char *bytes, size_t size, struct sample *sample)
{
    struct codec codec = codec_decoder((struct slice){(const uint8_t *)bytes, size});
    memset(sample, 1, sizeof *sample);
    code_sample(&codec, sample);
    return codec;
}

static void assert_encodes(struct sample *sample)
{
    struct buffer bytes = {0};
    struct codec codec = codec_encoder(&bytes);
    code_sample(&codec, sample);
    assert_false(codec.failed);
    assert_int_equal(bytes.size, ENCODED_BYTES);
    assert_memory_equal(bytes.data, encoded, ENCODED_BYTES);
    buffer_free(&bytes);
}

static void values_are_little_endian_both_ways(void **state)
{
    (void)state;
    struct sample sample = {
        true, 2,  0x0304,         0x05060708, 0xf807060504030201, -1, INT64_MIN,
        5,    64, slice_of("xy"), "uvw",
    };
    assert_encodes(&sample);

    struct codec codec = decode(encoded, ENCODED_BYTES, &sample);
    assert_true(codec_complete(&codec));
    assert_ptr_equal(sample.slice.data, encoded + 35);
    assert_encodes(&sample);
}

static void input_that_is_short_or_long_is_incomplete(void **state)
{
    (void)state;
    struct sample sample;
    for (size_t size = 0; size < ENCODED_BYTES; size++) {
        assert_true(decode(encoded, size, &sample).failed);
        assert_string_equal(sample.string, "");
    }
    assert_true(decode(NULL, 0, &sample).failed);

    struct codec codec = decode(encoded, ENCODED_BYTES + 1, &sample);
    assert_false(codec.failed || codec_complete(&codec));
}

static void a_value_out_of_bounds_fails_and_all_after_it_is_zero(void **state)
{
    (void)state;
    static const struct {
        size_t position;
        char byte;
    } faults[] = {{0, 2}, {28, 6}, {29, 65}, {31, 3}, {34, -1}, {37, 4}, {39, 0}};

    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        char bytes[sizeof encoded];
        struct sample sample;
        memcpy(bytes, encoded, sizeof bytes);
        bytes[faults[i].position] = faults[i].byte;
        assert_true(decode(bytes, sizeof bytes, &sample).failed);
        assert_true(sample.small <= 5 && sample.node <= NODES_MAX && sample.slice.size <= 2);
        assert_string_equal(sample.string, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_little_endian_both_ways),
        cmocka_unit_test(input_that_is_short_or_long_is_incomplete),
        cmocka_unit_test(a_value_out_of_bounds_fails_and_all_after_it_is_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
