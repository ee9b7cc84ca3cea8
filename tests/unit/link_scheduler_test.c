/* A scheduler whose link carries one turn at a time, into an inbox. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "replication/base/checksum.h"
#include "replication/net/capacity.h"
#include "replication/runtime/link_scheduler.h"
#include "replication/runtime/peer_inbox.h"

#include <cmocka.h>

enum { PARTITIONS = 40, TURN = LINK_CAPACITY_MIN };

static uint8_t payload[BATCH_BYTES_MAX];

static struct bench {
    struct network network;
    struct clock clock;
    struct commit_meter commits;
    struct link_scheduler scheduler;
    struct peer_inbox inbox;
    size_t backlog;
    uint64_t now_ms;

    /* By partition. */
    struct sender {
        enum traffic traffic;
        size_t size; /* It sends such messages whenever it may, unless this is 0. */
        bool awake;
        uint64_t sent, received; /* Messages. */
        uint64_t wire_bytes;
    } senders[PARTITIONS];
} bench;

static void receive(struct slice frame)
{
    struct message message;
    assert_int_equal(message_decode(frame, &message), 0);
    uint64_t number = message.type == MESSAGE_REPLY ? message.reply.id : message.session.id;
    assert_int_equal(number, bench.senders[message.partition].received++);
    assert_int_equal(checksum(0, message.payload.data, message.payload.size),
                     checksum(0, payload, message.payload.size));
}

static void link_send(struct network *network, node_id peer, enum lane lane, struct slice head,
                      struct slice body)
{
    (void)network, (void)peer, (void)lane;
    struct buffer frame = {0};
    struct buffer whole = {0};
    struct message message;
    buffer_append(&frame, head.data, head.size);
    buffer_append(&frame, body.data, body.size);
    assert_int_equal(message_decode(buffer_slice(&frame), &message), 0);
    bench.backlog += frame.size;
    bench.senders[message.partition].wire_bytes += body.size;
    if (message.type == MESSAGE_MARK)
        assert_true(link_window_on_echo(&bench.scheduler.window, message.mark, bench.now_ms));
    else if (message.type != MESSAGE_PIECE)
        receive(buffer_slice(&frame));
    else if (peer_inbox_join(&bench.inbox, &message, &whole) != -EAGAIN)
        receive(buffer_slice(&whole));
    buffer_free(&frame);
    buffer_free(&whole);
}

static struct link_state link_state(struct network *network, node_id peer, enum lane lane)
{
    (void)network, (void)peer, (void)lane;
    return (struct link_state){.backlog = bench.backlog, .capacity = TURN};
}

static uint64_t read_clock(struct clock *clock)
{
    (void)clock;
    return bench.now_ms;
}

static void wake(void *context, uint32_t partition)
{
    (void)context;
    bench.senders[partition].awake = true;
}

static void send_one(uint32_t partition, enum traffic traffic, size_t size)
{
    uint64_t number = bench.senders[partition].sent++;
    struct message message = {
        .type = MESSAGE_APPEND,
        .partition = partition,
        .session = {.id = number, .has_batch = true, .catching_up = traffic == TRAFFIC_CATCH_UP},
        .payload = {payload, size},
    };
    message.session.batch = (struct batch){
        .record_count = 1, .file = 1, .length = (uint32_t)size, .origin = 1, .producer = 1};
    if (traffic == TRAFFIC_READ) {
        message.type = MESSAGE_REPLY;
        message.reply = (struct reply_message){.id = number};
    }
    struct buffer head = {0};
    message_encode(&message, &head);
    link_scheduler_send(&bench.scheduler, &message, buffer_slice(&head));
    buffer_free(&head);
}

static void flood(uint32_t partition, enum traffic traffic, size_t size)
{
    bench.senders[partition] = (struct sender){.traffic = traffic, .size = size, .awake = true};
}

/* Returns whether the link is saturated at the end. */
static bool run(uint32_t turns)
{
    bool saturated = false;
    for (uint32_t turn = 0; turn < turns; turn++) {
        for (uint32_t id = 0; id < PARTITIONS; id++) {
            struct sender *sender = &bench.senders[id];
            while (sender->awake && sender->size &&
                   !link_scheduler_congested(&bench.scheduler, id, sender->traffic, sender->size))
                send_one(id, sender->traffic, sender->size);
            sender->awake = false;
        }
        bench.backlog = 0;
        bench.now_ms += 4;
        saturated = link_scheduler_step(&bench.scheduler);
        assert_true(bench.backlog <= 3 * TURN);
    }
    return saturated;
}

static int set_up(void **state)
{
    (void)state;
    bench = (struct bench){.network = {.send = link_send, .state = link_state}, .now_ms = 1000};
    bench.clock.monotonic_ms = read_clock;
    bench.scheduler = (struct link_scheduler){
        .network = &bench.network, .clock = &bench.clock, .commits = &bench.commits, .wake = wake};
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (uint8_t)(i % 251);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    link_scheduler_clear(&bench.scheduler);
    peer_inbox_clear(&bench.inbox);
    return 0;
}

/* What the first partition has sent, in percent of the second's. */
static uint64_t ratio(uint32_t one, uint32_t other)
{
    return bench.senders[one].wire_bytes * 100 / MAX(bench.senders[other].wire_bytes, 1);
}

static void partitions_share_evenly_whatever_their_batches(void **state)
{
    (void)state;
    static const size_t sizes[] = {BATCH_BYTES_MAX, MIB, 100000, TURN, 9000, 300};
    for (uint32_t id = 0; id < COUNT_OF(sizes); id++)
        flood(id, TRAFFIC_COMMIT, sizes[id]);
    assert_false(run(100));
    assert_true(run(2000));
    for (uint32_t id = 1; id < COUNT_OF(sizes); id++)
        assert_in_range(ratio(id, 0), 85, 125);
}

static void commits_come_first_but_nothing_starves(void **state)
{
    (void)state;
    flood(0, TRAFFIC_COMMIT, 100000);
    flood(1, TRAFFIC_READ, 100000);
    flood(2, TRAFFIC_CATCH_UP, 100000);
    run(2000);
    assert_in_range(ratio(0, 1), 350, 450);
    assert_in_range(ratio(1, 2), 350, 450);
}

static void a_line_passes_a_crowd_which_holds_little_and_all_get_turns(void **state)
{
    (void)state;
    for (uint32_t id = 1; id < PARTITIONS; id++)
        flood(id, TRAFFIC_COMMIT, MIB);
    for (uint32_t round = 0; round < 400; round++) {
        run(8);
        assert_false(link_scheduler_congested(&bench.scheduler, 0, TRAFFIC_COMMIT, 100));
        send_one(0, TRAFFIC_COMMIT, 100);
        run(2);
        assert_int_equal(bench.senders[0].received, round + 1);
        assert_true(bench.scheduler.shares[TRAFFIC_COMMIT].bytes <= (size_t)18 * MIB);
    }
    for (uint32_t id = 1; id < PARTITIONS; id++)
        assert_in_range(bench.senders[id].received, 1, 3);
}

static void a_follower_that_has_caught_up_keeps_its_order(void **state)
{
    (void)state;
    send_one(0, TRAFFIC_CATCH_UP, MIB);
    send_one(0, TRAFFIC_COMMIT, 10);
    send_one(0, TRAFFIC_CATCH_UP, 10);
    run(100);
    assert_int_equal(bench.senders[0].received, 3);
    assert_null(bench.scheduler.queues);
    assert_null(bench.inbox.unfinished);
}

static void catching_up_is_paced_only_while_the_node_commits(void **state)
{
    (void)state;
    bench.commits.latest_ms = bench.now_ms;
    while (!bench.scheduler.queues) {
        bench.backlog = 0;
        send_one(0, TRAFFIC_CATCH_UP, TURN / 2);
    }
    assert_in_range(bench.senders[0].wire_bytes, MIB, 3 * MIB);
    assert_int_equal(link_scheduler_deadline(&bench.scheduler), bench.now_ms + 1);

    bench.commits.latest_ms = 0;
    for (int i = 0; i < 1000; i++) {
        bench.backlog = 0;
        link_scheduler_transmit(&bench.scheduler);
        send_one(0, TRAFFIC_CATCH_UP, TURN / 2);
    }
    assert_null(bench.scheduler.queues);
}

static void pieces_that_do_not_fit_or_never_end_are_refused(void **state)
{
    (void)state;
    struct buffer frame;
    struct message piece = {.type = MESSAGE_PIECE, .piece.size = 10, .payload = {payload, 6}};
    assert_int_equal(peer_inbox_join(&bench.inbox, &piece, &frame), -EAGAIN);
    assert_int_equal(peer_inbox_join(&bench.inbox, &piece, &frame), -EPROTO);
    piece.piece.size = FRAME_BYTES_MAX;
    assert_int_equal(peer_inbox_join(&bench.inbox, &piece, &frame), -EPROTO);
    do
        piece.partition++;
    while (peer_inbox_join(&bench.inbox, &piece, &frame) == -EAGAIN);
    assert_int_equal(piece.partition, PEER_INBOX_UNFINISHED_BYTES_MAX / FRAME_BYTES_MAX + 1);
}

static void capacity_follows_the_link_and_a_trickle_does_not_raise_it(void **state)
{
    (void)state;
    struct capacity capacity = CAPACITY_UNKNOWN;
    for (int i = 0; i < 10000; i++)
        capacity_on_sent(&capacity, 1000, 0, false);
    assert_int_equal(capacity.bytes, LINK_CAPACITY_MIN);
    for (int i = 0; i < 20; i++)
        capacity_on_sent(&capacity, capacity.bytes, 0, true);
    assert_int_equal(capacity.bytes, LINK_CAPACITY_MAX);
    for (int i = 0; i < 100; i++)
        capacity_on_sent(&capacity, 62500, 10, true); /* 50 Mbit/s */
    assert_int_equal(capacity.bytes, 25000);
}

/* Keeps the window full for 200 rounds. An echo takes the path's delay, or if that is longer, the
 * time that the window takes to pass. Returns the latter. */
static uint64_t settle(struct link_window *window, uint64_t bytes_per_ms, uint64_t path_ms)
{
    for (int round = 0; round < 200; round++) {
        struct mark_message mark;
        link_window_quantum(window, TURN, bench.now_ms);
        assert_true(link_window_on_sent(window, window->bytes, bench.now_ms, &mark));
        assert_true(link_window_full(window));
        bench.now_ms += MAX(path_ms, window->bytes / bytes_per_ms);
        assert_true(link_window_on_echo(window, mark, bench.now_ms));
        assert_false(link_window_on_echo(window, mark, bench.now_ms));
    }
    return window->bytes / bytes_per_ms;
}

static void the_window_fills_the_path_and_little_more(void **state)
{
    (void)state;
    struct link_window window = {0};
    assert_in_range(settle(&window, 6250, 1), 5, 20);
    assert_in_range(settle(&window, 62500, 1), 5, 20);
    assert_in_range(settle(&window, 6250, 100), 100, 130);
    assert_in_range(settle(&window, 125000, 100), 100, 130);
}

static void a_window_that_shrinks_is_never_full_with_no_echo_to_come(void **state)
{
    (void)state;
    struct link_window window = {0};
    struct mark_message mark;
    settle(&window, 125000, 1);
    assert_false(link_window_on_sent(&window, window.bytes / 5, bench.now_ms, &mark));

    link_window_quantum(&window, TURN, bench.now_ms += 5000);
    assert_true(window.bytes < window.sent - window.echoed);
    assert_false(link_window_full(&window));
    assert_true(link_window_on_sent(&window, 1, bench.now_ms, &mark));
    assert_true(link_window_full(&window));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(partitions_share_evenly_whatever_their_batches),
        TEST(commits_come_first_but_nothing_starves),
        TEST(a_line_passes_a_crowd_which_holds_little_and_all_get_turns),
        TEST(a_follower_that_has_caught_up_keeps_its_order),
        TEST(catching_up_is_paced_only_while_the_node_commits),
        TEST(pieces_that_do_not_fit_or_never_end_are_refused),
        TEST(capacity_follows_the_link_and_a_trickle_does_not_raise_it),
        TEST(the_window_fills_the_path_and_little_more),
        TEST(a_window_that_shrinks_is_never_full_with_no_echo_to_come),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
