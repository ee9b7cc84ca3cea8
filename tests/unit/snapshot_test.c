/* The encoding of the whole metadata. */
#include "replication/metadata/snapshot.h"

#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

/* Partition 1 is "p", on nodes 1 to 3 of four, with files 1 and 2. Partition 2 is "q". */
static struct metadata *populated(void)
{
    static const struct command commands[] = {
        {.type = COMMAND_CREATE_PARTITION, .name = "p", .replica_count = 3, .replicas = {1, 2, 3}},
        {.type = COMMAND_CREATE_PARTITION, .name = "q"},
        {.type = COMMAND_CREATE_FILE, .partition = 1, .name = "f"},
        {.type = COMMAND_CREATE_FILE, .partition = 1, .name = "g"},
    };
    struct metadata *metadata = sample_metadata(4);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_int_equal(sample_apply(metadata, 1, commands[i]).refusal, REFUSAL_NONE);
    return metadata;
}

static int decode(struct slice bytes)
{
    struct metadata *metadata = NULL;
    int rc = snapshot_decode(bytes, &metadata);
    assert_int_equal(rc == 0, metadata != NULL);
    metadata_free(metadata);
    return rc;
}

/* Frees the metadata. */
static struct buffer encode(struct metadata *metadata)
{
    struct buffer bytes = {0};
    snapshot_encode(metadata, &bytes);
    metadata_free(metadata);
    return bytes;
}

static void only_a_whole_snapshot_of_this_version_decodes(void **state)
{
    (void)state;
    struct buffer bytes = encode(populated());
    assert_int_equal(decode(buffer_slice(&bytes)), 0);
    for (size_t size = 0; size < bytes.size; size++)
        assert_int_equal(decode((struct slice){bytes.data, size}), -EPROTO);
    buffer_append(&bytes, "", 1);
    assert_int_equal(decode(buffer_slice(&bytes)), -EPROTO);
    bytes.data[0]++;
    assert_int_equal(decode(buffer_slice(&bytes)), -EPROTONOSUPPORT);
    buffer_free(&bytes);
}

static void assert_refused(struct metadata *metadata)
{
    struct buffer bytes = encode(metadata);
    assert_int_equal(decode(buffer_slice(&bytes)), -EPROTO);
    buffer_free(&bytes);
}

static void an_impossible_leadership_is_refused(void **state)
{
    (void)state;
    const struct leadership impossible[] = {
        {.leader = 4, .isr = NODES(1, 4)},
        {.leader = 2, .isr = NODES(1)},
        {.leader = 0, .isr = NODES(1)},
        {.leader = 1, .isr = NODES(1), .successor = 2},
        {.leader = 1, .isr = NODES(1), .elr = NODES(1)},
        {.elr = NODES(2), .last_known = NODES(2)},
        {.last_known = NODES(4)},
        {.leader_epoch = 1, .unclean_epoch = 2},
        {.leader_epoch = INT32_MAX},
        {.leader_epoch = -2, .unclean_epoch = -2},
    };
    for (size_t i = 0; i < COUNT_OF(impossible); i++) {
        struct metadata *metadata = populated();
        struct leadership *leadership = &metadata_partition(metadata, 1)->leadership;
        struct leadership forged = impossible[i];
        forged.replica_count = leadership->replica_count;
        memcpy(forged.replicas, leadership->replicas, sizeof forged.replicas);
        *leadership = forged;
        assert_refused(metadata);
    }
}

static void names_and_ids_that_could_collide_are_refused(void **state)
{
    (void)state;
    struct metadata *metadata = populated();
    metadata->next_partition_id--;
    assert_refused(metadata);

    metadata = populated();
    metadata->next_file_id--;
    assert_refused(metadata);

    for (const char *letter = "p."; *letter; letter++) {
        metadata = populated();
        metadata_partition(metadata, 2)->name[0] = *letter;
        assert_refused(metadata);
    }
    for (const char *letter = "f/"; *letter; letter++) {
        metadata = populated();
        metadata_file(metadata, 2)->name[0] = *letter;
        assert_refused(metadata);
    }
}

/* A field that matters but is not encoded would make the two part. */
static void a_restored_node_goes_on_as_the_others_do(void **state)
{
    (void)state;
    struct random random = {2};
    struct metadata *steady = sample_metadata(5);
    struct metadata *restored = sample_copy(steady);
    for (int i = 0; i < 5000; i++) {
        struct command command = sample_command(steady, &random);
        metadata_apply(steady, steady->index + 1, &command);
        metadata_apply(restored, restored->index + 1, &command);
        assert_true(sample_equal(steady, restored));

        struct metadata *next = sample_copy(restored);
        metadata_free(restored);
        restored = next;
    }
    metadata_free(steady);
    metadata_free(restored);
}

static void the_largest_cluster_round_trips(void **state)
{
    (void)state;
    struct metadata *metadata = sample_metadata(NODES_MAX);
    struct metadata *copy = sample_copy(metadata);
    assert_int_equal(copy->live, UINT64_MAX);
    assert_true(copy->nodes[VOTERS_MAX]->voter && !copy->nodes[VOTERS_MAX + 1]->voter);
    metadata_free(metadata);
    metadata_free(copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_snapshot_of_this_version_decodes),
        cmocka_unit_test(an_impossible_leadership_is_refused),
        cmocka_unit_test(names_and_ids_that_could_collide_are_refused),
        cmocka_unit_test(a_restored_node_goes_on_as_the_others_do),
        cmocka_unit_test(the_largest_cluster_round_trips),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
