/* What a storage chain contains once it has had to drop starts. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "replication/node/version_store.h"

enum { MANY_STARTS = 5 * STORAGE_CHAIN_MAX };

/* Registers one more start, and returns it as the first of its witnesses remembers it. */
static struct storage_version start(struct storage_chain *chain, nodeset witnesses)
{
    static uint64_t token;
    chain->token = ++token;
    storage_chain_advance(chain, storage_chain_latest(chain).incarnation.number + 1, witnesses);
    chain->token = 0;
    struct storage_version version = storage_chain_latest(chain);
    version.witness = nodeset_first(witnesses);
    return version;
}

static void a_genuine_chain_contains_all_that_it_has_told(void **state)
{
    (void)state;
    for (node_id peer_count = 1; peer_count <= NODES_MAX; peer_count++) {
        struct storage_chain chain = {.storage_id = 7};
        struct storage_version told[MANY_STARTS];
        for (uint32_t i = 0; i < MANY_STARTS; i++) {
            told[i] = start(&chain, nodeset_of((node_id)MIN(i / 2 + 1, peer_count)));
            for (uint32_t j = 0; j <= i; j++)
                assert_true(storage_chain_contains(&chain, &told[j]));
        }
    }
}

static void a_copy_cannot_outrun_a_witness(void **state)
{
    (void)state;
    for (int missed = 0; missed < MANY_STARTS; missed++) {
        struct storage_chain real = {.storage_id = 7};
        struct storage_version known = start(&real, nodeset_of(1) | nodeset_of(2));
        struct storage_chain copy = real;
        known.incarnation.revision++;
        for (int i = 0; i < missed; i++)
            known = start(&real, nodeset_of(1));
        for (int i = 0; i < 2 * MANY_STARTS; i++) {
            start(&copy, nodeset_of(2));
            assert_false(storage_chain_contains(&copy, &known));
        }
    }
}

static void a_copy_cannot_outrun_a_start_under_release_1(void **state)
{
    (void)state;
    struct storage_chain chain = {.storage_id = 7, .count = 1, .incarnations = {{.number = 4}}};
    struct storage_version own = storage_chain_latest(&chain);
    struct storage_version later = {.storage_id = 7, .incarnation.number = 5};
    for (int i = 0; i < MANY_STARTS; i++) {
        start(&chain, nodeset_of(2));
        assert_true(storage_chain_contains(&chain, &own));
        assert_false(storage_chain_contains(&chain, &later));
    }
}

static void what_was_witnessed_outweighs_later_news(void **state)
{
    (void)state;
    static struct metadata metadata;
    struct storage_chain real = {.storage_id = 7};
    start(&real, nodeset_of(1));
    struct storage_chain copy = real;

    struct version_table table = {.self = 1};
    table.witnessed[3] = start(&real, nodeset_of(1)).incarnation;
    start(&copy, 0);
    table.peers[3] = start(&copy, 0);
    struct storage_version known = version_table_known(&table, &metadata, 3, &copy);
    assert_false(storage_chain_contains(&copy, &known));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_genuine_chain_contains_all_that_it_has_told),
        cmocka_unit_test(a_copy_cannot_outrun_a_witness),
        cmocka_unit_test(a_copy_cannot_outrun_a_start_under_release_1),
        cmocka_unit_test(what_was_witnessed_outweighs_later_news),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
