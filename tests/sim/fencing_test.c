/* Lines that are written under a lock land before the next holder's, or never. */
#include <setjmp.h>
#include <stdarg.h>

#include "replication/client/locks/locks.h"
#include "tests/sim/script.h"

#include <cmocka.h>

enum { WAITING = 1, LEADER = 1, NEXT = 2, FIRST = 3 };

/* A process with a descriptor, through which it locks and writes. */
struct holder {
    struct sim_client *client;
    struct lock *lock;
    struct call call;
    int rc; /* WAITING until its call is answered. */
};

static struct world *world;
static uint64_t file;
static struct holder first, next;

static struct node *enter(const struct holder *holder)
{
    machine_enter(holder->client->machine);
    machine_wake(holder->client->machine, 1);
    return holder->client->machine->node;
}

static void on_done(struct call *call, int rc)
{
    CONTAINER_OF(call, struct holder, call)->rc = rc;
}

static void ask(struct holder *holder, enum lock_mode mode)
{
    enter(holder);
    holder->call = (struct call){.done = on_done};
    holder->rc = WAITING;
    lock_set(holder->lock, mode, true, &holder->call);
}

static int answer(const struct holder *holder)
{
    AWAIT(world, holder->rc != WAITING);
    return holder->rc;
}

static int write_locked(const struct holder *holder, const char *text)
{
    enter(holder);
    lock_note_write(holder->client->handle, true);
    return script_write_text(holder->client, text);
}

static void expect_content(const char *text)
{
    world_run(world, 5000);
    struct sim_client *reader = script_open(world, LEADER, file);
    assert_int_equal(script_read(reader), 0);
    assert_string_equal((const char *)reader->bytes.data, text);
}

/* The first holds the lock when this returns, and the next waits for it. */
static void begin(const char *settings)
{
    world = script_begin(3);
    file = script_file(world, script_partition(world, "p", "1,2,3", settings), "f");
    first = (struct holder){.client = script_open(world, FIRST, file)};
    next = (struct holder){.client = script_open(world, NEXT, file)};
    first.lock = lock_open_records(node_client(enter(&first)), file);
    next.lock = lock_open_records(node_client(enter(&next)), file);
    ask(&first, LOCK_EXCLUSIVE);
    assert_int_equal(answer(&first), 0);
    ask(&next, LOCK_EXCLUSIVE);
}

static int tear_down(void **state)
{
    (void)state;
    world_free(world);
    return 0;
}

static void lines_queued_while_cut_off_are_refused(void **state)
{
    (void)state;
    begin("acks=close");
    script_isolate(world, nodeset_of(FIRST));
    assert_int_equal(write_locked(&first, "deposed\nhalf"), 0);
    assert_int_equal(answer(&next), 0);
    assert_int_equal(write_locked(&next, "next\n"), 0);
    ask(&next, LOCK_NONE);

    script_rejoin(world, nodeset_of(FIRST));
    AWAIT(world, lock_lost(first.lock));
    assert_int_equal(script_sync(first.client), -EIO);
    expect_content("next\n");

    ask(&first, LOCK_EXCLUSIVE);
    assert_int_equal(answer(&first), 0);
    assert_false(lock_lost(first.lock));
    assert_int_equal(write_locked(&first, "again\n"), 0);
    expect_content("next\nagain\n");
}

/* The first closes its lock while messages of one type are held up. */
static void expect_late_handover(const char *settings, enum message_type held, int written)
{
    begin(settings);
    struct message_rule rule = {.type = held, .fate = FATE_HOLD};
    script_rules(world, &rule, 1);
    assert_int_equal(write_locked(&first, "first\n"), written);
    enter(&first);
    lock_close(first.lock);
    world_run(world, 3000);
    assert_int_equal(next.rc, WAITING);

    script_rules(world, NULL, 0);
    assert_int_equal(answer(&next), 0);
    assert_int_equal(write_locked(&next, "next\n"), 0);
    expect_content("first\nnext\n");
}

static void a_lock_passes_on_after_its_queued_lines(void **state)
{
    (void)state;
    expect_late_handover("acks=close", MESSAGE_PRODUCE, 0);
}

static void a_lock_passes_on_after_hw_has_passed_its_lines(void **state)
{
    (void)state;
    expect_late_handover("acks=1", MESSAGE_ACK, 0);
}

static void a_lock_passes_on_after_a_write_that_timed_out(void **state)
{
    (void)state;
    expect_late_handover("delivery.timeout.ms=2000", MESSAGE_PRODUCE, -ETIMEDOUT);
}

static void a_signal_ends_only_a_wait_for_a_holder(void **state)
{
    (void)state;
    begin("");
    enter(&next);
    call_interrupt(&next.call);
    assert_int_equal(answer(&next), -EINTR);

    ask(&first, LOCK_NONE);
    assert_int_equal(answer(&first), 0);
    ask(&next, LOCK_EXCLUSIVE);
    call_interrupt(&next.call);
    assert_int_equal(answer(&next), 0);
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

/* The next's node is queued already, for a third process that holds nothing, when the next itself
 * asks to upgrade. */
static void an_upgrade_on_a_node_that_is_queued_finds_the_deadlock(void **state)
{
    (void)state;
    begin("");
    ask(&first, LOCK_NONE);
    assert_int_equal(answer(&next), 0);
    ask(&next, LOCK_SHARED);
    assert_int_equal(answer(&next), 0);
    ask(&first, LOCK_SHARED);
    assert_int_equal(answer(&first), 0);

    static struct holder third;
    third = (struct holder){.client = next.client};
    third.lock = lock_open_records(node_client(enter(&third)), file);
    ask(&first, LOCK_EXCLUSIVE);
    world_run(world, 1000);
    ask(&third, LOCK_EXCLUSIVE);
    world_run(world, 1000);
    assert_true(first.rc == WAITING && third.rc == WAITING);

    ask(&next, LOCK_EXCLUSIVE);
    assert_int_equal(answer(&next), -EDEADLK);
    ask(&next, LOCK_NONE);
    assert_int_equal(answer(&first), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(lines_queued_while_cut_off_are_refused),
        TEST(a_lock_passes_on_after_its_queued_lines),
        TEST(a_lock_passes_on_after_hw_has_passed_its_lines),
        TEST(a_lock_passes_on_after_a_write_that_timed_out),
        TEST(a_signal_ends_only_a_wait_for_a_holder),
        cmocka_unit_test_teardown(an_upgrade_on_a_node_that_is_queued_finds_the_deadlock,
                                  tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
