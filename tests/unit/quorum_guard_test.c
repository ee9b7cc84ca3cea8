/* The guards, and other input that the library must not be trusted with. One node runs, and the
 * test plays its peers. */
#include <string.h>

#include "replication/quorum/raft_guards.h"
#include "tests/unit/quorum_group.h"

static struct group *lone_node(uint32_t size, node_id id, uint32_t snapshot_entries)
{
    struct group *group = group_new(size, 1);
    group->snapshot_entries = snapshot_entries;
    assert_int_equal(group_open(group, id), 0);
    return group;
}

static struct quorum_entry barrier(uint64_t term)
{
    return (struct quorum_entry){.term = term, .kind = QUORUM_ENTRY_BARRIER};
}

static struct quorum_entry change(uint64_t term, nodeset voters)
{
    return (struct quorum_entry){
        .term = term, .kind = QUORUM_ENTRY_MEMBERS, .members.voters = voters};
}

static struct quorum_message append(uint64_t term, struct quorum_append body)
{
    return (struct quorum_message){.kind = QUORUM_APPEND, .term = term, .append = body};
}

static struct quorum_message reply(uint64_t term, uint64_t rejected, uint64_t last_index)
{
    return (struct quorum_message){
        .kind = QUORUM_APPEND_REPLY, .term = term, .append_reply = {rejected, last_index}};
}

static void grant(struct group *group, node_id from, uint64_t term, bool pre_vote)
{
    group_inject(group, from, 1,
                 (struct quorum_message){.kind = QUORUM_VOTE_REPLY,
                                         .term = term,
                                         .vote_reply = {.pre_vote = pre_vote, .granted = true}});
}

/* Waits for node 1 to stand, and gives it the votes of `voters`. Returns whether it then leads. */
static bool is_elected_by(struct group *group, nodeset voters)
{
    group_run(group, 1000);
    uint64_t term = group_sent(group, 1, QUORUM_VOTE).term;
    assert_int_not_equal(term, 0);
    NODESET_FOREACH(id, voters)
        grant(group, id, term, true);
    NODESET_FOREACH(id, voters)
        grant(group, id, term, false);
    return group_sent(group, 1, QUORUM_APPEND).term == term;
}

static void guard_1_change_in_mid_message_is_undone_with_its_own_entry(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    struct quorum_entry entries[] = {barrier(2), change(2, 0xf)};
    group_inject(group, 2, 1, append(2, (struct quorum_append){{1, 1}, 1, 2, entries, false}));
    struct quorum_entry other = barrier(3);
    group_inject(group, 3, 1, append(3, (struct quorum_append){{2, 2}, 1, 1, &other, false}));

    /* There are three voters again, not four. */
    assert_true(is_elected_by(group, nodeset_of(2)));
    group_free(group);
}

static void undoing_a_second_change_leaves_the_first(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    struct quorum_entry entries[] = {change(2, 0xf), change(2, 0x1f)};
    group_inject(group, 2, 1, append(2, (struct quorum_append){{1, 1}, 1, 2, entries, false}));
    struct quorum_entry other = barrier(3);
    group_inject(group, 3, 1, append(3, (struct quorum_append){{2, 2}, 1, 1, &other, false}));

    assert_false(is_elected_by(group, nodeset_of(2)));
    assert_false(is_elected_by(group, nodeset_of(2) | nodeset_of(5)));
    assert_true(is_elected_by(group, nodeset_of(2) | nodeset_of(4)));
    group_free(group);
}

static void guard_2_stand_by_votes_once_its_leader_is_silent(void **state)
{
    (void)state;
    struct group *group = lone_node(6, 6, 0);
    struct quorum_message request = {.kind = QUORUM_VOTE, .term = 3, .vote.last = {2, 5}};
    group_inject(group, 1, 6, append(2, (struct quorum_append){.previous = {1, 1}}));
    group_inject(group, 2, 6, request);
    assert_false(group_sent(group, 6, QUORUM_VOTE_REPLY).vote_reply.granted);

    group_run(group, 500);
    group_inject(group, 2, 6, request);
    assert_true(group_sent(group, 6, QUORUM_VOTE_REPLY).vote_reply.granted);

    /* It is still no candidate. */
    group_run(group, 3000);
    assert_int_equal(group_sent(group, 6, QUORUM_VOTE).term, 0);
    group_free(group);
}

static void guard_3_chunk_describes_the_snapshot_whose_bytes_it_holds(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    group->snapshot_entries = 4;
    assert_int_equal(group_start(group), 1);
    group_kill(group, 3);
    group_commit(group, 7);

    /* Node 3 asks for the middle of the snapshot before the last. */
    group_inject(
        group, 3, 1,
        (struct quorum_message){.kind = QUORUM_CHUNK_REQUEST, .term = 2, .chunk_request = {4, 6}});
    struct quorum_message message = group_sent(group, 1, QUORUM_CHUNK);
    const struct quorum_snapshot *snapshot = &message.chunk.snapshot;
    assert_int_equal(message.chunk.offset, 0);
    assert_int_equal(snapshot->last.index, 8);
    assert_int_equal(snapshot->last.term, 2);
    assert_int_equal(snapshot->members.voters, 0x7);
    assert_int_equal(snapshot->members_index, 1);
    assert_int_equal(snapshot->state.size, message.chunk.total_bytes);
    assert_int_equal(snapshot->state.data[0], 6); /* The commands as of entry 8. */
    group_free(group);
}

static void guard_4_reply_to_an_older_term_acknowledges_nothing(void **state)
{
    (void)state;
    struct raft_message garbage = {.type = RAFT_APPEND_ENTRIES_RESULT,
                                   .append_entries_result = {.term = 5, .last_log_index = 77}};
    struct raft_update update = {.messages = {&garbage, 1}};
    guard_stale_replies(5, &update);
    assert_int_equal(garbage.append_entries_result.last_log_index, 77);
    guard_stale_replies(4, &update);
    assert_int_equal(garbage.append_entries_result.last_log_index, 0);

    struct group *group = lone_node(3, 1, 0);
    struct quorum_entry entry = barrier(5);
    group_inject(group, 2, 1, append(5, (struct quorum_append){{1, 1}, 1, 1, &entry, false}));
    group_inject(group, 3, 1, append(4, (struct quorum_append){0}));
    struct quorum_message answer = group_sent(group, 1, QUORUM_APPEND_REPLY);
    assert_int_equal(answer.term, 5);
    assert_int_equal(answer.append_reply.last_index, 0);
    group_free(group);
}

static void guard_5_leader_is_named_only_once_its_barrier_is_applied(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    struct group_node *node = &group->nodes[1];
    assert_true(is_elected_by(group, nodeset_of(2)));
    group_inject(group, 2, 1, reply(2, 0, 1));
    assert_int_equal(node->leader, 0);

    group_inject(group, 2, 1, reply(2, 0, 2));
    assert_int_equal(node->applied, 2);
    assert_int_equal(node->leader, 1);
    group_free(group);
}

static void pre_votes_are_not_votes_and_late_ones_change_nothing(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    group_run(group, 10);
    grant(group, 2, 2, true);
    grant(group, 3, 2, true);
    assert_int_equal(group_sent(group, 1, QUORUM_APPEND).term, 0);

    /* Its candidacy fails, and it goes back to pre-votes instead of raising the term. */
    group_run(group, 5000);
    struct quorum_message request = group_sent(group, 1, QUORUM_VOTE);
    assert_true(request.vote.pre_vote);
    assert_int_equal(request.term, 3);

    group_inject(group, 2, 1, append(2, (struct quorum_append){.previous = {1, 1}}));
    grant(group, 3, 3, true);
    assert_int_equal(group->nodes[1].leader, 2);
    group_free(group);
}

static void late_append_from_before_the_snapshot_adds_only_what_is_new(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 4);
    struct quorum_entry entries[9] = {change(1, 0x7)};
    for (size_t i = 1; i < COUNT_OF(entries); i++)
        entries[i] = barrier(2);
    group_inject(group, 2, 1, append(2, (struct quorum_append){{0, 0}, 8, 8, entries, false}));
    group_inject(group, 2, 1, append(2, (struct quorum_append){{0, 0}, 9, 9, entries, false}));
    assert_int_equal(group_sent(group, 1, QUORUM_APPEND_REPLY).append_reply.last_index, 9);
    assert_int_equal(group->nodes[1].applied, 9);
    group_free(group);
}

static void late_rejection_does_not_starve_a_follower(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    assert_true(is_elected_by(group, nodeset_of(3)));
    group_inject(group, 3, 1, reply(2, 0, 2));
    group_run(group, 250);
    group_inject(group, 3, 1, reply(2, 2, 0));

    group_propose(group, 1, 8);
    group_run(group, 1);
    struct quorum_message sent = group_sent(group, 1, QUORUM_APPEND);
    assert_int_equal(sent.append.previous.index, 2);
    assert_int_equal(sent.append.count, 1);
    group_free(group);
}

static void follower_that_has_lost_entries_ends_the_term(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    assert_true(is_elected_by(group, nodeset_of(3)));
    group_inject(group, 3, 1, reply(2, 0, 2));
    for (int i = 0; i < 10; i++) {
        group_inject(group, 3, 1, reply(2, 2, 1));
        group_run(group, 100);
    }
    assert_true(group_sent(group, 1, QUORUM_VOTE).term > 3);
    group_free(group);
}

static void assert_ignored(struct group *group, struct slice bytes, int code)
{
    struct group_node *node = &group->nodes[1];
    uint64_t calls = node->disk->call_count;
    node->warnings = 0;
    node->sent[QUORUM_APPEND_REPLY].size = 0;
    group_tell(group, 1, (struct quorum_event){.kind = QUORUM_PEER_BACK, .peer = 2});
    for (int repeat = 0; repeat < 2; repeat++)
        group_tell(group, 1,
                   (struct quorum_event){.kind = QUORUM_MESSAGE, .peer = 2, .bytes = bytes});
    assert_int_equal(node->warnings, 1);
    assert_int_equal(node->problem.code, code);
    assert_int_equal(node->disk->call_count, calls);
    assert_int_equal(node->sent[QUORUM_APPEND_REPLY].size, 0);
}

static void assert_message_ignored(struct group *group, struct quorum_message message)
{
    struct buffer bytes = {0};
    quorum_message_encode(&message, &bytes);
    assert_ignored(group, buffer_slice(&bytes), -EPROTO);
    buffer_free(&bytes);
}

static void malformed_message_is_reported_once_and_changes_nothing(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    struct quorum_entry entries[] = {change(2, 0x7),
                                     {.term = 2, .command = {(const uint8_t *)"command", 7}}};
    struct quorum_message message = append(2, (struct quorum_append){{1, 1}, 1, 2, entries, false});
    struct buffer bytes = {0};
    quorum_message_encode(&message, &bytes);

    for (size_t size = 0; size < bytes.size; size++)
        assert_ignored(group, (struct slice){bytes.data, size}, -EPROTO);
    buffer_append(&bytes, "", 1);
    assert_ignored(group, buffer_slice(&bytes), -EPROTO);
    bytes.data[0] = 9;
    assert_ignored(group, buffer_slice(&bytes), -ENOTSUP);
    assert_non_null(strstr(group->nodes[1].problem.cause, "version 9"));
    buffer_free(&bytes);
    group_free(group);
}

static void impossible_message_is_reported_and_changes_nothing(void **state)
{
    (void)state;
    struct group *group = lone_node(3, 1, 0);
    struct quorum_entry falling[] = {barrier(3), barrier(2)};
    struct quorum_entry no_voters = change(2, 0);
    struct quorum_snapshot snapshot = {{2, 5}, {.voters = 0x7}, 1, {(const uint8_t *)"ab", 2}};
    struct quorum_snapshot first_entry = {{2, 1}, {.voters = 0x7}, 1, {0}};
    const struct quorum_message messages[] = {
        append(0, (struct quorum_append){0}),
        append(UINT64_MAX, (struct quorum_append){0}),
        append(2, (struct quorum_append){.previous = {0, 1}}),
        append(2, (struct quorum_append){.previous = {3, 4}}),
        append(2, (struct quorum_append){{1, 1}, 1, 1, falling, false}),
        append(3, (struct quorum_append){{1, 1}, 1, 2, falling, false}),
        append(2, (struct quorum_append){{1, 1}, 1, 1, &no_voters, false}),
        /* These three contradict entry 1. */
        append(3, (struct quorum_append){{0, 0}, 1, 1, falling, false}),
        append(3, (struct quorum_append){.previous = {2, 1}}),
        {.kind = QUORUM_CHUNK, .term = 2, .chunk = {first_entry, 0, 0}},
        {.kind = QUORUM_CHUNK, .term = 2, .chunk = {snapshot, 1, 2}},
        {.kind = QUORUM_CHUNK, .term = 2, .chunk = {snapshot, 0, QUORUM_SNAPSHOT_BYTES_MAX + 1}},
        {.kind = QUORUM_VOTE, .term = 2, .vote.last = {3, 1}},
        {.kind = QUORUM_TIMEOUT_NOW + 1, .term = 2},
    };
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        assert_message_ignored(group, messages[i]);

    /* A second leader in our own term. */
    assert_true(is_elected_by(group, nodeset_of(2)));
    assert_message_ignored(group, append(2, (struct quorum_append){.previous = {1, 1}}));
    group_free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guard_1_change_in_mid_message_is_undone_with_its_own_entry),
        cmocka_unit_test(undoing_a_second_change_leaves_the_first),
        cmocka_unit_test(guard_2_stand_by_votes_once_its_leader_is_silent),
        cmocka_unit_test(guard_3_chunk_describes_the_snapshot_whose_bytes_it_holds),
        cmocka_unit_test(guard_4_reply_to_an_older_term_acknowledges_nothing),
        cmocka_unit_test(guard_5_leader_is_named_only_once_its_barrier_is_applied),
        cmocka_unit_test(pre_votes_are_not_votes_and_late_ones_change_nothing),
        cmocka_unit_test(late_append_from_before_the_snapshot_adds_only_what_is_new),
        cmocka_unit_test(late_rejection_does_not_starve_a_follower),
        cmocka_unit_test(follower_that_has_lost_entries_ends_the_term),
        cmocka_unit_test(malformed_message_is_reported_once_and_changes_nothing),
        cmocka_unit_test(impossible_message_is_reported_and_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
