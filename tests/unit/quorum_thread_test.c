/* A real quorum of one, on its thread and the host's disk. */
#include "replication/host/quorum_thread.h"

#include <pthread.h>

#include "replication/net/events.h"
#include "tests/unit/temporary.h"
#include "tests/unit/words.h"

enum { TIMEOUT_MS = 60000, COMMANDS = 200 };

struct fixture {
    struct event_base *events;
    char *directory;
    pthread_t loop;
    struct quorum_thread *thread;
    node_id leader;
    uint64_t applied;
    uint32_t commands; /* Each holds its own number. */
};

static void on_event(void *context, const struct quorum_event *event)
{
    struct fixture *fixture = context;
    assert_true(pthread_equal(pthread_self(), fixture->loop));
    assert_int_not_equal(event->kind, QUORUM_FAILURE);
    if (event->kind == QUORUM_LEADER)
        fixture->leader = event->peer;
    if (event->kind != QUORUM_APPLY)
        return;
    fixture->applied = event->index;
    if (event->bytes.size > 0) {
        assert_memory_equal(event->bytes.data, &fixture->commands, sizeof fixture->commands);
        fixture->commands++;
    }
}

static void start(struct fixture *fixture)
{
    struct quorum_options options = {
        .disk = disk_posix(),
        .directory = fixture->directory,
        .self = 1,
        .node_count = 1,
        .create = fixture->applied == 0,
        .applied = fixture->applied,
    };
    struct quorum_mailbox output = {fixture, on_event};
    struct problem problem;
    fixture->commands = 0;
    assert_int_equal(quorum_thread_new(fixture->events, output, &fixture->thread), 0);
    assert_int_equal(quorum_thread_start(fixture->thread, options, &problem), 0);
}

static void turn(struct fixture *fixture)
{
    event_base_loop(fixture->events, EVLOOP_ONCE);
    assert_false(event_base_got_exit(fixture->events));
}

static void commands_come_back_in_order_and_again_at_the_next_start(void **state)
{
    (void)state;
    struct fixture fixture = {event_base_new(), temporary_new(), pthread_self(), .leader = 0};
    event_base_loopexit(fixture.events, &(struct timeval){.tv_sec = TIMEOUT_MS / 1000});
    start(&fixture);
    while (fixture.leader != 1)
        turn(&fixture);

    /* The same bytes are reused for each, so only a copy can be right. */
    struct quorum_mailbox inbox = quorum_thread_inbox(fixture.thread);
    for (uint32_t number = 0; number < COMMANDS; number++) {
        struct quorum_event event = {QUORUM_PROPOSE, .bytes = {(uint8_t *)&number, sizeof number}};
        inbox.post(inbox.context, &event);
    }
    while (fixture.commands < COMMANDS)
        turn(&fixture);
    assert_true(quorum_thread_close(fixture.thread, NEVER));

    start(&fixture);
    assert_int_equal(fixture.commands, COMMANDS);
    assert_true(quorum_thread_close(fixture.thread, NEVER));
    temporary_free(fixture.directory);
    event_base_free(fixture.events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_come_back_in_order_and_again_at_the_next_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
