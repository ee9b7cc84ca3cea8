/* The simulated disk loses all that a real one may, or the simulator would miss bugs. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "tests/sim/disk.h"

#include <cmocka.h>

static int setup(void **state)
{
    *state = sim_disk_new(1);
    return 0;
}

static int teardown(void **state)
{
    sim_disk_free(*state);
    return 0;
}

static struct slice text(const char *string)
{
    return (struct slice){(const uint8_t *)string, strlen(string)};
}

static bool holds(struct sim_disk *sim, const char *path, const char *expected)
{
    struct slice bytes = sim_disk_peek(sim, path);
    return bytes.size == strlen(expected) &&
           (bytes.size == 0 || memcmp(bytes.data, expected, bytes.size) == 0);
}

static void a_synced_file_needs_a_synced_name(void **state)
{
    struct sim_disk *sim = *state;
    struct disk *disk = &sim->disk;
    int fd = disk->open(disk, "f", DISK_CREATE);
    assert_int_equal(disk->write(disk, fd, "abc", 3, 0), 0);
    assert_int_equal(disk->sync(disk, fd), 0);
    disk->close(disk, fd);

    sim_disk_power_cut(sim, POWER_CUT_DROP);
    assert_int_equal(disk->open(disk, "f", DISK_READ), -ENOENT);
}

static void a_replacement_is_whole_wherever_the_power_fails(void **state)
{
    struct sim_disk *sim = *state;
    size_t old = 0, new = 0;
    assert_int_equal(disk_ensure_directory(&sim->disk, "/a/b"), 0);
    for (uint64_t round = 0; round < 400; round++) {
        assert_int_equal(disk_replace(&sim->disk, "/a/b", "f", text("old")), 0);
        sim_disk_crash_after(sim, round % 8);
        int rc = disk_replace(&sim->disk, "/a/b", "f", text("newer"));
        sim_disk_power_cut(sim, POWER_CUT_RANDOM);
        old += rc < 0 && holds(sim, "/a/b/f", "old");
        new += holds(sim, "/a/b/f", "newer");
    }
    assert_int_equal(old + new, 400);
    assert_true(old > 0 && new > 0);
}

static void a_failed_sync_is_not_mended_by_another(void **state)
{
    struct sim_disk *sim = *state;
    struct disk *disk = &sim->disk;
    size_t lost = 0;
    for (int round = 0; round < 20; round++) {
        assert_int_equal(disk_replace(disk, "/", "f", text("old")), 0);
        int fd = disk->open(disk, "f", DISK_WRITE);
        assert_int_equal(disk->write(disk, fd, "new", 3, 0), 0);
        sim->faults.sync = 100;
        assert_int_equal(disk->sync(disk, fd), -EIO);
        sim->faults.sync = 0;
        assert_int_equal(disk->sync(disk, fd), 0);
        disk->close(disk, fd);
        assert_true(holds(sim, "f", "new"));
        sim_disk_power_cut(sim, POWER_CUT_KEEP);
        lost += holds(sim, "f", "old");
    }
    assert_true(lost > 0);
}

static void a_removed_file_takes_space_until_it_is_closed(void **state)
{
    struct sim_disk *sim = *state;
    struct disk *disk = &sim->disk;
    sim->capacity_bytes = 4;
    int fd = disk->open(disk, "f", DISK_CREATE);
    assert_int_equal(disk->write(disk, fd, "abcdef", 6, 0), -ENOSPC);
    assert_int_equal(disk->remove(disk, "f"), 0);

    char bytes[8];
    assert_int_equal(disk->read(disk, fd, bytes, sizeof bytes, 0, true), 4);
    struct disk_space space;
    assert_int_equal(disk->space(disk, "/", &space), 0);
    assert_int_equal(space.free_bytes, 0);
    disk->close(disk, fd);
    assert_int_equal(disk->space(disk, "/", &space), 0);
    assert_int_equal(space.free_bytes, 4);
    assert_int_equal(sim->open_count, 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)
    const struct CMUnitTest tests[] = {
        TEST(a_synced_file_needs_a_synced_name),
        TEST(a_replacement_is_whole_wherever_the_power_fails),
        TEST(a_failed_sync_is_not_mended_by_another),
        TEST(a_removed_file_takes_space_until_it_is_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
