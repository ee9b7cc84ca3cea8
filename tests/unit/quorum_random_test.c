/* Seeded runs of crashes, power cuts, damage, partitions, duplicated messages and changes of
 * members. The group checks safety throughout; at the end the faults stop, and the quorum must work
 * again.
 *
 *     quorum_random_test [FIRST_SEED COUNT] */
#include <inttypes.h>

#include "replication/base/roster.h"
#include "tests/unit/quorum_group.h"

enum { ACTIONS = 300 };

static uint64_t first_seed = 1, seed_count = 60, current_seed;

struct run {
    struct group *group;
    node_id victim; /* The one node whose disk flips bits. */
    bool changing;
};

static void stop(struct group *group, struct group_node *node)
{
    struct random *random = &group->random;
    if (random_percent(random, 50))
        node->known_applied = MAX(node->known_applied, node->applied);
    if (random_percent(random, 50))
        group_kill(group, node->id);
    else
        group_vanish(group, node->id);

    node->disk->faults = (struct sim_disk_faults){0};
    sim_disk_crash_after(node->disk, NEVER);
    if (random_percent(random, 50))
        sim_disk_power_cut(node->disk, POWER_CUT_RANDOM);
    else
        sim_disk_revive(node->disk);
}

static void start(struct group *group, struct group_node *node)
{
    if (group_open(group, node->id) == 0)
        return;
    if (!node->disk->dead)
        fail_msg("node %u: %s", node->id, node->problem.cause);
    stop(group, node);
}

/* Only a node that has just started well is damaged, so that no torn write adds to the damage. */
static void damage(struct group *group, struct group_node *node)
{
    stop(group, node);
    start(group, node);
    group_vanish(group, node->id);
    free(sim_disk_flip_random(node->disk, random_percent(&group->random, 70) ? "journal" : "vote"));
    start(group, node);
}

static void disturb(struct run *run, struct group_node *node)
{
    struct group *group = run->group;
    struct random *random = &group->random;
    switch (random_below(random, 12)) {
    case 0:
        stop(group, node);
        break;
    case 1:
        sim_disk_crash_after(node->disk, random_below(random, 20));
        break;
    case 2:
        if (node->quorum)
            node->disk->faults = (struct sim_disk_faults){.write = 5, .sync = 10};
        break;
    case 3:
        group_split(group, random_next(random));
        break;
    case 4:
        node->deaf_to = random_next(random);
        break;
    case 5:
        group->loss_percent = random_between(random, 0, 20);
        group->duplicate_percent = random_between(random, 0, 20);
        break;
    case 6:
        group_tell(group, node->id,
                   (struct quorum_event){.kind = QUORUM_PEER_GONE, .peer = node->leader});
        break;
    case 7:
        group_tell(group, node->leader, (struct quorum_event){.kind = QUORUM_RETIRE});
        break;
    case 8:
        if (run->victim)
            damage(group, &group->nodes[run->victim]);
        break;
    default:
        group_split(group, 0);
    }
}

static void change_plan(struct run *run)
{
    struct group *group = run->group;
    nodeset all = roster_ids(group->size);
    nodeset voters = random_next(&group->random) & all;
    nodeset members = voters | (random_next(&group->random) & all);
    if (voters)
        group->plan = (struct quorum_plan){members, members, voters};
}

static void act(struct run *run)
{
    struct group *group = run->group;
    struct random *random = &group->random;
    if (run->changing && random_percent(random, 10))
        change_plan(run);
    if (random_percent(random, 40))
        disturb(run, &group->nodes[random_between(random, 1, group->size)]);

    for (node_id id = 1; id <= group->size; id++) {
        struct group_node *node = &group->nodes[id];
        if (node->quorum && node->failed) {
            assert_true(node->disk->dead || node->disk->faults.sync);
            stop(group, node);
        }
        if (!node->quorum && random_percent(random, 30))
            start(group, node);
        if (node->warnings > 0)
            assert_int_not_equal(node->problem.code, -EPROTO);
        for (uint64_t count = random_below(random, 4); count > 0; count--)
            group_propose(group, id, random_between(random, 8, 200));
    }
    group_run(group,
              random_percent(random, 80) ? random_below(random, 6) : random_below(random, 700));
}

/* Returns a digest of all that was sent. */
static uint32_t run_seed(uint64_t seed)
{
    static const uint32_t sizes[] = {3, 5, 3, 2, 7, 4, 3, 1};
    current_seed = seed;
    struct group *group = group_new(sizes[seed % COUNT_OF(sizes)], seed);
    struct run run = {group, group->size > 1 ? random_between(&group->random, 1, group->size) : 0,
                      seed % 3 == 0};
    if (run.changing) {
        run.victim = 0; /* It might become the only voter, whose damage nobody can mend. */
        group->founder_count = random_between(&group->random, 1, group->size);
    }
    group->snapshot_entries = random_between(&group->random, 1, 60);
    for (int i = 0; i < ACTIONS; i++)
        act(&run);

    /* Nodes that have retired, or whose disks are doomed, start again. */
    group_split(group, 0);
    group->loss_percent = group->duplicate_percent = 0;
    nodeset all = roster_ids(group->size);
    group->plan = (struct quorum_plan){run.changing ? all : 0, all, all};
    for (node_id id = 1; id <= group->size; id++)
        stop(group, &group->nodes[id]);
    group_start(group);
    group_run(group, 2000);
    group_commit(group, 3);

    /* Nothing that any node ever applied is missing. */
    assert_int_equal(group->nodes[1].applied + 1, group->digests.size / sizeof(uint64_t));
    uint32_t digest = group->traffic_digest;
    group_free(group);
    current_seed = 0;
    return digest;
}

static void faults_lose_nothing_and_the_quorum_recovers(void **state)
{
    (void)state;
    for (uint64_t i = 0; i < seed_count; i++)
        run_seed(first_seed + i);
}

static void a_seed_replays_exactly(void **state)
{
    (void)state;
    assert_int_equal(run_seed(8), run_seed(8));
    assert_int_not_equal(run_seed(8), run_seed(16));
}

static int name_failed_seed(void **state)
{
    (void)state;
    if (current_seed)
        print_error("the seed was %" PRIu64 "\n", current_seed);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(faults_lose_nothing_and_the_quorum_recovers, name_failed_seed),
        cmocka_unit_test_teardown(a_seed_replays_exactly, name_failed_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
