/* The log of a node, with a pipe for its standard error. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/words.h"
#include "tools/lib/logger.h"

enum { LINES = 100000 }; /* Many times what the pipe and the queue hold. */

static int saved_stderr;
static FILE *reader;

static int set_up(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    saved_stderr = dup(STDERR_FILENO);
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    reader = fdopen(ends[0], "r");
    return unsetenv("JOURNAL_STREAM");
}

static int tear_down(void **state)
{
    (void)state;
    dup2(saved_stderr, STDERR_FILENO);
    close(saved_stderr);
    return fclose(reader);
}

static void open_logger(void)
{
    struct problem problem;
    assert_int_equal(logger_open(LOGGER_STDERR, &problem), 0);
}

static void name_journal(ino_t inode_offset)
{
    struct stat status;
    assert_int_equal(fstat(STDERR_FILENO, &status), 0);
    char stream[48];
    snprintf(stream, sizeof stream, "%ju:%ju", (uintmax_t)status.st_dev,
             (uintmax_t)(status.st_ino + inode_offset));
    setenv("JOURNAL_STREAM", stream, 1);
}

static const char *next_line(void)
{
    static char line[PIPE_BUF + 1];
    assert_non_null(fgets(line, sizeof line, reader));
    return line;
}

static void the_journal_gets_one_line_with_its_priority(void **state)
{
    (void)state;
    name_journal(0);
    open_logger();
    logger_write(LOG_WARNING, "one\n<0>two\n");
    logger_write(LOG_NOTICE, "%*s", 2 * PIPE_BUF, "long");
    logger_write(LOG_ERR, "last");
    logger_close();
    assert_string_equal(next_line(), "<4>one <0>two\n");
    assert_memory_equal(next_line(), "<5> ", 4);
    assert_string_equal(next_line(), "<3>last\n");
}

static void another_stream_than_the_journals_gets_times(void **state)
{
    (void)state;
    name_journal(1);
    open_logger();
    logger_write(LOG_WARNING, "one");
    logger_close();
    assert_string_equal(strchr(next_line(), 'Z'), "Z warning: one\n");
}

static void each_line_is_delivered_or_counted_in_its_place(void **state)
{
    (void)state;
    name_journal(0);
    assert_int_equal(fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK), 0);
    open_logger();
    for (uint32_t i = 0; i < LINES; i++)
        logger_write(LOG_NOTICE, "line %u", i);
    logger_write(LOG_ERR, "last");

    uint64_t next = 0;
    uint64_t dropped = 0;
    for (const char *line; strcmp(line = next_line(), "<3>last\n") != 0;) {
        uint64_t number = strtoull(strrchr(line, ' '), NULL, 10);
        if (strstr(line, "<4>lines dropped")) {
            dropped += number;
            next += number;
        } else {
            assert_int_equal(number, next++);
        }
    }
    logger_close();
    assert_int_equal(next, LINES);
    assert_in_range(dropped, LINES / 2, LINES - 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_journal_gets_one_line_with_its_priority),
        TEST(another_stream_than_the_journals_gets_times),
        TEST(each_line_is_delivered_or_counted_in_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
