#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fs/inode.h"
#include "fs/virtual/view.h"

/* Backup tools and log shippers store these. */
static void numbers_never_change(void **state)
{
    (void)state;
    assert_int_equal(inode_number(inode_of(INODE_ROOT, 0)), 1);
    assert_int_equal(inode_number(inode_of_file(1)), 2);
    assert_int_equal(inode_number(inode_of(INODE_PARTITION, 1)), 1027);
}

static void assert_round_trip(struct inode inode)
{
    uint64_t number = inode_number(inode);
    struct inode back = inode_from_number(number);
    assert_true(number > 0 && number >> 63 == 0);
    assert_int_equal(back.kind, inode.kind);
    assert_int_equal(back.entry, inode.entry);
    assert_int_equal(back.partition, inode.partition);
    assert_int_equal(back.serial, inode.serial);
    assert_int_equal(back.file, inode.file);
}

static void no_two_inodes_share_a_number(void **state)
{
    (void)state;
    const uint32_t partitions[] = {0, 1, 2, PARTITION_ID_MAX};
    for (enum inode_kind kind = INODE_ROOT; kind < INODE_FILE; kind++) {
        for (uint32_t entry = 0; entry < INODE_ENTRIES_MAX; entry++) {
            for (size_t i = 0; i < COUNT_OF(partitions); i++)
                assert_round_trip((struct inode){kind, entry, partitions[i], 0, 0});
        }
    }
    assert_round_trip((struct inode){INODE_STREAM, 1, PARTITION_ID_MAX, INODE_SERIALS_MAX - 1, 0});
    for (int bit = 0; bit < 62; bit++)
        assert_round_trip(inode_of_file((uint64_t)1 << bit));
}

static void every_view_has_room_for_a_number(void **state)
{
    (void)state;
    assert_null(view_of_state(INODE_ENTRIES_MAX));
    assert_null(view_of_cluster(INODE_ENTRIES_MAX));
}

static void parents_lead_to_the_root(void **state)
{
    (void)state;
    struct inode inode = inode_parent(inode_of(INODE_STATE, 7));
    assert_int_equal(inode_number(inode), inode_number(inode_of(INODE_PARTITION, 7)));
    assert_int_equal(inode_number(inode_parent(inode)), 1);

    inode = inode_parent(inode_parent(inode_of(INODE_CLUSTER_PARTITION, 7)));
    assert_int_equal(inode_number(inode), inode_number(inode_of(INODE_CLUSTER, 0)));
    assert_int_equal(inode_number(inode_parent(inode)), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_never_change),
        cmocka_unit_test(no_two_inodes_share_a_number),
        cmocka_unit_test(every_view_has_room_for_a_number),
        cmocka_unit_test(parents_lead_to_the_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
