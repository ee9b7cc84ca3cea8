/* The epoch cache against every row of epoch-vectors.tsv, and its text file. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "replication/base/disk.h"
#include "replication/log/epoch_file.h"

#include <cmocka.h>

enum column { ID, BEFORE, OPERATION, FIRST, SECOND, RESULT, AFTER, COLUMN_COUNT };
enum { ROW_COUNT = 25 };

static struct epoch_cache parse_cache(char *text)
{
    struct buffer entries = {0};
    while (*text && *text != '-') {
        struct epoch_entry entry = {.epoch = (int32_t)strtol(text, &text, 10)};
        entry.offset = strtoll(text + 1, &text, 10);
        text += *text == ',';
        buffer_append(&entries, &entry, sizeof entry);
    }
    return (struct epoch_cache){(void *)entries.data, entries.size / sizeof(struct epoch_entry)};
}

static void format_entry(struct buffer *text, const char *before, struct epoch_entry entry)
{
    buffer_format(text, "%s%" PRId32 ":%" PRId64, before, entry.epoch, entry.offset);
}

static void operate(struct epoch_cache *cache, char **row, struct buffer *result)
{
    int64_t first = strtoll(row[FIRST], NULL, 10), second = strtoll(row[SECOND], NULL, 10);
    int rc = 0;
    if (strcmp(row[OPERATION], "endOffsetFor") == 0) {
        format_entry(result, "", epoch_cache_end_of(cache, (int32_t)first, second));
        return;
    }
    if (strcmp(row[OPERATION], "assign") == 0)
        rc = epoch_cache_assign(cache, (int32_t)first, second);
    else if (strcmp(row[OPERATION], "truncateFromEnd") == 0)
        epoch_cache_truncate_from_end(cache, first);
    else
        fail_msg("unknown operation %s", row[OPERATION]);
    buffer_format(result, rc == 0 ? "ok" : "error");
}

static void check_row(char *line)
{
    char *row[COLUMN_COUNT];
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        row[i] = strsep(&line, "\t");
    assert_non_null(line);

    struct epoch_cache cache = parse_cache(row[BEFORE]);
    struct buffer found = {0}, expected = {0};
    buffer_format(&expected, "%s %s %s", row[ID], row[RESULT], row[AFTER]);
    buffer_format(&found, "%s ", row[ID]);
    operate(&cache, row, &found);
    for (size_t i = 0; i < cache.count; i++)
        format_entry(&found, i ? "," : " ", cache.entries[i]);
    buffer_format(&found, cache.count ? "%s" : " -%s", "");
    assert_string_equal(found.data, expected.data);

    buffer_free(&found);
    buffer_free(&expected);
    epoch_cache_free(&cache);
}

static void every_vector_holds(void **state)
{
    (void)state;
    struct buffer table = {0};
    assert_int_equal(disk_load(disk_posix(), "tests/unit/epoch-vectors.tsv", MIB, &table), 0);
    buffer_append(&table, "", 1);

    size_t count = 0;
    for (char *rest = (char *)table.data, *line; (line = strsep(&rest, "\n"));) {
        if (line[0] && line[0] != '#' && strncmp(line, "id\t", 3) != 0) {
            check_row(line);
            count++;
        }
    }
    assert_int_equal(count, ROW_COUNT);
    buffer_free(&table);
}

static void each_record_has_the_epoch_that_wrote_it(void **state)
{
    (void)state;
    struct epoch_cache cache = parse_cache((char[]){"2:10,5:40"});
    assert_int_equal(epoch_cache_epoch_at(&cache, 9), -1);
    assert_int_equal(epoch_cache_epoch_at(&cache, 10), 2);
    assert_int_equal(epoch_cache_epoch_at(&cache, 39), 2);
    assert_int_equal(epoch_cache_epoch_at(&cache, 40), 5);
    assert_int_equal(epoch_cache_latest(&cache), 5);
    epoch_cache_free(&cache);
    assert_int_equal(epoch_cache_latest(&cache), -1);
}

static void the_file_is_in_kafkas_format(void **state)
{
    (void)state;
    struct epoch_cache cache = parse_cache((char[]){"0:0,1:4294967301"}), decoded = {0};
    struct buffer text = {0};
    epoch_file_encode(&cache, &text);
    assert_string_equal(text.data, "0\n2\n0 0\n1 4294967301\n");
    assert_int_equal(epoch_file_decode(buffer_slice(&text), &decoded), 0);
    assert_int_equal(decoded.count, 2);
    assert_int_equal(decoded.entries[1].offset, 4294967301);
    epoch_cache_free(&decoded);
    epoch_cache_free(&cache);
    buffer_free(&text);
}

static void malformed_files_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        "1\n0\n",
        "0\n2\n0 0\n",
        "0\n1\n0 0",
        "0\n1\n0 0\n1 5\n",
        "0\n2\n1 0\n1 5\n",
        "0\n2\n0 5\n1 5\n",
        "0\n1\n-1 0\n",
        "0\n1\n4294967296 0\n",
        "0\n1\n0 99999999999999999999\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct epoch_cache cache = {0};
        struct slice text = {(const uint8_t *)texts[i], strlen(texts[i])};
        assert_int_equal(epoch_file_decode(text, &cache), -EBADMSG);
        assert_int_equal(cache.count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_vector_holds),
        cmocka_unit_test(each_record_has_the_epoch_that_wrote_it),
        cmocka_unit_test(the_file_is_in_kafkas_format),
        cmocka_unit_test(malformed_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
