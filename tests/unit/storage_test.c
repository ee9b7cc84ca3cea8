/* What a node stores about itself, across crashes, reboots and damage. */
#include "replication/replica/storage.h"

#include "replication/base/checksum.h"
#include "replication/node/version_store.h"
#include "tests/sim/disk.h"
#include "tests/unit/words.h"

#define IDENTITY "/data/identity"
#define APPLIED "/data/applied"

enum { COPY_BYTES = 4 * KIB, LOG_ENVELOPE_HEAD_BYTES = 6 };

static struct sim_disk *disk;
static struct storage_identity offered;
static struct storage storage;
static struct problem problem;

static void stop(void)
{
    storage_close(&storage);
    storage = (struct storage){.applied_fd = -1};
}

static int start(void)
{
    stop();
    offered.storage_id++; /* Each start offers a new one. */
    return storage_open(&storage, &disk->disk, "/data", &offered, &problem);
}

static void cut_power(enum power_cut cut)
{
    stop();
    sim_disk_power_cut(disk, cut);
    offered.boot_id[0]++;
}

static void save(void)
{
    assert_int_equal(storage_save(&storage, &problem), 0);
}

/* A node that has started once, with storage id 1, and applied 7 entries. */
static void found(uint64_t seed)
{
    disk = sim_disk_new(seed);
    offered = (struct storage_identity){.cluster = "ours", .node = 2, .boot_id = "a"};
    storage = (struct storage){.applied_fd = -1};
    assert_int_equal(start(), 0);
    storage.identity.has_quorum_store = true;
    save();
    assert_int_equal(storage_write_applied(&storage, 7, true), 0);
}

static int set_up(void **state)
{
    (void)state;
    found(1);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    stop();
    assert_int_equal(disk->open_count, 0);
    sim_disk_free(disk);
    return 0;
}

static void assert_refused(int code, const char *words)
{
    struct slice before = sim_disk_peek(disk, IDENTITY);
    uint32_t sum = checksum(0, before.data, before.size);
    assert_int_equal(start(), code);
    assert_problem_says(&problem, words);
    struct slice after = sim_disk_peek(disk, IDENTITY);
    assert_int_equal(checksum(0, after.data, after.size), sum);
}

/* Makes the record at `position` one of a later version, with a good checksum. */
static void raise_version(const char *path, size_t position)
{
    struct slice file = sim_disk_peek(disk, path);
    uint8_t *record = memory_copy(file.data + position, file.size - position);
    size_t size = (size_t)LOG_ENVELOPE_HEAD_BYTES + record[4];
    record[LOG_ENVELOPE_HEAD_BYTES]++;
    uint32_t sum = checksum(0, record + sizeof sum, size - sizeof sum);
    for (size_t i = 0; i < sizeof sum; i++)
        record[i] = (uint8_t)(sum >> 8 * i);

    int fd = disk->disk.open(&disk->disk, path, DISK_WRITE);
    assert_int_equal(disk->disk.write(&disk->disk, fd, record, size, position), 0);
    disk->disk.close(&disk->disk, fd);
    free(record);
}

static void a_crash_begins_an_incarnation_and_raises_no_doubt(void **state)
{
    (void)state;
    assert_int_equal(storage_write_applied(&storage, 8, false), 0);
    assert_int_equal(start(), 0);
    assert_int_equal(storage.identity.incarnation, 2);
    assert_int_equal(storage.identity.storage_id, 1);
    assert_int_equal(storage.applied, 8);
    assert_false(storage.identity.rebooted);
}

static void a_reboot_is_remembered_until_it_is_told(void **state)
{
    (void)state;
    cut_power(POWER_CUT_DROP);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(start(), 0);
        assert_true(storage.identity.rebooted);
    }
    storage.identity.rebooted = false;
    save();
    assert_int_equal(start(), 0);
    assert_false(storage.identity.rebooted);
}

static void the_clean_mark_excuses_one_reboot(void **state)
{
    (void)state;
    storage.identity.clean = true;
    save();
    cut_power(POWER_CUT_DROP);
    assert_int_equal(start(), 0);
    assert_false(storage.identity.rebooted);

    cut_power(POWER_CUT_DROP);
    assert_int_equal(start(), 0);
    assert_true(storage.identity.rebooted);
}

static void another_nodes_directory_is_refused(void **state)
{
    (void)state;
    offered.node = 3;
    assert_refused(-EINVAL, "node 2 of this cluster");
    offered.node = 2;
    offered.cluster[0]++;
    assert_refused(-EINVAL, "node 2 of another cluster");
}

static void a_flip_anywhere_in_one_copy_is_mended(void **state)
{
    (void)state;
    size_t size = (size_t)LOG_ENVELOPE_HEAD_BYTES + sim_disk_peek(disk, IDENTITY).data[4];
    for (uint32_t i = 0; i < 2 * size; i++) {
        assert_true(sim_disk_flip(disk, IDENTITY, i % 2 * COPY_BYTES + i / 2));
        assert_int_equal(start(), 0);
        assert_int_equal(storage.identity.incarnation, i + 2);
        assert_false(storage.identity.rebooted);
    }
}

static void an_identity_that_cannot_be_read_is_refused(void **state)
{
    (void)state;
    assert_true(sim_disk_flip(disk, IDENTITY, 10));
    assert_true(sim_disk_flip(disk, IDENTITY, COPY_BYTES + 10));
    assert_refused(-EBADMSG, "damaged in both");

    static const uint8_t zeros[2 * COPY_BYTES + 1];
    for (size_t size = 0; size <= sizeof zeros; size += sizeof zeros) {
        assert_int_equal(
            disk_replace(&disk->disk, "/data", "identity", (struct slice){zeros, size}), 0);
        assert_refused(-EBADMSG, "damaged in both");
    }
}

static void an_identity_is_made_afresh_only_in_an_empty_directory(void **state)
{
    (void)state;
    static const char *const traces[] = {"/data/partitions/orders.1", "/data/quorum/vote"};
    assert_int_equal(disk->disk.remove(&disk->disk, IDENTITY), 0);
    for (size_t i = 0; i < COUNT_OF(traces); i++) {
        assert_int_equal(disk_ensure_directory(&disk->disk, traces[i]), 0);
        assert_refused(-EBADMSG, "missing");
        assert_int_equal(disk->disk.remove(&disk->disk, traces[i]), 0);
    }
    assert_int_equal(start(), 0);
    assert_int_equal(storage.identity.storage_id, offered.storage_id);
}

static void a_later_version_in_either_copy_is_refused(void **state)
{
    (void)state;
    raise_version(IDENTITY, COPY_BYTES);
    assert_refused(-EPROTONOSUPPORT, "unknown format version");
}

static void a_later_version_of_the_applied_index_is_refused(void **state)
{
    (void)state;
    raise_version(APPLIED, 0);
    assert_refused(-EPROTONOSUPPORT, "applied has an unknown format version");
}

static void a_lost_applied_index_puts_every_log_in_doubt(void **state)
{
    (void)state;
    for (uint64_t position = 0; position <= sim_disk_peek(disk, APPLIED).size; position++) {
        if (!sim_disk_flip(disk, APPLIED, position))
            assert_int_equal(disk->disk.remove(&disk->disk, APPLIED), 0);
        assert_int_equal(start(), 0);
        assert_true(storage.identity.rebooted);
        assert_int_equal(storage.applied, 0);
        storage.identity.rebooted = false;
        save();
    }
}

static void disk_errors_are_named_and_a_full_disk_is_none(void **state)
{
    (void)state;
    disk->faults = (struct sim_disk_faults){.read = 100};
    assert_refused(-EIO, "cannot read the data directory /data");
    disk->faults = (struct sim_disk_faults){.sync = 100};
    assert_int_equal(start(), -EIO);
    assert_problem_says(&problem, "cannot write to the data directory /data");

    disk->faults = (struct sim_disk_faults){0};
    disk->capacity_bytes = disk->used_bytes;
    assert_int_equal(start(), 0);
}

static void no_run_of_power_cuts_loses_the_identity(void **state)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        tear_down(state);
        found(seed);
        struct random random = {seed};
        uint32_t incarnation = 1;
        for (int i = 0; i < 10; i++) {
            sim_disk_crash_after(disk, random_below(&random, 20));
            if (start() == 0) {
                assert_true(storage.identity.incarnation > incarnation);
                incarnation = storage.identity.incarnation;
            }
            cut_power(POWER_CUT_RANDOM);
        }
        assert_int_equal(start(), 0);
        assert_true(storage.identity.incarnation > incarnation);
        assert_int_equal(storage.identity.storage_id, 1);
    }
}

static void nor_does_a_run_of_failed_syncs(void **state)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        tear_down(state);
        found(seed);
        disk->faults.sync = 60;
        for (int i = 0; i < 6; i++)
            start();
        disk->faults.sync = 0;
        cut_power(POWER_CUT_RANDOM);
        assert_int_equal(start(), 0);
        assert_int_equal(storage.identity.storage_id, 1);
    }
}

/* Release 1.0.0 starts, which raises the revision by one. Its record has the same fields. */
static void run_release_1(void)
{
    struct two_copy_file file = storage.identity_file;
    struct storage_identity *identity = &storage.identity;
    struct buffer record = {0};
    struct codec codec = storage_envelope_begin(&record);
    codec_u64(&codec, &(uint64_t){identity->revision + 1});
    codec_string(&codec, identity->cluster, sizeof identity->cluster);
    codec_node(&codec, &identity->node);
    codec_u64(&codec, &identity->storage_id);
    codec_u32(&codec, &(uint32_t){identity->incarnation + 1});
    codec_string(&codec, identity->boot_id, sizeof identity->boot_id);
    for (int flag = 0; flag < 3; flag++)
        codec_bool(&codec, &(bool){flag == 0});
    storage_envelope_finish(&record);
    assert_int_equal(two_copy_file_write(&file, buffer_slice(&record)), 0);
    buffer_free(&record);
}

/* Starts as a node does, and returns the last incarnation that its chain claims. */
static uint32_t start_with_versions(void)
{
    struct version_table table;
    struct two_copy_file file;
    stop();
    assert_int_equal(storage_identify(&storage, &disk->disk, "/data", &offered, &problem), 0);
    assert_int_equal(version_store_read(&storage, &table, &problem), 0);
    assert_int_equal(version_store_discard_outdated(&storage, &table, &problem), 0);
    assert_int_equal(start(), 0);
    assert_int_equal(version_store_open(&file, &storage, &table, &problem), 0);
    return storage_chain_latest(&table.chain).incarnation.number;
}

static void starts_count_unregistered_only_under_release_1(void **state)
{
    (void)state;
    run_release_1();
    assert_int_equal(start_with_versions(), 2);
    assert_int_equal(start_with_versions(), 2);

    /* The upgrade is given up, and later made again. */
    run_release_1();
    assert_int_equal(start_with_versions(), 5);
    assert_int_equal(start_with_versions(), 5);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_crash_begins_an_incarnation_and_raises_no_doubt),
        TEST(a_reboot_is_remembered_until_it_is_told),
        TEST(the_clean_mark_excuses_one_reboot),
        TEST(another_nodes_directory_is_refused),
        TEST(a_flip_anywhere_in_one_copy_is_mended),
        TEST(an_identity_that_cannot_be_read_is_refused),
        TEST(an_identity_is_made_afresh_only_in_an_empty_directory),
        TEST(a_later_version_in_either_copy_is_refused),
        TEST(a_later_version_of_the_applied_index_is_refused),
        TEST(a_lost_applied_index_puts_every_log_in_doubt),
        TEST(disk_errors_are_named_and_a_full_disk_is_none),
        TEST(no_run_of_power_cuts_loses_the_identity),
        TEST(nor_does_a_run_of_failed_syncs),
        TEST(starts_count_unregistered_only_under_release_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
