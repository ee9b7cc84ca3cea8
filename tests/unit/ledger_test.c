#include "replication/base/ledger.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

enum { LINES = 1, NAMES = 2 };

struct fixture {
    int fd;
    struct ledger *ledger;
};

static struct slice text(const char *string)
{
    return (struct slice){(const uint8_t *)string, strlen(string)};
}

static int try_restart(struct fixture *fixture)
{
    struct problem problem;
    ledger_close(fixture->ledger);
    fixture->ledger = NULL;
    return ledger_open(fixture->fd, &fixture->ledger, &problem);
}

static struct ledger *restart(struct fixture *fixture)
{
    assert_int_equal(try_restart(fixture), 0);
    return fixture->ledger;
}

static void assert_value(const struct ledger *ledger, uint32_t kind, uint64_t key, const char *want)
{
    const struct ledger_value *value = ledger_find(ledger, kind, key);
    assert_non_null(value);
    assert_int_equal(value->bytes.size, strlen(want));
    assert_memory_equal(value->bytes.data, want, strlen(want));
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = memory_zeroed(sizeof *fixture);
    fixture->fd = memfd_create("ledger", MFD_CLOEXEC);
    return try_restart(fixture);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    ledger_close(fixture->ledger);
    close(fixture->fd);
    free(fixture);
    return 0;
}

static void a_successor_finds_what_was_committed(void **state)
{
    struct ledger *ledger = restart(*state);
    ledger_put(ledger, LINES, 7, text("old"));
    ledger_append(ledger, LINES, 3, text("a"));
    ledger_put(ledger, NAMES, 7, text("gone"));
    ledger_put(ledger, LINES, 7, text("new"));
    ledger_append(ledger, LINES, 3, text("b"));
    ledger_remove(ledger, NAMES, 7);
    ledger_commit(ledger);
    ledger_append(ledger, LINES, 3, text("not committed"));

    for (int i = 0; i < 3; i++) {
        ledger = restart(*state);
        assert_value(ledger, LINES, 7, "new");
        assert_value(ledger, LINES, 3, "ab");
        assert_int_equal(ledger_loaded(ledger, LINES)->key, 7);
        assert_int_equal(ledger_loaded(ledger, LINES)->next->key, 3);
        assert_null(ledger_loaded(ledger, NAMES));
        if (i > 0)
            ledger_commit(ledger);
    }
}

static void memory_follows_the_values_and_not_their_history(void **state)
{
    struct fixture *fixture = *state;
    struct ledger *ledger = fixture->ledger;
    static const uint8_t large[MIB];
    ledger_put(ledger, NAMES, 1, text("first"));
    for (uint64_t key = 0; key < 16; key++)
        ledger_put(ledger, LINES, key, (struct slice){large, sizeof large});
    ledger_commit(ledger);
    for (uint64_t key = 0; key < 2000; key++) {
        ledger_remove(ledger, LINES, key);
        ledger_put(ledger, NAMES, 2, (struct slice){large, (size_t)64 * KIB});
        ledger_append(ledger, NAMES, 1, text(key % 1000 ? "" : "+"));
        ledger_commit(ledger);
    }
    ledger_step(ledger, 10000);
    ledger_step(ledger, 20000);

    struct stat status;
    assert_int_equal(fstat(fixture->fd, &status), 0);
    assert_in_range(status.st_blocks * 512, 0, 512 * KIB);
    ledger = restart(fixture);
    assert_value(ledger, NAMES, 1, "first++");
    assert_null(ledger_loaded(ledger, LINES));
}

static void values_that_only_grow_are_not_copied(void **state)
{
    struct fixture *fixture = *state;
    static const uint8_t piece[64 * KIB];
    for (uint64_t key = 0; key < 16 * MIB / sizeof piece + 16; key++) {
        ledger_put(fixture->ledger, LINES, key, (struct slice){piece, sizeof piece});
        ledger_commit(fixture->ledger);
    }
    struct stat status;
    assert_int_equal(fstat(fixture->fd, &status), 0);
    assert_in_range(status.st_blocks * 512, 16 * MIB, 22 * MIB);
}

struct counter {
    struct ledger_change change;
    struct ledger *ledger;
};

static void save_counter(struct ledger_change *change)
{
    ledger_append(CONTAINER_OF(change, struct counter, change)->ledger, LINES, 1, text("x"));
}

static void a_deferred_change_is_saved_once(void **state)
{
    struct counter counter = {.change.save = save_counter, .ledger = restart(*state)};
    ledger_defer(counter.ledger, &counter.change);
    ledger_defer(counter.ledger, &counter.change);
    ledger_commit(counter.ledger);
    ledger_defer(counter.ledger, &counter.change);
    ledger_cancel(counter.ledger, &counter.change);
    ledger_commit(counter.ledger);
    assert_value(restart(*state), LINES, 1, "x");
}

static void damage_costs_only_its_record(void **state)
{
    struct fixture *fixture = *state;
    ledger_put(fixture->ledger, LINES, 1, text("before"));
    ledger_put(fixture->ledger, LINES, 2, text("victim"));
    ledger_put(fixture->ledger, LINES, 3, text("after"));
    ledger_commit(fixture->ledger);
    uint64_t end;
    assert_int_equal(pread(fixture->fd, &end, sizeof end, 8), sizeof end);
    assert_int_equal(pwrite(fixture->fd, "?", 1, (off_t)end - 30), 1);

    struct ledger *ledger = restart(fixture);
    assert_true(ledger_damaged_bytes(ledger) > 0);
    assert_value(ledger, LINES, 1, "before");
    assert_null(ledger_find(ledger, LINES, 2));
    assert_value(ledger, LINES, 3, "after");

    assert_int_equal(pwrite(fixture->fd, &(uint32_t){LEDGER_VERSION + 1}, 4, 4), 4);
    assert_int_equal(try_restart(fixture), -EPROTONOSUPPORT);
    assert_int_equal(pwrite(fixture->fd, "junk", 4, 0), 4);
    assert_int_equal(try_restart(fixture), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_successor_finds_what_was_committed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(memory_follows_the_values_and_not_their_history, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(values_that_only_grow_are_not_copied, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_deferred_change_is_saved_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(damage_costs_only_its_record, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
