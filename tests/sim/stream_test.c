/* Scenarios: what a stream shows, when, and what it costs the cluster. */
#include <stdio.h>

#include "tests/sim/scenario.h"
#include "tests/sim/stream_client.h"
#include "tests/unit/words.h"

enum { CROWD = 100 };

static int await_answer(struct stream_client *reader)
{
    UNTIL(!reader->busy);
    return reader->rc;
}

static int open_stream(struct stream_client *reader, node_id id, uint64_t file, const char *start,
                       bool follow)
{
    *reader = (struct stream_client){0};
    stream_client_open(reader, scenario.world->machines[id], scenario.partition, file, start,
                       follow);
    return await_answer(reader);
}

/* Returns how a stream ends. It is read in small pieces, which cut records and their labels. */
static int read_to_end(struct stream_client *reader)
{
    while (!reader->ended && reader->rc == 0) {
        stream_client_read(reader, 3, true);
        await_answer(reader);
    }
    return reader->rc;
}

static const char *text_of(const struct stream_client *reader)
{
    return (const char *)reader->text.data;
}

static void assert_replay(node_id id, uint64_t file, const char *start, const char *text)
{
    struct stream_client reader;
    assert_int_equal(open_stream(&reader, id, file, start, false), 0);
    assert_int_equal(read_to_end(&reader), 0);
    assert_string_equal(text_of(&reader), text);
    stream_client_close(&reader);
}

static void read_on(struct stream_client *reader)
{
    if (reader->rc == 0)
        stream_client_read(reader, MIB, true);
}

/* Follows the scenario's file as cat does: each answer starts the next read. */
static void follow(struct stream_client *reader, node_id id, const char *start)
{
    assert_int_equal(open_stream(reader, id, scenario.file, start, true), 0);
    reader->on_answer = read_on;
    read_on(reader);
}

static void write_to(uint64_t file, const char *text)
{
    struct sim_client *writer = script_open(scenario.world, A, file);
    assert_int_equal(script_write_text(writer, text), 0);
    sim_client_flush(writer);
    assert_int_equal(script_wait(writer), 0);
    sim_client_close(writer);
}

static void end_scenario(struct stream_client *viewers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        stream_client_close(&viewers[i]);
    script_rules(scenario.world, NULL, 0);
    world_free(scenario.world);
    scenario_forget_messages();
}

static void records_keep_their_bounds_in_every_form(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    uint64_t odd = script_file(scenario.world, scenario.partition, "a\tb");
    write_to(odd, "one\ntwo\n");
    write_to(odd, "piece");
    script_configure(scenario.world, scenario.partition, "framing=write");
    write_to(odd, "x\ny");

    NODESET_FOREACH(id, nodeset_of(A) | nodeset_of(B) | nodeset_of(MOUNT)) {
        assert_replay(id, odd, "1", "two\npiecex\ny");
        assert_replay(id, odd, "framed,1", "two\npiecex\nyat 4\n");
        assert_replay(id, 0, "1",
                      "1\ta\\x09b\ttwo\n2\ta\\x09b\tpiece\n3\ta\\x09b\tx\n3\ta\\x09b\ty\n");
        assert_replay(id, scenario.file, "framed,start", "at 4\n");
    }
    end_scenario(NULL, 0);
}

static void assert_squeezed_replay(node_id id, uint64_t file, const char *start, const char *text)
{
    struct stream_client reader;
    assert_int_equal(open_stream(&reader, id, file, start, false), 0);
    while (!reader.ended) {
        stream_client_read(&reader, 3, true);
        assert_int_equal(await_answer(&reader), 0);
        stream_client_squeeze(&reader);
    }
    assert_string_equal(text_of(&reader), text);
    stream_client_close(&reader);
}

static void a_reader_that_loses_its_memory_goes_on_where_it_was(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    uint64_t file = script_file(scenario.world, scenario.partition, "g");
    write_to(file, "one\ntwo\nthree\n");
    write_to(file, "four\n");
    write_to(file, "five\nsix\n");
    NODESET_FOREACH(id, nodeset_of(A) | nodeset_of(B) | nodeset_of(MOUNT)) {
        assert_squeezed_replay(id, file, "1", "two\nthree\nfour\nfive\nsix\n");
        assert_squeezed_replay(id, file, "framed,1", "two\nthree\nfour\nfive\nsix\nat 6\n");
        assert_squeezed_replay(id, 0, "2", "2\tg\tthree\n3\tg\tfour\n4\tg\tfive\n5\tg\tsix\n");
    }
    end_scenario(NULL, 0);
}

static void a_line_that_cannot_be_fetched_again_is_not_spliced(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    write_to(script_file(scenario.world, scenario.partition, "g"), "doomed\n");
    write_to(scenario.file, "remains\n");
    struct stream_client reader;
    assert_int_equal(open_stream(&reader, A, 0, "start", false), 0);
    stream_client_read(&reader, 6, true);
    assert_int_equal(await_answer(&reader), 0);

    stream_client_squeeze(&reader);
    struct command removal = {
        .type = COMMAND_REMOVE_FILE, .partition = scenario.partition, .name = "g"};
    assert_int_equal(script_submit(scenario.world, A, &removal), 0);
    assert_int_equal(read_to_end(&reader), -ESTALE);
    assert_string_equal(text_of(&reader), "0\tg\tdo");
    end_scenario(&reader, 1);
}

static void nothing_shows_until_hw_passes_it_and_then_at_once(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    struct stream_client viewers[3];
    const node_id nodes[] = {A, B, MOUNT};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        follow(&viewers[i], nodes[i], "end");

    scenario_limit(A, C, 0, NEVER);
    scenario_write_to_leader(A, 1, 'a');
    scenario_run(500);
    assert_int_equal(scenario_log(B)->leo, 1);
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        assert_string_equal(text_of(&viewers[i]), "");
        assert_replay(nodes[i], scenario.file, "0", "");
    }

    /* C has no reader, so its HW waits for a batch to ride on. */
    scenario_lift_limit(A, C);
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        UNTIL(strcmp(text_of(&viewers[i]), "a\n") == 0);
    assert_int_equal(scenario_log(C)->hw, 0);
    end_scenario(viewers, COUNT_OF(viewers));
}

static void a_crowd_costs_one_fetch_request_for_each_commit_to_its_file(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    uint64_t other = script_file(scenario.world, scenario.partition, "other");
    static struct stream_client crowd[2 * CROWD];
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        follow(&crowd[i], i < CROWD ? B : MOUNT, "end");
    scenario_run(100);

    scenario_forget_messages();
    write_to(other, "elsewhere\n");
    scenario_run(60000);
    NODESET_FOREACH(id, nodeset_of(B) | nodeset_of(MOUNT)) {
        assert_int_equal(scenario_sent_count(id, A, MESSAGE_CONSUMER_FETCH), 0);
        assert_int_equal(scenario_sent_count(A, id, MESSAGE_REPLY), 0);
    }

    scenario_write(A, 1, 'a');
    scenario_run(100);
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        assert_string_equal(text_of(&crowd[i]), "a\n");
    assert_int_equal(scenario_sent_count(B, A, MESSAGE_CONSUMER_FETCH), 1);
    assert_int_equal(scenario_sent_count(MOUNT, A, MESSAGE_CONSUMER_FETCH), 1);

    /* Once they have gone, the leader has nobody to tell. */
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        stream_client_close(&crowd[i]);
    scenario_run(100);
    scenario_forget_messages();
    scenario_write(A, 1, 'b');
    scenario_run(100);
    assert_int_equal(scenario_sent_count(A, B, MESSAGE_REPLY), 0);
    assert_int_equal(scenario_sent_count(A, MOUNT, MESSAGE_REPLY), 0);
    end_scenario(NULL, 0);
}

static void a_reader_that_stops_is_sent_one_fetch_result(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    struct stream_client reader;
    assert_int_equal(open_stream(&reader, MOUNT, scenario.file, "end", true), 0);
    stream_client_read(&reader, MIB, false);
    assert_int_equal(reader.rc, -EAGAIN);

    scenario_forget_messages();
    scenario_write(A, 50, 'a');
    assert_int_equal(scenario_sent_count(A, MOUNT, MESSAGE_REPLY), 1);
    reader.rc = 0;
    reader.on_answer = read_on;
    read_on(&reader);
    UNTIL(reader.text.size == 100);
    end_scenario(&reader, 1);
}

/* It is longer than one walk over the journal. */
static void a_stretch_of_other_files_is_passed(void **state)
{
    (void)state;
    scenario_begin("A", "acks=close framing=write");
    uint64_t sparse = script_file(scenario.world, scenario.partition, "sparse");
    write_to(sparse, "first\n");
    scenario_write(A, 4200, 'a');
    write_to(sparse, "last\n");
    assert_replay(A, sparse, "start", "first\nlast\n");
    assert_replay(MOUNT, sparse, "1", "last\n");
    end_scenario(NULL, 0);
}

static void a_follower_outlives_its_leader(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    struct stream_client viewers[3];
    const node_id nodes[] = {B, C, MOUNT};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        follow(&viewers[i], nodes[i], "start");
    scenario_write(A, 1, 'a');
    scenario_limit(A, B, 1, NEVER);
    scenario_write_to_leader(A, 1, 'x'); /* C has it, and must cut it. */
    UNTIL(scenario_log(C)->leo == 2);

    scenario_kill(A);
    scenario_await_leader(B, 1);
    scenario_write(B, 1, 'b');
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        UNTIL(strcmp(text_of(&viewers[i]), "a\nb\n") == 0);
    end_scenario(viewers, COUNT_OF(viewers));
}

static void an_unclean_election_is_told_to_those_who_read_what_it_took(void **state)
{
    (void)state;
    scenario_begin("AB", "unclean.leader.election.enable=true");
    scenario_write(A, 1, 'a');
    scenario_kill(B);
    scenario_write(A, 2, 'x');
    struct stream_client viewers[3];
    follow(&viewers[0], MOUNT, "start");
    follow(&viewers[1], MOUNT, "framed,start");
    follow(&viewers[2], MOUNT, "end");
    scenario_run(100);

    scenario_kill(A);
    scenario_restart(B);
    scenario_await_leader(B, 1);
    scenario_run(1000);
    scenario_write(B, 3, 'y');
    scenario_run(100);
    assert_int_equal(viewers[0].rc, -ESTALE);
    assert_problem_says(&viewers[0].problem, "offset 1");
    assert_non_null(strstr(text_of(&viewers[1]), "a\nx\nx\nat 3\ntaken back 3-1\nat 1\ny\n"));
    assert_string_equal(text_of(&viewers[2]), "y\ny\ny\n");

    /* The log has grown past offset 3 again, so only the epoch tells. */
    assert_replay(B, scenario.file, "framed,3,0", "taken back 3-1\ny\ny\ny\nat 4\n");
    assert_replay(B, scenario.file, "framed,3,1", "y\nat 4\n");
    end_scenario(viewers, COUNT_OF(viewers));
}

static uint64_t kept_from(void)
{
    struct file_filter chain = {.id = scenario.file, .chain = true};
    return file_filter_kept_from(scenario.world->oracle->metadata, scenario.partition, chain);
}

/* Writes records, and waits until rotation and retention have taken them. */
static uint64_t write_and_expire(uint32_t count)
{
    scenario_write(A, count, 'x');
    script_configure(scenario.world, scenario.partition, "rotate.ms=1000 retention.ms=1s");
    UNTIL(kept_from() == count);
    script_configure(scenario.world, scenario.partition, "rotate.ms=off retention.ms=off");
    struct file_filter chain = {.id = scenario.file, .chain = true};
    return file_filter_head(scenario.world->oracle->metadata, chain)->id;
}

static void what_retention_took_is_never_passed_in_silence(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    struct stream_client viewers[2];
    assert_int_equal(open_stream(&viewers[0], B, scenario.file, "end", true), 0);
    uint64_t live = write_and_expire(3);
    write_to(live, "a\n");

    assert_int_equal(read_to_end(&viewers[0]), -ESTALE);
    assert_int_equal(open_stream(&viewers[1], MOUNT, live, "2", false), -EINVAL);
    assert_problem_says(&viewers[1].problem, "start at 3");
    assert_replay(MOUNT, live, "framed,1", "expired 1-3\na\nat 4\n");
    assert_replay(MOUNT, live, "start", "a\n");
    assert_replay(B, live, "2020-01-01", "a\n");
    end_scenario(viewers, COUNT_OF(viewers));
}

static void rotate_after(const char *text)
{
    struct file_filter chain = {.id = scenario.file, .chain = true};
    uint64_t live = file_filter_head(scenario.world->oracle->metadata, chain)->id;
    write_to(live, text);
    UNTIL(file_filter_head(scenario.world->oracle->metadata, chain)->id != live);
}

static void remove_newest_rotated_file(void)
{
    struct file_filter chain = {.id = scenario.file, .chain = true};
    struct command removal = {.type = COMMAND_REMOVE_FILE, .partition = scenario.partition};
    snprintf(removal.name, sizeof removal.name, "%s",
             file_filter_head(scenario.world->oracle->metadata, chain)->predecessor->name);
    assert_int_equal(script_submit(scenario.world, A, &removal), 0);
}

static void nor_is_a_rotated_file_that_was_removed_after_the_open(void **state)
{
    (void)state;
    scenario_begin("ABC", "rotate.bytes=4");
    struct stream_client viewers[5];
    follow(&viewers[0], B, "start");
    assert_int_equal(open_stream(&viewers[1], B, scenario.file, "start", true), 0);
    assert_int_equal(open_stream(&viewers[2], MOUNT, scenario.file, "end", true), 0);
    rotate_after("one\n");
    rotate_after("two\n");
    assert_int_equal(open_stream(&viewers[3], MOUNT, 0, "0", false), 0);
    assert_int_equal(open_stream(&viewers[4], B, 0, "2", true), 0);
    remove_newest_rotated_file();

    struct file_filter chain = {.id = scenario.file, .chain = true};
    uint64_t live = file_filter_head(scenario.world->oracle->metadata, chain)->id;
    write_to(live, "x\n");
    for (size_t i = 1; i <= 3; i++) {
        assert_int_equal(read_to_end(&viewers[i]), -ESTALE);
        assert_problem_says(&viewers[i].problem, "from offset 1 were removed");
        assert_non_null(strstr(text_of(&viewers[i]), "one\n"));
    }

    /* Those that had read it, or begin after it, or were opened later, lack nothing. */
    UNTIL(strcmp(text_of(&viewers[0]), "one\ntwo\nx\n") == 0);
    stream_client_read(&viewers[4], MIB, true);
    assert_int_equal(await_answer(&viewers[4]), 0);
    assert_replay(B, live, "start", "one\nx\n");
    end_scenario(viewers, COUNT_OF(viewers));
}

/* The live file began at offset 3 of a log that is lost. Its records now begin at 0. */
static void an_unclean_election_lowers_the_start_of_what_is_kept(void **state)
{
    (void)state;
    scenario_begin("AB", "unclean.leader.election.enable=true");
    scenario_kill(B);
    uint64_t live = write_and_expire(3);
    scenario_kill(A);
    scenario_restart(B);
    scenario_await_leader(B, 1);
    struct sim_client *writer = script_open(scenario.world, B, live);
    assert_int_equal(script_write_text(writer, "a\nb\nc\nd\n"), 0);
    sim_client_close(writer);

    assert_replay(MOUNT, live, "start", "a\nb\nc\nd\n");
    assert_replay(B, live, "1", "b\nc\nd\n");
    end_scenario(NULL, 0);
}

static void a_seek_that_an_unclean_election_overtakes_begins_again(void **state)
{
    (void)state;
    scenario_begin("AB", "unclean.leader.election.enable=true");
    scenario_kill(B);
    uint64_t live = write_and_expire(3);
    scenario_kill(A);
    scenario_fate(MOUNT, B, MESSAGE_CONSUMER_FETCH, FATE_HOLD);
    struct stream_client reader = {0};
    stream_client_open(&reader, scenario.world->machines[MOUNT], scenario.partition, live, "start",
                       false);

    scenario_restart(B);
    scenario_await_leader(B, 1);
    struct sim_client *writer = script_open(scenario.world, B, live);
    assert_int_equal(script_write_text(writer, "a\nb\nc\nd\n"), 0);
    sim_client_close(writer);
    scenario_fate(MOUNT, B, MESSAGE_CONSUMER_FETCH, FATE_PASS);
    assert_int_equal(await_answer(&reader), 0);
    assert_int_equal(read_to_end(&reader), 0);
    assert_string_equal(text_of(&reader), "a\nb\nc\nd\n");
    end_scenario(&reader, 1);
}

/* The log is durable, but how far the metadata had been applied is not. */
static void a_rebooted_replica_passes_no_file_that_it_has_forgotten(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 1, 'a');
    script_stop(scenario.world, B);
    scenario_restart(B);
    scenario_await_sync();
    script_configure(scenario.world, scenario.partition, "rotate.bytes=2");
    scenario_write(A, 1, 'b');
    scenario_await_sync();
    scenario_flush(B);
    UNTIL(scenario_log(B)->checkpointed);

    script_isolate(scenario.world, nodeset_of(B));
    scenario_cut_power(B);
    machine_start(scenario.world->machines[B]);
    scenario_run(1000);
    assert_int_equal(scenario_log(B)->hw, 2);
    assert_false(
        metadata_file(node_metadata(scenario.world->machines[B]->node), scenario.file)->rotated);
    struct stream_client reader;
    follow(&reader, B, "start");
    scenario_run(1000);
    assert_string_equal(text_of(&reader), "a\n");

    script_rejoin(scenario.world, nodeset_of(B));
    scenario_write(A, 1, 'c');
    UNTIL(strchr(text_of(&reader), 'c'));
    assert_string_equal(text_of(&reader), "a\nb\nc\n");
    end_scenario(&reader, 1);
}

static void a_consumer_that_resumes_in_an_outage_waits_for_its_end(void **state)
{
    (void)state;
    scenario_begin("A", "");
    scenario_write(A, 2, 'a');
    scenario_kill(A);
    struct stream_client viewers[2];
    assert_int_equal(open_stream(&viewers[0], MOUNT, scenario.file, "1", true), -EIO);
    follow(&viewers[1], MOUNT, "framed,1,0");
    scenario_run(60000);

    scenario_restart(A);
    UNTIL(strcmp(text_of(&viewers[1]), "a\nat 2\n") == 0);
    end_scenario(viewers, COUNT_OF(viewers));
}

static void damaged_bytes_come_from_a_good_replica_or_not_at_all(void **state)
{
    (void)state;
    scenario_begin("AB", "");
    scenario_write(A, 2, 'a');
    scenario_await_sync();
    NODESET_FOREACH(id, nodeset_of(A) | nodeset_of(B)) {
        assert_true(machine_flip(scenario.world->machines[id], scenario_data_path(), 2));
        assert_replay(id, scenario.file, "start", "a\na\n");
        scenario_await_sync();
    }

    assert_true(machine_flip(scenario.world->machines[A], scenario_data_path(), 2));
    assert_true(machine_flip(scenario.world->machines[B], scenario_data_path(), 2));
    struct stream_client reader;
    assert_int_equal(open_stream(&reader, MOUNT, scenario.file, "start", true), 0);
    assert_int_equal(read_to_end(&reader), -EIO);
    assert_problem_says(&reader.problem, "damaged");
    assert_string_equal(text_of(&reader), "");
    end_scenario(&reader, 1);
}

static void a_replica_that_is_cut_off_serves_what_it_holds_and_admits_the_rest(void **state)
{
    (void)state;
    scenario_begin("ABC", "replica.lag.time.max.ms=500");
    scenario_write(A, 1, 'a');
    scenario_await_sync();
    scenario_fate(C, A, MESSAGE_FETCH, FATE_SKIP);
    scenario_reconnect(A, C);
    scenario_write(A, 1, 'b');
    UNTIL(!nodeset_has(scenario_partition(C)->leadership.isr, C));
    assert_replay(C, scenario.file, "start", "a\nb\n");
    UNTIL(scenario_log(B)->hw == 2);
    scenario_limit(A, B, NEVER, 2);
    scenario_write_to_leader(A, 1, 'x');
    UNTIL(scenario_log(B)->leo == 3);

    script_isolate(scenario.world, nodeset_of(B));
    script_isolate(scenario.world, nodeset_of(C));
    assert_replay(B, scenario.file, "start", "a\nb\n");
    struct stream_client reader;
    assert_int_equal(open_stream(&reader, C, scenario.file, "start", false), 0);
    assert_int_equal(read_to_end(&reader), -EIO);
    assert_string_equal(text_of(&reader), "a\n");
    end_scenario(&reader, 1);
}

static void a_failure_while_reading_ahead_is_not_the_last_word(void **state)
{
    (void)state;
    enum { RECORD_COUNT = 5000 }; /* More than one fetch result holds. */
    scenario_begin("A", "");
    scenario_write(A, RECORD_COUNT, 'a');
    struct stream_client reader;
    assert_int_equal(open_stream(&reader, MOUNT, scenario.file, "0", false), 0);
    stream_client_read(&reader, 2, true);
    assert_int_equal(await_answer(&reader), 0);

    scenario_fate(MOUNT, A, MESSAGE_CONSUMER_FETCH, FATE_HOLD);
    scenario_run(60000);
    scenario_fate(MOUNT, A, MESSAGE_CONSUMER_FETCH, FATE_PASS);
    assert_int_equal(read_to_end(&reader), 0);
    assert_int_equal(strlen(text_of(&reader)), 2 * RECORD_COUNT);
    end_scenario(&reader, 1);
}

static void a_new_leader_that_cannot_record_its_hw_takes_nothing_back(void **state)
{
    (void)state;
    scenario_begin("ABC", "");
    scenario_write(A, 3, 'a');
    scenario_await_sync();
    struct stream_client reader;
    follow(&reader, MOUNT, "0");
    scenario_limit(A, B, 4, 3);
    scenario_write(A, 1, 'b');
    UNTIL(reader.text.size && strchr(text_of(&reader), 'b'));

    scenario_fate(C, B, MESSAGE_FETCH, FATE_HOLD);
    scenario_kill(A);
    scenario_await_leader(B, 1);
    scenario_run(100);
    assert_int_equal(scenario_log(B)->hw, 3);
    scenario.world->machines[B]->disk->faults.write = 100;
    scenario_fate(C, B, MESSAGE_FETCH, FATE_PASS);
    UNTIL(scenario_leadership()->leader == C);

    assert_int_equal(reader.rc, 0);
    assert_true(reader.busy);
    assert_string_equal(text_of(&reader), "a\na\na\nb\n");
    end_scenario(&reader, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_keep_their_bounds_in_every_form),
        cmocka_unit_test(a_reader_that_loses_its_memory_goes_on_where_it_was),
        cmocka_unit_test(a_line_that_cannot_be_fetched_again_is_not_spliced),
        cmocka_unit_test(nothing_shows_until_hw_passes_it_and_then_at_once),
        cmocka_unit_test(a_crowd_costs_one_fetch_request_for_each_commit_to_its_file),
        cmocka_unit_test(a_reader_that_stops_is_sent_one_fetch_result),
        cmocka_unit_test(a_stretch_of_other_files_is_passed),
        cmocka_unit_test(a_follower_outlives_its_leader),
        cmocka_unit_test(an_unclean_election_is_told_to_those_who_read_what_it_took),
        cmocka_unit_test(what_retention_took_is_never_passed_in_silence),
        cmocka_unit_test(nor_is_a_rotated_file_that_was_removed_after_the_open),
        cmocka_unit_test(an_unclean_election_lowers_the_start_of_what_is_kept),
        cmocka_unit_test(a_seek_that_an_unclean_election_overtakes_begins_again),
        cmocka_unit_test(a_rebooted_replica_passes_no_file_that_it_has_forgotten),
        cmocka_unit_test(a_consumer_that_resumes_in_an_outage_waits_for_its_end),
        cmocka_unit_test(damaged_bytes_come_from_a_good_replica_or_not_at_all),
        cmocka_unit_test(a_replica_that_is_cut_off_serves_what_it_holds_and_admits_the_rest),
        cmocka_unit_test(a_failure_while_reading_ahead_is_not_the_last_word),
        cmocka_unit_test(a_new_leader_that_cannot_record_its_hw_takes_nothing_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
