/* What makes a cluster unhealthy, and how that is put. */
#include "fs/virtual/health.h"

#include <stdio.h>

#include "replication/metadata/client_table.h"
#include "tests/unit/metadata_sample.h"
#include "tests/unit/words.h"

enum { NOW_S = 1772366400 };

static struct metadata *metadata;
static struct cluster_status cluster_status;
static struct finding findings[8];
static size_t finding_count;

static void keep(void *context, const struct finding *finding)
{
    (void)context;
    assert_in_range(finding_count, 0, COUNT_OF(findings) - 1);
    assert_true(finding->problem.remedy[0]);
    findings[finding_count++] = *finding;
}

/* The kinds that are found, in order. */
static const char *assess(void)
{
    static char kinds[256];
    finding_count = 0;
    uint32_t count = health_assess(metadata, &cluster_status, keep, NULL);
    assert_int_equal(count, finding_count);
    kinds[0] = '\0';
    for (size_t i = 0, size = 0; i < count; i++, size = strlen(kinds))
        snprintf(kinds + size, sizeof kinds - size, "%s%s", i ? " " : "", findings[i].kind);
    return kinds;
}

static struct leadership *add_partition(const char *name)
{
    struct command command = {
        .type = COMMAND_CREATE_PARTITION, .replica_count = 3, .replicas = {1, 2, 3}};
    snprintf(command.name, sizeof command.name, "%s", name);
    assert_int_equal(sample_apply(metadata, 1, command).refusal, REFUSAL_NONE);
    return &metadata_partition_named(metadata, name)->leadership;
}

static int set_up(void **state)
{
    (void)state;
    metadata = sample_metadata(3);
    cluster_status =
        (struct cluster_status){.now_s = NOW_S, .self = 1, .controller = 2, .up = NODES(1, 2, 3)};
    for (node_id id = 1; id <= 3; id++)
        cluster_status.certificate_expiry_s[id] = NOW_S + CERTIFICATE_NOTICE_S + 1;
    add_partition("whole");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    metadata_free(metadata);
    return 0;
}

static void a_certificate_counts_from_its_last_thirty_days(void **state)
{
    (void)state;
    assert_string_equal(assess(), "");
    cluster_status.now_s++;
    assert_string_equal(assess(), "certificate-expiring");
    assert_problem_says(&findings[0].problem, "nodes 1,2,3 expire, the first at 2026-03-31T12");

    cluster_status.certificate_expiry_s[3] = cluster_status.now_s;
    cluster_status.up = NODES(1, 2);
    assert_string_equal(assess(), "certificate-expired node-down certificate-expiring");
    assert_int_equal(findings[0].nodes, NODES(3));
    assert_problem_says(&findings[1].problem, "renew the certificate that has expired");
}

static void a_client_counts_by_its_mount_with_the_oldest_certificate(void **state)
{
    (void)state;
    struct meta_client *web = client_table_add(metadata, CLIENT_ID_MIN, "web");
    web->certificate_expiry_s = NOW_S + CERTIFICATE_NOTICE_S + 1;
    assert_string_equal(assess(), "");

    struct command command = {.type = COMMAND_REGISTER,
                              .client = web->id,
                              .mount_id = 1,
                              .incarnation = 1,
                              .certificate_expiry_s = NOW_S + 1};
    metadata_apply(metadata, metadata->index + 1, &command);
    assert_string_equal(assess(), "certificate-expiring");
    assert_problem_says(&findings[0].problem, "client web expires at 2026-03-01T12:00:01");

    command.type = COMMAND_SET_EXPIRY;
    command.serial = 1;
    command.session_token = metadata->index;
    command.certificate_expiry_s = web->certificate_expiry_s;
    metadata_apply(metadata, metadata->index + 1, &command);
    assert_string_equal(assess(), "");

    client_table_add(metadata, CLIENT_ID_MIN + 1, "old")->certificate_expiry_s = NOW_S;
    assert_string_equal(assess(), "certificate-expired");
    client_table_named(metadata, "old")->removed = true;
    assert_string_equal(assess(), "");

    cluster_status.self = 0;
    cluster_status.certificate_expiry_s[0] = NOW_S + 1;
    assert_string_equal(assess(), "certificate-expiring");
}

static void a_node_that_never_started_has_no_certificate_to_expire(void **state)
{
    (void)state;
    cluster_status.certificate_expiry_s[3] = 0;
    cluster_status.up = NODES(1, 2);
    metadata->nodes[3]->state = NODE_STOPPED;
    metadata->nodes[3]->incarnation = 0;
    assert_string_equal(assess(), "node-down");
    assert_problem_says(&findings[0].problem, "has not joined yet");
}

static void a_stuck_node_is_told_from_a_silent_one(void **state)
{
    (void)state;
    cluster_status.up = NODES(1, 2);
    assert_string_equal(assess(), "node-down");
    assert_problem_says(&findings[0].problem, "cannot be reached");
    cluster_status.stalled = NODES(3);
    assert_string_equal(assess(), "node-down");
    assert_problem_says(&findings[0].problem, "check its disk");

    /* With no majority to fence it, it counts as up. */
    cluster_status.up = NODES(1, 2, 3);
    cluster_status.health[3].disk_hung = true;
    assert_string_equal(assess(), "node-down");
    assert_problem_says(&findings[0].problem, "its disk hangs");
}

static void nobody_is_asked_to_bring_back_a_replaced_node(void **state)
{
    (void)state;
    add_partition("p")->isr = NODES(1, 2);
    cluster_status.up = NODES(1, 2);
    cluster_status.certificate_expiry_s[3] = NOW_S;
    metadata->lost = NODES(3);
    metadata->nodes[3]->lost = true;
    metadata->nodes[3]->replacement = 4;
    assert_string_equal(assess(), "node-down out-of-sync");
    assert_problem_says(&findings[0].problem, "start node 4, which replaces it");
    assert_problem_says(&findings[1].problem, "wait for the replicas of node 3 to move");
}

static void a_controller_that_is_down_is_none(void **state)
{
    (void)state;
    cluster_status.up = NODES(1, 3);
    assert_string_equal(assess(), "node-down no-controller");
    assert_problem_says(&findings[1].problem, "wait a moment");
    cluster_status.up = NODES(1);
    cluster_status.controller = 0;
    assert_string_equal(assess(), "node-down node-down no-controller");
    assert_problem_says(&findings[2].problem, "run 2 of the voters (1,2,3)");
}

static void a_full_disk_is_the_remedy_for_its_replicas(void **state)
{
    (void)state;
    cluster_status.health[3] = (struct node_health){.disk_percent = 93, .disk_high = true};
    assert_string_equal(assess(), "disk-filling");
    metadata->full = NODES(3);
    add_partition("p")->isr = NODES(1, 2);
    assert_string_equal(assess(), "disk-full out-of-sync");
    assert_problem_says(&findings[1].problem, "make room on node 3");
}

static void a_spool_counts_once_its_lines_have_waited_a_minute(void **state)
{
    (void)state;
    cluster_status.health[3].spool_age_s = 59;
    assert_string_equal(assess(), "");
    cluster_status.health[3].spool_age_s = 61;
    assert_string_equal(assess(), "spool-waiting");
    assert_problem_says(&findings[0].problem, "61 seconds in the spool of node 3");
}

static void damage_is_reported_though_its_partition_is_not_known_here(void **state)
{
    (void)state;
    cluster_status.health[2] = (struct node_health){.damaged_count = 2, .damaged_partition = 99};
    assert_string_equal(assess(), "damage");
    assert_problem_says(&findings[0].problem, "not mended yet, in 2 partitions");
    cluster_status.health[2].damaged_partition = metadata->partitions->id;
    assess();
    assert_problem_says(&findings[0].problem, "in whole and 1 more partition");
}

static void a_partition_counts_under_its_worst_problem(void **state)
{
    (void)state;
    add_partition("behind")->isr = NODES(1, 2);
    add_partition("alone")->isr = NODES(1);
    struct leadership *lost = add_partition("lost");
    lost->leader = 0;
    lost->isr = 0;
    lost->elr = NODES(3);
    assert_string_equal(assess(), "leaderless below-min-isr out-of-sync");
    assert_string_equal(findings[0].problem.cause, "no leader, so no writes: lost");
    assert_int_equal(findings[0].nodes, NODES(3));
    assert_problem_says(&findings[1].problem, "wait for nodes 2,3");
    assert_string_equal(findings[2].problem.cause, "replicas out of sync: behind");
}

static void ten_thousand_partitions_make_one_finding(void **state)
{
    (void)state;
    for (int i = 1; i < PARTITIONS_MAX; i++) {
        char name[16];
        snprintf(name, sizeof name, "p-%d", i);
        add_partition(name)->isr = NODES(1, 2);
    }
    assert_string_equal(assess(), "out-of-sync");
    assert_string_equal(findings[0].problem.cause,
                        "replicas out of sync: p-1, p-2, p-3 and 9996 more partitions");
}

static void a_partition_that_grows_is_named_until_it_has_grown(void **state)
{
    (void)state;
    struct command command = {
        .type = COMMAND_CREATE_PARTITION, .name = "p", .replica_count = 2, .replicas = {1, 2}};
    assert_int_equal(sample_apply(metadata, 1, command).refusal, REFUSAL_NONE);
    struct meta_partition *partition = metadata_partition_named(metadata, "p");
    partition->leadership.automatic.factor = 3;
    assert_string_equal(assess(), "too-few-replicas");
    assert_int_equal(findings[0].nodes, NODES(3));

    command = (struct command){.type = COMMAND_ADD_REPLICA,
                               .partition = partition->id,
                               .partition_epoch = partition->leadership.partition_epoch,
                               .node = 3};
    assert_int_equal(sample_apply(metadata, 1, command).refusal, REFUSAL_NONE);
    assert_string_equal(assess(), "out-of-sync automatic-move");
    assert_problem_says(&findings[1].problem, "automatically: p");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_certificate_counts_from_its_last_thirty_days),
        TEST(a_client_counts_by_its_mount_with_the_oldest_certificate),
        TEST(a_node_that_never_started_has_no_certificate_to_expire),
        TEST(a_stuck_node_is_told_from_a_silent_one),
        TEST(nobody_is_asked_to_bring_back_a_replaced_node),
        TEST(a_controller_that_is_down_is_none),
        TEST(a_full_disk_is_the_remedy_for_its_replicas),
        TEST(a_spool_counts_once_its_lines_have_waited_a_minute),
        TEST(damage_is_reported_though_its_partition_is_not_known_here),
        TEST(a_partition_counts_under_its_worst_problem),
        TEST(a_partition_that_grows_is_named_until_it_has_grown),
        TEST(ten_thousand_partitions_make_one_finding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
