/* Locks and cursors when commands are late, callers leave and nodes are fenced. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "replication/client/cursors/consumer.h"
#include "replication/client/locks/locks.h"
#include "replication/metadata/lock_table.h"
#include "tests/sim/script.h"

#include <cmocka.h>

enum { WAITING = 1, MANY = COMMAND_SLOTS + 10 };

struct caller {
    struct call call;
    int rc; /* WAITING until it is answered. */
};

/* Three nodes, and one file. */
static struct world *world;
static uint64_t file;

static struct node *enter(node_id id)
{
    machine_enter(world->machines[id]);
    machine_wake(world->machines[id], 1);
    return world->machines[id]->node;
}

static void on_done(struct call *call, int rc)
{
    CONTAINER_OF(call, struct caller, call)->rc = rc;
}

static struct call *begin(struct caller *caller, node_id id)
{
    enter(id);
    *caller = (struct caller){.call.done = on_done, .rc = WAITING};
    return &caller->call;
}

static int answer(const struct caller *caller)
{
    AWAIT(world, caller->rc != WAITING);
    return caller->rc;
}

static struct lock *ask(struct caller *caller, node_id id, enum lock_mode mode, bool block)
{
    struct lock *lock = lock_open(node_client(enter(id)), file);
    lock_set(lock, mode, block, begin(caller, id));
    return lock;
}

static struct lock *hold(node_id id, enum lock_mode mode)
{
    struct caller caller;
    struct lock *lock = ask(&caller, id, mode, false);
    assert_int_equal(answer(&caller), 0);
    return lock;
}

static void let_go(node_id id, struct lock *lock)
{
    enter(id);
    lock_close(lock);
}

static const struct metadata *model(void)
{
    return world->oracle->metadata;
}

static int set_up(void **state)
{
    (void)state;
    world = script_begin(3);
    file = script_file(world, script_partition(world, "p", "1,2,3", ""), "f");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    world_free(world);
    return 0;
}

static void a_lock_that_is_granted_after_its_caller_has_left_is_given_back(void **state)
{
    (void)state;
    struct caller interrupted;
    struct caller timed_out;
    script_hold_commands(world, COMMAND_LOCK, true);
    ask(&interrupted, 1, LOCK_SHARED, true);
    ask(&timed_out, 2, LOCK_SHARED, false);
    assert_int_equal(answer(&timed_out), -ENOLCK);
    enter(1);
    call_interrupt(&interrupted.call);
    assert_int_equal(answer(&interrupted), -EINTR);

    /* Both descriptors stay open. */
    script_hold_commands(world, COMMAND_LOCK, false);
    AWAIT(world, model()->locks);
    world_run(world, 2000);
    assert_null(model()->locks);
}

static void waiting_costs_no_commands(void **state)
{
    (void)state;
    struct lock *held = hold(1, LOCK_EXCLUSIVE);
    struct caller waiter;
    ask(&waiter, 2, LOCK_EXCLUSIVE, true);
    world_run(world, 1000);
    uint64_t index = model()->index;
    world_run(world, 20000);
    assert_int_equal(model()->index, index);
    assert_int_equal(waiter.rc, WAITING);

    let_go(1, held);
    assert_int_equal(answer(&waiter), 0);
}

static void a_host_with_many_waiters_starves_no_other(void **state)
{
    (void)state;
    struct lock *held = hold(1, LOCK_EXCLUSIVE);
    struct caller neighbour;
    struct caller stranger;
    ask(&neighbour, 1, LOCK_EXCLUSIVE, true);
    struct lock *remote = ask(&stranger, 2, LOCK_EXCLUSIVE, true);
    AWAIT(world, lock_table_count(model()->locks).waiting);

    let_go(1, held);
    assert_int_equal(answer(&stranger), 0);
    assert_int_equal(neighbour.rc, WAITING);
    let_go(2, remote);
    assert_int_equal(answer(&neighbour), 0);
}

/* The kernel's RELEASE reaches the holder's node only after the next process has asked. */
static void a_release_that_is_overtaken_still_lets_the_next_caller_in(void **state)
{
    (void)state;
    struct lock *held = hold(1, LOCK_EXCLUSIVE);
    uint64_t index = model()->index;
    struct caller next;
    ask(&next, 2, LOCK_EXCLUSIVE, false);
    AWAIT(world, model()->index > index);
    assert_int_equal(next.rc, WAITING);
    let_go(1, held);
    assert_int_equal(answer(&next), 0);
}

static void a_node_that_is_cut_off_loses_its_lock_and_grants_no_more(void **state)
{
    (void)state;
    struct lock *held = hold(1, LOCK_SHARED);
    script_isolate(world, nodeset_of(1));
    struct caller writer;
    ask(&writer, 2, LOCK_EXCLUSIVE, true);
    assert_int_equal(answer(&writer), 0);

    struct caller reader;
    ask(&reader, 1, LOCK_SHARED, false);
    assert_int_equal(answer(&reader), -ENOLCK);

    script_rejoin(world, nodeset_of(1));
    AWAIT(world, lock_held(held) == LOCK_NONE && nodeset_has(model()->live, 1));
    world_run(world, 2000);
    assert_int_equal(lock_table_count(model()->locks).holding_nodes, nodeset_of(2));
}

static void more_locks_than_slots_are_taken_at_once(void **state)
{
    (void)state;
    struct caller callers[MANY];
    for (size_t i = 0; i < MANY; i++, file++)
        ask(&callers[i], 1, LOCK_EXCLUSIVE, false);
    for (size_t i = 0; i < MANY; i++)
        assert_int_equal(answer(&callers[i]), 0);
    assert_int_equal(HASH_COUNT(model()->locks), MANY);
}

static struct consumer *take(node_id id)
{
    struct caller caller;
    const struct meta_file *meta = metadata_file(model(), file);
    struct command create = {.type = COMMAND_CREATE_CURSOR,
                             .partition = meta->partition->id,
                             .name = "job",
                             .file = file};
    snprintf(create.new_name, sizeof create.new_name, "%s", meta->name);
    if (!model()->cursors) {
        client_submit(node_client(enter(id)), &create, begin(&caller, id));
        assert_int_equal(answer(&caller), 0);
    }

    struct consumer_options options = {
        .partition = create.partition, .cursor = create.name, .file_name = create.new_name};
    struct consumer *consumer = consumer_open(node_client(enter(id)), &options);
    consumer_take(consumer, true, begin(&caller, id));
    assert_int_equal(answer(&caller), 0);
    return consumer;
}

/* The first consumer is killed with its move on the way, and the next starts on the same node. */
static void a_late_move_does_not_pass_for_the_next_holders(void **state)
{
    (void)state;
    struct consumer *first = take(1);
    script_hold_commands(world, COMMAND_MOVE_CURSOR, true);
    struct caller late;
    consumer_move(first, 5, 0, begin(&late, 1));
    world_run(world, 100);
    enter(1);
    consumer_close(first);
    struct consumer *second = take(1);

    script_hold_commands(world, COMMAND_MOVE_CURSOR, false);
    assert_int_equal(answer(&late), -EBADF);
    assert_int_equal(model()->cursors->offset, 0);
    assert_true(consumer_current(second));
}

static void a_holder_that_was_fenced_cannot_move_its_cursor(void **state)
{
    (void)state;
    struct consumer *deposed = take(1);
    script_isolate(world, nodeset_of(1));
    take(2);
    assert_true(consumer_current(deposed));

    struct caller move;
    consumer_move(deposed, 5, 0, begin(&move, 1));
    script_rejoin(world, nodeset_of(1));
    assert_int_equal(answer(&move), -ESTALE);
    assert_int_equal(model()->cursors->offset, 0);
    assert_false(consumer_current(deposed));
}

static void a_consumer_that_blocks_sits_out_an_outage(void **state)
{
    (void)state;
    struct consumer *consumer = take(1);
    script_hold_commands(world, COMMAND_MOVE_CURSOR, true);
    struct caller move;
    consumer_move(consumer, 5, 0, begin(&move, 1));
    world_run(world, 60000);
    assert_int_equal(move.rc, WAITING);

    script_hold_commands(world, COMMAND_MOVE_CURSOR, false);
    assert_int_equal(answer(&move), 0);
    assert_int_equal(model()->cursors->offset, 5);
}

static void a_cursor_without_an_epoch_returns_to_the_recovered_leaders_hw(void **state)
{
    (void)state;
    uint32_t partition = script_partition(world, "q", "1,2", "min.insync.replicas=1");
    file = script_file(world, partition, "f");
    struct sim_client *writer = script_open(world, 3, file);
    assert_int_equal(script_write(writer, 2), 0);
    AWAIT(world, script_in_sync(world, partition));
    script_stop(world, 2);
    assert_int_equal(script_write(writer, 3), 0);

    struct consumer *consumer = take(3);
    struct caller move;
    consumer_move(consumer, 5, NO_EPOCH, begin(&move, 3));
    assert_int_equal(answer(&move), 0);
    machine_crash(world->machines[1]);
    script_restart(world, 2);
    AWAIT(
        world,
        !metadata_partition(node_metadata(world->machines[3]->node), partition)->leadership.leader);
    assert_int_equal(script_elect(world, 3, partition, 2, true), 0);

    assert_int_equal(model()->cursors->offset, 2);
    assert_true(model()->cursors->shaken);
    assert_false(consumer_current(consumer));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lock_that_is_granted_after_its_caller_has_left_is_given_back),
        TEST(waiting_costs_no_commands),
        TEST(a_host_with_many_waiters_starves_no_other),
        TEST(a_release_that_is_overtaken_still_lets_the_next_caller_in),
        TEST(a_node_that_is_cut_off_loses_its_lock_and_grants_no_more),
        TEST(more_locks_than_slots_are_taken_at_once),
        TEST(a_late_move_does_not_pass_for_the_next_holders),
        TEST(a_holder_that_was_fenced_cannot_move_its_cursor),
        TEST(a_consumer_that_blocks_sits_out_an_outage),
        TEST(a_cursor_without_an_epoch_returns_to_the_recovered_leaders_hw),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
