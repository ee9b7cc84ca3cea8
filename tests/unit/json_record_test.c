/* The lines of .all.json, as Jansson and OpenSSL read them back. */
#include <jansson.h>
#include <openssl/evp.h>

#include "replication/client/streams/formatter.h"
#include "tests/sim/random.h"
#include "tests/unit/words.h"

/* Formats one record in reads of `step` bytes. The caller owns the object. */
static json_t *format(struct slice record, const char *name, size_t step)
{
    struct fetched_batch batch = {
        .offset = 7, .record_count = 1, .length = (uint32_t)record.size, .one_record = true};
    struct formatter formatter = {.form = FORM_JSON};
    struct buffer text = {0};
    formatter_add_batch(&formatter, &batch, record.data, 0, name, "node 2");
    do {
        formatter_emit(&formatter, &text, text.size + step);
        assert_in_range(formatter.head.size, 1, 4 * KIB);
    } while (!formatter_idle(&formatter));

    assert_ptr_equal(memchr(text.data, '\n', text.size), text.data + text.size - 1);
    json_t *object = json_loadb((const char *)text.data, text.size,
                                JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    assert_int_equal(json_object_size(object), 5);
    assert_int_equal(json_integer_value(json_object_get(object, "offset")), 7);
    assert_string_equal(json_string_value(json_object_get(object, "origin")), "node 2");
    buffer_free(&text);
    formatter_free(&formatter);
    return object;
}

static void assert_reads_back(struct slice record, size_t step)
{
    json_t *object = format(record, "f", step);
    size_t line_size = record.size - (record.data[record.size - 1] == '\n');
    json_t *expected = json_stringn((const char *)record.data, line_size);
    const char *key = expected ? "line" : "base64";
    if (!expected) {
        uint8_t *encoded = memory_zeroed(2 * record.size + 4);
        EVP_EncodeBlock(encoded, record.data, (int)record.size);
        expected = json_string((const char *)encoded);
        free(encoded);
    }
    assert_true(json_equal(json_object_get(object, key), expected));
    json_decref(expected);
    json_decref(object);
}

static void any_record_reads_back(void **state)
{
    (void)state;
    static const char *const parts[] = {
        "a", "\"", "\\", "\n", "\r", "\x7f", "\u00e9", "\u2028", "\U0001f600", "\"}\n{\"line\":\"",
    };
    static const char *const faults[] = {"\xe9", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"};
    struct random random = {1};
    assert_reads_back(slice_of("\n"), 1);
    assert_reads_back((struct slice){(const uint8_t *)"a\0b", 3}, 1);
    for (size_t count = 1; count < 600; count++) {
        struct buffer record = {0};
        for (size_t i = 0; i < count; i++)
            buffer_format(&record, "%s", parts[random_below(&random, COUNT_OF(parts))]);
        assert_reads_back(buffer_slice(&record), 1 + random_below(&random, 500));
        buffer_format(&record, "%s", faults[count % COUNT_OF(faults)]);
        assert_reads_back(buffer_slice(&record), 1 + random_below(&random, 500));
        buffer_free(&record);
    }
}

static void no_name_passes_for_another(void **state)
{
    (void)state;
    static const char *const names[][2] = {
        {"a\",\"origin\":\"node 1\n\\", "a\",\"origin\":\"node 1\n\\"},
        {"caf\xe9", "caf\\xe9"},
        {"caf\\xe9", "caf\\x5cxe9"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *object = format(slice_of("line\n"), names[i][0], 100);
        assert_string_equal(json_string_value(json_object_get(object, "file")), names[i][1]);
        json_decref(object);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_record_reads_back),
        cmocka_unit_test(no_name_passes_for_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
