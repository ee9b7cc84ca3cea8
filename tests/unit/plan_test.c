#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "tests/unit/metadata_sample.h"
#include "tools/lib/plan.h"

#include <cmocka.h>

/* "123 !21" is two partitions, of which the second is fixed. Returns the plan in the same form. */
static const char *balanced(const char *text, nodeset hosts)
{
    struct plan_entry entries[16] = {0};
    size_t count = 0;
    for (const char *at = text; *at; at++) {
        struct plan_entry *entry = &entries[count];
        if (*at == ' ')
            count++;
        else if (*at == '!')
            entry->fixed = true;
        else
            entry->placement.nodes[entry->placement.count++] = (node_id)(*at - '0');
    }
    plan_balance(entries, ++count, hosts);

    static char result[128];
    char *end = result;
    for (size_t i = 0; i < count; i++) {
        end = stpcpy(stpcpy(end, i ? " " : ""), entries[i].fixed ? "!" : "");
        for (uint32_t slot = 0; slot < entries[i].placement.count; slot++)
            *end++ = (char)('0' + entries[i].placement.nodes[slot]);
    }
    *end = '\0';
    return result;
}

static void what_is_even_stays(void **state)
{
    (void)state;
    assert_string_equal(balanced("123 231 312 123", NODES(1, 2, 3)), "123 231 312 123");
    assert_string_equal(balanced("12", NODES(1, 2, 3, 4)), "12");
    plan_balance(NULL, 0, NODES(1, 2));
}

static void leads_are_evened_without_copying(void **state)
{
    (void)state;
    assert_string_equal(balanced("12 12", NODES(1, 2)), "21 12");
}

static void a_lead_travels_along_a_chain(void **state)
{
    (void)state;
    /* Node 3 shares no partition with node 1, and node 2 has no lead to spare. */
    assert_string_equal(balanced("12 !1 23 !43", NODES(1, 2, 3)), "21 !1 32 !43");
}

static void a_replica_takes_its_lead_along_only_if_that_helps(void **state)
{
    (void)state;
    assert_string_equal(balanced("12 12", NODES(1, 2, 3)), "32 12");
    assert_string_equal(balanced("12 21", NODES(1, 2, 3)), "12 23");
}

static void fixed_partitions_and_other_nodes_are_left_alone(void **state)
{
    (void)state;
    assert_string_equal(balanced("!1 !1 !1 1", NODES(1, 2)), "!1 !1 !1 2");
    assert_string_equal(balanced("1 1 1 1", NODES(2, 3)), "1 1 1 1");
    assert_string_equal(balanced("1 1 1 1", NODES(1)), "1 1 1 1");
}

struct loads {
    uint32_t replicas[NODES_MAX + 1];
    uint32_t leads[NODES_MAX + 1];
};

static struct loads loads_of(const struct plan_entry *entries, size_t count)
{
    struct loads loads = {0};
    for (size_t i = 0; i < count; i++) {
        loads.leads[entries[i].placement.nodes[0]]++;
        NODESET_FOREACH(id, placement_set(&entries[i].placement))
            loads.replicas[id]++;
    }
    return loads;
}

static uint32_t spread(const uint32_t *load, nodeset hosts)
{
    uint32_t least = UINT32_MAX, most = 0;
    NODESET_FOREACH(id, hosts) {
        least = MIN(least, load[id]);
        most = MAX(most, load[id]);
    }
    return most - least;
}

/* Each node must come up to the lower even share, and each down to the higher. */
static uint32_t fewest_copies(const uint32_t *load, nodeset hosts, uint32_t total)
{
    uint32_t low = total / nodeset_count(hosts), high = low + (total % nodeset_count(hosts) > 0);
    uint32_t lacking = 0, excess = 0;
    NODESET_FOREACH(id, hosts) {
        lacking += low - MIN(low, load[id]);
        excess += load[id] - MIN(high, load[id]);
    }
    return MAX(lacking, excess);
}

static void check_append_watch(struct random *random, size_t count, uint32_t factor,
                               uint32_t old_nodes, uint32_t new_nodes)
{
    nodeset hosts = ~(nodeset)0 >> (NODES_MAX - new_nodes);
    struct plan_entry *before = memory_zeroed(count * sizeof *before);
    for (size_t i = 0; i < count; i++) {
        struct placement *placement = &before[i].placement;
        for (nodeset left = hosts >> (new_nodes - old_nodes); placement->count < factor;) {
            placement->nodes[placement->count] = random_node(random, left);
            left &= ~nodeset_of(placement->nodes[placement->count++]);
        }
    }
    struct plan_entry *after = memory_copy(before, count * sizeof *before);
    plan_balance(after, count, hosts);

    uint32_t copies = 0;
    for (size_t i = 0; i < count; i++) {
        nodeset replicas = placement_set(&after[i].placement);
        assert_int_equal(nodeset_count(replicas & hosts), factor);
        copies += nodeset_count(replicas & ~placement_set(&before[i].placement));
    }
    struct loads old = loads_of(before, count), now = loads_of(after, count);
    assert_int_equal(copies, fewest_copies(old.replicas, hosts, (uint32_t)count * factor));
    assert_in_range(spread(now.replicas, hosts), 0, 1);
    assert_in_range(spread(now.leads, hosts), 0, 1);

    memcpy(before, after, count * sizeof *before);
    plan_balance(after, count, hosts);
    assert_memory_equal(before, after, count * sizeof *before);
    free(after);
    free(before);
}

static void any_cluster_ends_even_with_the_fewest_copies(void **state)
{
    (void)state;
    struct random random = {1};
    for (int round = 0; round < 500; round++) {
        uint32_t old_nodes = random_between(&random, 1, 9);
        uint32_t factor = random_between(&random, 1, MIN(old_nodes, REPLICAS_MAX));
        uint32_t count = random_between(&random, 1, 60);
        check_append_watch(&random, count, factor, old_nodes,
                           old_nodes + random_between(&random, 0, 4));
    }
    check_append_watch(&random, PARTITIONS_MAX, 3, 3, NODES_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_even_stays),
        cmocka_unit_test(leads_are_evened_without_copying),
        cmocka_unit_test(a_lead_travels_along_a_chain),
        cmocka_unit_test(a_replica_takes_its_lead_along_only_if_that_helps),
        cmocka_unit_test(fixed_partitions_and_other_nodes_are_left_alone),
        cmocka_unit_test(any_cluster_ends_even_with_the_fewest_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
