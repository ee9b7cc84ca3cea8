/* What `isrfs init` writes, and what a node makes of it. */
#include "replication/host/directory.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "replication/host/cluster_file.h"
#include "replication/host/process.h"
#include "replication/net/tls.h"
#include "tests/unit/temporary.h"
#include "tests/unit/words.h"
#include "tools/lib/bootstrap.h"

struct fixture {
    char *root;
    char path[PATH_MAX];
    struct cluster cluster;
    struct node_directory directory;
    struct problem problem;
};

static int setup(void **state)
{
    struct fixture *fixture = *state = memory_zeroed(sizeof *fixture);
    fixture->root = temporary_new();
    return 0;
}

static int teardown(void **state)
{
    struct fixture *fixture = *state;
    temporary_free(fixture->root);
    free(fixture);
    return 0;
}

/* Valid until the next call. */
static const char *at(struct fixture *fixture, const char *name)
{
    snprintf(fixture->path, sizeof fixture->path, "%s/%s", fixture->root, name);
    return fixture->path;
}

static int found(struct fixture *fixture, const char *name, const char *settings_text)
{
    struct cluster *cluster = memset(&fixture->cluster, 0, sizeof *cluster);
    struct problem *problem = &fixture->problem;
    struct node_settings settings;
    settings_node_defaults(&settings);
    assert_int_equal(
        settings_parse(slice_of(settings_text), &cluster->defaults, &settings, problem), 0);
    assert_int_equal(cluster_file_add_node(cluster, "alpha.example:7420", problem), 0);
    assert_int_equal(cluster_file_add_node(cluster, "[2001:db8::2]:7420", problem), 0);
    return bootstrap_write(at(fixture, name), cluster, &settings, problem);
}

static int read_node(struct fixture *fixture, const char *name, const char *overrides)
{
    return node_directory_read(at(fixture, name), slice_of(overrides), &fixture->directory,
                               &fixture->problem);
}

static void move(struct fixture *fixture, const char *from, const char *to)
{
    char *source = memory_string(at(fixture, from));
    assert_int_equal(rename(source, at(fixture, to)), 0);
    free(source);
}

static void a_node_directory_is_self_contained(void **state)
{
    struct fixture *fixture = *state;
    const struct node_directory *directory = &fixture->directory;
    assert_int_equal(found(fixture, "deep/c", "acks=1"), 0);
    move(fixture, "deep/c/2", "moved");

    assert_int_equal(read_node(fixture, "moved", ""), 0);
    assert_int_equal(directory->self, 2);
    assert_memory_equal(&directory->cluster.defaults, &fixture->cluster.defaults,
                        sizeof fixture->cluster.defaults);
    assert_string_equal(directory->cluster.id, fixture->cluster.id);
    assert_int_equal(directory->cluster.founded_ns, fixture->cluster.founded_ns);
    assert_string_equal(directory->cluster.address[1], "alpha.example:7420");
    assert_string_equal(directory->settings.listen, "[2001:db8::2]:7420");
    assert_string_equal(directory->settings.data_dir, at(fixture, "moved/data"));

    struct tls *tls;
    assert_int_equal(
        tls_open(at(fixture, "moved"), directory->cluster.id, 2, &tls, &fixture->problem), 0);
    int64_t days = (tls_expiry_s(tls) - directory->cluster.founded_ns / 1000000000) / 86400;
    assert_in_range(days, 3652, 3653);
    tls_close(tls);
}

static void keys_are_private_and_the_authority_stays_behind(void **state)
{
    struct fixture *fixture = *state;
    mode_t mask = umask(0);
    assert_int_equal(found(fixture, "c", ""), 0);
    umask(mask);
    struct stat status;
    assert_int_equal(stat(at(fixture, "c/ca.key"), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(stat(at(fixture, "c/1/node.key"), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(stat(at(fixture, "c/1/ca.key"), &status), -1);
}

static void overrides_win_over_the_file(void **state)
{
    struct fixture *fixture = *state;
    const struct node_settings *settings = &fixture->directory.settings;
    assert_int_equal(found(fixture, "c", "data.dir=\"it's #1\"\nnode.timeout.ms=5s"), 0);
    assert_int_equal(read_node(fixture, "c/1", ""), 0);
    assert_string_equal(settings->data_dir, at(fixture, "c/1/it's #1"));
    assert_int_equal(settings->timeout_ms, 5000);

    assert_int_equal(read_node(fixture, "c/1", "data.dir=here\nnode.timeout.ms=7s"), 0);
    assert_int_equal(settings->timeout_ms, 7000);
    char *working = getcwd(NULL, 0);
    char *expected = memory_format("%s/here", working);
    assert_string_equal(settings->data_dir, expected);
    free(expected);
    free(working);
}

static void a_cluster_is_never_overwritten(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(found(fixture, "c", ""), 0);
    struct cluster first = fixture->cluster;
    assert_int_equal(found(fixture, "c", ""), -EEXIST);
    assert_problem_says(&fixture->problem, "already exists");
    assert_int_equal(read_node(fixture, "c/1", ""), 0);
    assert_string_equal(fixture->directory.cluster.id, first.id);
}

static void a_failure_half_way_leaves_nothing(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(mkdir(at(fixture, "c"), 0700), 0);
    temporary_write(fixture->root, "c/2", "in the way");
    assert_int_equal(found(fixture, "c", ""), -EEXIST);
    assert_int_equal(unlink(at(fixture, "c/2")), 0);
    assert_int_equal(rmdir(at(fixture, "c")), 0);
}

static void addresses_are_distinct_reachable_and_few(void **state)
{
    struct fixture *fixture = *state;
    struct cluster *cluster = &fixture->cluster;
    struct problem *problem = &fixture->problem;
    assert_int_equal(cluster_file_add_node(cluster, "alpha:1", problem), 0);
    assert_int_equal(cluster_file_add_node(cluster, "ALPHA:01", problem), -EINVAL);
    assert_problem_says(problem, "nodes 1 and 2");
    assert_int_equal(cluster_file_add_node(cluster, "0.0.0.0:7420", problem), -EINVAL);
    assert_problem_says(problem, "listen=0.0.0.0:7420");
    for (int port = 2; port <= NODES_MAX + 1; port++) {
        char address[32];
        snprintf(address, sizeof address, "alpha:%d", port);
        assert_int_equal(cluster_file_add_node(cluster, address, problem),
                         port <= NODES_MAX ? 0 : -EINVAL);
    }
    assert_problem_says(problem, "64 nodes");
}

static void a_bad_directory_is_refused_by_name(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(found(fixture, "c", ""), 0);
    assert_int_equal(read_node(fixture, "nowhere", ""), -ENOENT);
    assert_problem_says(&fixture->problem, "nowhere/cluster.json");
    assert_int_equal(read_node(fixture, "c", ""), -EINVAL);
    assert_problem_says(&fixture->problem, "/c/1");
    assert_int_equal(read_node(fixture, "c/1", "lisen=a:1"), -EINVAL);
    assert_problem_says(&fixture->problem, "--set: 'lisen=a:1'");

    temporary_write(fixture->root, "c/1/isrfs.conf", "\nnode.timeout.ms=soon\n");
    assert_int_equal(read_node(fixture, "c/1", ""), -EINVAL);
    assert_problem_says(&fixture->problem, "isrfs.conf: line 2, 'node.timeout.ms=soon'");
    temporary_write(fixture->root, "c/1/cluster.json", "{\"version\": 3}");
    assert_int_equal(read_node(fixture, "c/1", ""), -EPROTONOSUPPORT);
    assert_problem_says(&fixture->problem, "version 3");
    temporary_write(fixture->root, "c/1/cluster.json", "{\"version\": 1, \"clus");
    assert_int_equal(read_node(fixture, "c/1", ""), -EINVAL);
    assert_problem_says(&fixture->problem, "cluster.json: line 1");
}

static void assert_credentials_refused(struct fixture *fixture, const char *words)
{
    struct tls *tls;
    assert_true(tls_open(at(fixture, "c/1"), fixture->cluster.id, 1, &tls, &fixture->problem) < 0);
    assert_problem_says(&fixture->problem, words);
}

static void mixed_up_credentials_are_refused(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(found(fixture, "other", ""), 0);
    assert_int_equal(found(fixture, "c", ""), 0);
    move(fixture, "c/2/node.key", "c/1/node.key");
    assert_credentials_refused(fixture, "does not match node.key");
    move(fixture, "other/ca.pem", "c/1/ca.pem");
    assert_credentials_refused(fixture, "not signed by ca.pem");
    move(fixture, "c/2/node.pem", "c/1/node.pem");
    assert_credentials_refused(fixture, "another node");
    move(fixture, "other/1/node.pem", "c/1/node.pem");
    assert_credentials_refused(fixture, "not of this cluster");
    temporary_write(fixture->root, "c/1/node.key", "");
    assert_credentials_refused(fixture, "node.key does not hold");
    move(fixture, "c/1/ca.pem", "gone");
    assert_credentials_refused(fixture, "ca.pem: No such file");
}

static void a_boot_id_is_short_text(void **state)
{
    struct fixture *fixture = *state;
    char id[BOOT_ID_BYTES_MAX + 1];
    temporary_write(fixture->root, "boot", "abc\r\n");
    assert_int_equal(process_read_boot_id(at(fixture, "boot"), id, &fixture->problem), 0);
    assert_string_equal(id, "abc");
    temporary_write(fixture->root, "boot", "\n");
    assert_int_equal(process_read_boot_id(at(fixture, "boot"), id, &fixture->problem), -EINVAL);
    assert_int_equal(process_read_boot_id(at(fixture, "none"), id, &fixture->problem), -ENOENT);
    assert_problem_says(&fixture->problem, "boot.id.file");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

static void a_small_retention_that_release_1_wrote_still_opens(void **state)
{
    (void)state;
    static const char text[] =
        "{\"version\": 1, \"cluster\": \"%0*d\", \"founded_ns\": 1, \"node\": 1, "
        "\"addresses\": [\"127.0.0.1:7421\"], \"defaults\": [\"retention.ms=365\"]}";
    char *json = memory_format(text, CLUSTER_ID_BYTES, 0);
    struct cluster cluster;
    node_id self;
    struct problem problem;
    assert_int_equal(cluster_file_parse(slice_of(json), &cluster, &self, &problem), 0);
    assert_int_equal(cluster.defaults.value[SETTING_RETENTION_MS], 365);
    free(json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_node_directory_is_self_contained),
        TEST(keys_are_private_and_the_authority_stays_behind),
        TEST(overrides_win_over_the_file),
        TEST(a_cluster_is_never_overwritten),
        TEST(a_failure_half_way_leaves_nothing),
        TEST(addresses_are_distinct_reachable_and_few),
        TEST(a_bad_directory_is_refused_by_name),
        TEST(mixed_up_credentials_are_refused),
        TEST(a_boot_id_is_short_text),
        cmocka_unit_test(a_small_retention_that_release_1_wrote_still_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
