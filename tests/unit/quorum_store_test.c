/* Power cuts, damage and refusals, seen through whole quorums. */
#include <string.h>

#include "replication/base/checksum.h"
#include "replication/quorum/quorum_block.h"
#include "tests/unit/quorum_group.h"

#define VOTE_1 GROUP_DIRECTORY "/vote.1"
#define VOTE_2 GROUP_DIRECTORY "/vote.2"

enum { COMMANDS = 5, SEALS_BYTES = 72 };

/* Node 1 leads. Each journal has a snapshot and entries after it, and has been left to settle. */
static struct group *used_group(uint32_t size)
{
    struct group *group = group_new(size, 1);
    group->snapshot_entries = 4;
    assert_int_equal(group_start(group), 1);
    group_commit(group, COMMANDS);
    group_run(group, 600);
    return group;
}

static size_t size_of(struct group_node *node, const char *path)
{
    return sim_disk_peek(node->disk, path).size;
}

static void remove_file(struct group_node *node, const char *path)
{
    assert_int_equal(node->disk->disk.remove(&node->disk->disk, path), 0);
}

static void put_file(struct group_node *node, const char *name, struct slice content)
{
    assert_int_equal(disk_replace(&node->disk->disk, GROUP_DIRECTORY, name, content), 0);
}

static void damage_last_entry(struct group *group, node_id id)
{
    struct group_node *node = &group->nodes[id];
    group_kill(group, id);
    assert_true(sim_disk_flip(node->disk, GROUP_JOURNAL, size_of(node, GROUP_JOURNAL) - 1));
}

static uint32_t digest_of_files(struct group_node *node)
{
    static const char *const paths[] = {GROUP_JOURNAL, VOTE_1, VOTE_2};
    uint32_t digest = 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct slice content = sim_disk_peek(node->disk, paths[i]);
        if (content.size > 0)
            digest = checksum(digest, content.data, content.size);
    }
    return digest;
}

static void assert_refused(struct group *group, node_id id, int code, const char *words)
{
    struct group_node *node = &group->nodes[id];
    uint32_t before = digest_of_files(node);
    assert_int_equal(group_open(group, id), code);
    assert_non_null(strstr(node->problem.cause, words));
    assert_string_not_equal(node->problem.remedy, "");
    assert_int_equal(node->applied, 0);
    assert_int_equal(digest_of_files(node), before);
}

static void assert_leaderless(struct group *group)
{
    group_run(group, 5000);
    for (node_id id = 1; id <= group->size; id++)
        assert_int_equal(group->nodes[id].leader, 0);
}

static void power_cut_at_any_call_loses_nothing_applied(void **state)
{
    (void)state;
    bool cut_short = true;
    for (uint64_t run = 0; cut_short; run++) {
        struct group *group = group_new(1, run);
        struct group_node *node = &group->nodes[1];
        group->snapshot_entries = 3;
        sim_disk_crash_after(node->disk, run / 4);
        group_open(group, 1);
        for (int i = 0; i < 8; i++) {
            group_propose(group, 1, 600);
            group_run(group, 1);
        }
        cut_short = node->disk->dead;
        assert_true(cut_short ? node->failed || !node->quorum : node->commands == 8);

        uint64_t commands = node->commands;
        group_vanish(group, 1);
        sim_disk_crash_after(node->disk, NEVER);
        sim_disk_power_cut(node->disk, POWER_CUT_RANDOM);
        group_start(group);
        assert_in_range(node->commands, commands, commands + 1);
        group_free(group);
    }
}

static void torn_tail_is_cut_without_a_word(void **state)
{
    (void)state;
    struct group *group = used_group(1);
    struct group_node *node = &group->nodes[1];
    group_kill(group, 1);
    struct slice journal = sim_disk_peek(node->disk, GROUP_JOURNAL);
    struct buffer torn = {0};
    buffer_append(&torn, journal.data, journal.size);
    buffer_append(&torn, journal.data + SEALS_BYTES, 20);
    put_file(node, "journal", buffer_slice(&torn));

    assert_int_equal(group_open(group, 1), 0);
    assert_int_equal(size_of(node, GROUP_JOURNAL), torn.size - 20);
    group_commit(group, 1);
    assert_int_equal(node->commands, COMMANDS + 1);
    assert_int_equal(node->warnings, 0);
    buffer_free(&torn);
    group_free(group);
}

static void every_flipped_byte_is_reported_and_repaired(void **state)
{
    (void)state;
    static const char *const paths[] = {GROUP_JOURNAL, VOTE_1, VOTE_2};
    for (size_t file = 0; file < COUNT_OF(paths); file++) {
        size_t size = 1;
        for (size_t position = 0; position < size; position++) {
            struct group *group = used_group(3);
            struct group_node *node = &group->nodes[1 + position % 2];
            group_kill(group, node->id);
            sim_disk_power_cut(node->disk, POWER_CUT_DROP);
            size = size_of(node, paths[file]);
            assert_true(sim_disk_flip(node->disk, paths[file], position));

            group_start(group);
            assert_int_equal(node->warnings, 1);
            assert_non_null(strstr(node->problem.cause, paths[file]));
            assert_int_equal(node->commands, COMMANDS);

            /* It is whole again: it starts quietly, and makes a majority with one other. */
            group_kill(group, node->id);
            group_kill(group, 3);
            assert_int_equal(group_open(group, node->id), 0);
            group_commit(group, 1);
            assert_int_equal(node->warnings, 0);
            group_free(group);
        }
    }
}

static void what_precedes_damage_is_kept_and_so_is_the_evidence(void **state)
{
    (void)state;
    struct group *group = used_group(3);
    struct group_node *node = &group->nodes[2];
    node->known_applied = node->applied;
    damage_last_entry(group, 2);
    size_t size = size_of(node, GROUP_JOURNAL);

    for (uint32_t start = 1; start <= 2; start++) {
        assert_int_equal(group_open(group, 2), 0);
        assert_int_equal(node->commands, COMMANDS - 1);
        assert_int_equal(node->warnings, start == 1);
        group_kill(group, 2);
    }
    assert_int_equal(size_of(node, GROUP_JOURNAL ".damaged"), size);
    group_free(group);
}

/* Nodes 1 and 2 commit an entry, and 2 loses it. Together, 2 and 3 would forget it. */
static void lose_an_entry_that_only_node_1_shares(void (*lose)(struct group *group))
{
    struct group *group = used_group(3);
    group->snapshot_entries = 100;
    group_kill(group, 3);
    group_commit(group, 1);
    group_commit(group, 1);
    group_kill(group, 1);
    lose(group);

    assert_int_equal(group_open(group, 3), 0);
    for (int start = 0; start < 2; start++) {
        group_kill(group, 2);
        sim_disk_power_cut(group->nodes[2].disk, POWER_CUT_KEEP);
        assert_int_equal(group_open(group, 2), 0);
        assert_leaderless(group);
    }
    group_start(group);
    assert_int_equal(group->nodes[2].commands, COMMANDS + 2);
    group_free(group);
}

static void flip_a_bit(struct group *group)
{
    damage_last_entry(group, 2);
}

static void remove_the_journal(struct group *group)
{
    group_kill(group, 2);
    remove_file(&group->nodes[2], GROUP_JOURNAL);
}

static void shorten_the_journal(struct group *group)
{
    group_kill(group, 2);
    struct disk *disk = &group->nodes[2].disk->disk;
    int fd = disk->open(disk, GROUP_JOURNAL, DISK_WRITE);
    assert_int_equal(disk->truncate(disk, fd, size_of(&group->nodes[2], GROUP_JOURNAL) - 1), 0);
    disk->close(disk, fd);
}

static void node_that_lost_an_entry_helps_elect_nobody_who_lacks_it(void **state)
{
    (void)state;
    lose_an_entry_that_only_node_1_shares(flip_a_bit);
    lose_an_entry_that_only_node_1_shares(remove_the_journal);
    lose_an_entry_that_only_node_1_shares(shorten_the_journal);
}

static void one_sound_node_repairs_two_damaged_ones(void **state)
{
    (void)state;
    struct group *group = used_group(3);
    damage_last_entry(group, 1);
    damage_last_entry(group, 2);
    assert_int_equal(group_start(group), 3);
    assert_int_equal(group->nodes[1].commands, COMMANDS);
    group_free(group);
}

/* So that their syncs need not wait for the file system's journal. */
static void entries_overwrite_zeros_which_hide_no_damage(void **state)
{
    (void)state;
    struct group *group = used_group(3);
    struct group_node *node = &group->nodes[2];
    group_commit(group, 2);
    group_propose(group, 1, 5000);
    group_run(group, 10);
    size_t size = size_of(node, GROUP_JOURNAL);
    uint64_t sync_count = node->disk->sync_count;
    group_commit(group, 1);
    assert_int_equal(size_of(node, GROUP_JOURNAL), size);
    assert_int_equal(node->disk->sync_count, sync_count + 1);
    group_run(group, 600);

    /* Each still knows where its log ended, or it would not vote for the one that is sound. */
    for (node_id id = 1; id <= 2; id++) {
        group_kill(group, id);
        assert_true(sim_disk_flip(group->nodes[id].disk, GROUP_JOURNAL, 4000));
    }
    assert_int_equal(group_start(group), 3);
    assert_int_equal(node->warnings, 1);
    assert_int_equal(node->commands, COMMANDS + 4);
    group_free(group);
}

static void appends_that_arrive_together_share_a_sync_and_wait_for_it(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    struct group_node *node = &group->nodes[1];
    assert_int_equal(group_open(group, 1), 0);
    struct quorum_entry entry = {.term = 1, .kind = QUORUM_ENTRY_BARRIER};
    uint64_t sync_count = node->disk->sync_count;
    for (uint64_t index = 1; index <= 3; index++) {
        struct quorum_message message = {
            .kind = QUORUM_APPEND,
            .term = 1,
            .append = {.previous = {1, index}, .commit = index + 1, .entries = &entry, .count = 1}};
        struct buffer bytes = {0};
        quorum_message_encode(&message, &bytes);
        group_tell(group, 1,
                   (struct quorum_event){
                       .kind = QUORUM_MESSAGE, .peer = 2, .bytes = buffer_slice(&bytes)});
        buffer_free(&bytes);
    }
    assert_int_equal(group_sent(group, 1, QUORUM_APPEND_REPLY).term, 0);
    assert_in_range(node->applied, 0, 1);

    group_run(group, 1);
    assert_int_equal(node->disk->sync_count, sync_count + 1);
    assert_int_equal(group_sent(group, 1, QUORUM_APPEND_REPLY).append_reply.last_index, 4);
    assert_int_equal(node->applied, 4);
    group_free(group);
}

static void one_of_two_voters_is_repaired_by_the_other(void **state)
{
    (void)state;
    struct group *group = used_group(2);
    group_kill(group, 2);
    group_propose(group, 1, 8); /* Node 1 alone holds these, and will keep the first. */
    group_propose(group, 1, 8);
    group->snapshot_entries = 100;
    group_run(group, 1);
    damage_last_entry(group, 1);
    assert_int_equal(group_start(group), 2);
    assert_int_equal(group->nodes[1].commands, COMMANDS);
    group_free(group);
}

static void journal_shorter_than_what_was_applied_counts_as_damaged(void **state)
{
    (void)state;
    struct group *group = used_group(3);
    struct group_node *node = &group->nodes[2];
    struct slice journal = sim_disk_peek(node->disk, GROUP_JOURNAL);
    struct buffer old = {0};
    buffer_append(&old, journal.data, journal.size);
    group_commit(group, 1);
    node->known_applied = node->applied;
    group_kill(group, 2);
    put_file(node, "journal", buffer_slice(&old));

    group_start(group);
    assert_non_null(strstr(node->problem.cause, "ends at entry 7, but once held entry 8"));
    assert_int_equal(node->commands, COMMANDS + 1);
    buffer_free(&old);
    group_free(group);
}

static void single_node_refuses_a_damaged_or_missing_journal(void **state)
{
    (void)state;
    struct group *group = used_group(1);
    damage_last_entry(group, 1);
    assert_refused(group, 1, -EBADMSG, GROUP_JOURNAL " is damaged at byte");
    remove_file(&group->nodes[1], GROUP_JOURNAL);
    group->nodes[1].founded = false;
    assert_refused(group, 1, -EBADMSG, GROUP_JOURNAL " is missing");
    group_free(group);
}

static void node_that_lost_both_votes_refuses_to_start(void **state)
{
    (void)state;
    struct group *group = used_group(3);
    struct group_node *node = &group->nodes[2];
    group_kill(group, 2);
    assert_true(sim_disk_flip(node->disk, VOTE_1, 15));
    remove_file(node, VOTE_2);
    assert_refused(group, 2, -EBADMSG, VOTE_1);

    /* Leave to make a store is not leave to overwrite one. */
    remove_file(node, VOTE_1);
    node->founded = false;
    assert_refused(group, 2, -ENOENT, VOTE_1);

    sim_disk_wipe(node->disk);
    node->founded = true;
    assert_refused(group, 2, -ENOENT, VOTE_1);
    group_free(group);
}

static void vote_survives_the_loss_of_either_copy(void **state)
{
    (void)state;
    for (int copy = 1; copy <= 2; copy++) {
        struct group *group = group_new(3, 1);
        struct quorum_message request = {.kind = QUORUM_VOTE, .term = 5, .vote.last = {1, 1}};
        assert_int_equal(group_open(group, 1), 0);
        group_inject(group, 2, 1, request);
        assert_true(group_sent(group, 1, QUORUM_VOTE_REPLY).vote_reply.granted);
        group_kill(group, 1);
        sim_disk_power_cut(group->nodes[1].disk, POWER_CUT_DROP);
        remove_file(&group->nodes[1], copy == 1 ? VOTE_1 : VOTE_2);

        assert_int_equal(group_open(group, 1), 0);
        group_inject(group, 3, 1, request);
        struct quorum_message reply = group_sent(group, 1, QUORUM_VOTE_REPLY);
        assert_int_equal(reply.term, 5);
        assert_false(reply.vote_reply.granted);
        group_free(group);
    }
}

static void vote_that_cannot_be_stored_is_not_sent(void **state)
{
    (void)state;
    struct group *group = group_new(3, 1);
    struct group_node *node = &group->nodes[1];
    assert_int_equal(group_open(group, 1), 0);
    node->disk->faults.sync = 100;
    group_inject(group, 2, 1,
                 (struct quorum_message){.kind = QUORUM_VOTE, .term = 5, .vote.last = {1, 1}});
    assert_int_equal(group_sent(group, 1, QUORUM_VOTE_REPLY).term, 0);
    assert_true(node->failed);
    assert_non_null(strstr(node->problem.cause, VOTE_1));
    assert_true(node->due_ms == NEVER);
    group_free(group);
}

static void files_of_another_node_or_version_are_refused(void **state)
{
    (void)state;
    struct group *group = used_group(3);
    struct group_node *node = &group->nodes[2];
    group_kill(group, 2);
    put_file(node, "vote.1", sim_disk_peek(group->nodes[3].disk, VOTE_1));
    assert_refused(group, 2, -EINVAL, "belongs to node 3");

    uint8_t block[QUORUM_BLOCK_HEADER_BYTES] = {7};
    uint32_t crc = htole32(checksum(0, block, 8));
    memcpy(block + 8, &crc, sizeof crc);
    put_file(node, "journal", (struct slice){block, sizeof block});
    assert_refused(group, 2, -ENOTSUP, GROUP_JOURNAL " has format version 7");
    put_file(node, "vote.2", (struct slice){block, sizeof block});
    assert_refused(group, 2, -ENOTSUP, VOTE_2 " has format version 7");
    group_free(group);
}

static void snapshot_that_does_not_fit_is_skipped(void **state)
{
    (void)state;
    struct group *group = used_group(1);
    struct group_node *node = &group->nodes[1];
    group->snapshot_padding_bytes = MIB;
    node->disk->capacity_bytes = 100 * (uint64_t)KIB;
    group_commit(group, 10);
    assert_int_equal(node->warnings, 1);
    assert_int_equal(node->problem.code, -ENOSPC);
    assert_false(node->failed);
    group_free(group);
}

static void describe_event(void *context, const struct quorum_event *event)
{
    buffer_format(context, "%s %u; ", event->kind == QUORUM_RESTORE ? "snapshot" : "entry",
                  (unsigned)event->index);
}

static void inspection_shows_the_log_up_to_any_damage_and_writes_nothing(void **state)
{
    (void)state;
    struct group *group = used_group(3);
    struct group_node *node = &group->nodes[2];
    struct buffer text = {0};
    struct quorum_mailbox output = {&text, describe_event};
    struct problem problem;
    node->disk->faults.write = 100;
    assert_int_equal(quorum_inspect(&node->disk->disk, GROUP_DIRECTORY, output, &problem), 0);
    assert_string_equal(text.data, "snapshot 4; entry 5; entry 6; entry 7; ");

    text.size = 0;
    damage_last_entry(group, 2);
    assert_int_equal(quorum_inspect(&node->disk->disk, GROUP_DIRECTORY, output, &problem),
                     -EBADMSG);
    assert_string_equal(text.data, "snapshot 4; entry 5; entry 6; ");
    assert_int_equal(quorum_inspect(&node->disk->disk, "/elsewhere", output, &problem), -ENOENT);
    assert_int_equal(node->disk->fault_count, 0);
    buffer_free(&text);
    group_free(group);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power_cut_at_any_call_loses_nothing_applied),
        cmocka_unit_test(torn_tail_is_cut_without_a_word),
        cmocka_unit_test(every_flipped_byte_is_reported_and_repaired),
        cmocka_unit_test(what_precedes_damage_is_kept_and_so_is_the_evidence),
        cmocka_unit_test(node_that_lost_an_entry_helps_elect_nobody_who_lacks_it),
        cmocka_unit_test(one_sound_node_repairs_two_damaged_ones),
        cmocka_unit_test(entries_overwrite_zeros_which_hide_no_damage),
        cmocka_unit_test(appends_that_arrive_together_share_a_sync_and_wait_for_it),
        cmocka_unit_test(one_of_two_voters_is_repaired_by_the_other),
        cmocka_unit_test(journal_shorter_than_what_was_applied_counts_as_damaged),
        cmocka_unit_test(single_node_refuses_a_damaged_or_missing_journal),
        cmocka_unit_test(node_that_lost_both_votes_refuses_to_start),
        cmocka_unit_test(vote_survives_the_loss_of_either_copy),
        cmocka_unit_test(vote_that_cannot_be_stored_is_not_sent),
        cmocka_unit_test(files_of_another_node_or_version_are_refused),
        cmocka_unit_test(snapshot_that_does_not_fit_is_skipped),
        cmocka_unit_test(inspection_shows_the_log_up_to_any_damage_and_writes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
