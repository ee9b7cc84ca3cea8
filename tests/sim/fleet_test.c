/* Clients' mounts through lost nodes, cut wires and ended sessions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "replication/client/locks/locks.h"
#include "replication/client/spool/spool.h"
#include "replication/metadata/apply.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/snapshot.h"
#include "replication/node/node.h"
#include "replication/partition/leader.h"
#include "tests/sim/fleet.h"
#include "tests/sim/operator.h"
#include "tests/sim/oracle_clients.h"
#include "tests/sim/script.h"

#include <cmocka.h>

enum { HOSTS = 3, SEEDS = 8, ROUNDS = 25, SESSIONS = 100000 };

struct caller {
    struct call call;
    int rc;
};

static struct world *world;
static uint32_t partition;
static uint64_t file;
static client_id web;
static struct machine *hosts[HOSTS];

static void begin(uint64_t seed)
{
    world = script_begin_with((struct world_options){.seed = seed, .node_count = 3});
    world->oracle->free_text = true;
    partition =
        script_partition(world, "logs", "1,2,3", "rotate.bytes=4KiB delivery.timeout.ms=100s");
    file = script_file(world, partition, "f");
    web = fleet_add_client(world, "web", "log*:append,read,manage");
    for (size_t i = 0; i < HOSTS; i++)
        hosts[i] = fleet_mount(world, web);
}

static void end(void)
{
    for (size_t i = 0; i < HOSTS; i++) {
        if (hosts[i])
            fleet_free(hosts[i]);
    }
    world_free(world);
}

static void on_done(struct call *call, int rc)
{
    CONTAINER_OF(call, struct caller, call)->rc = rc;
}

static struct call *call_of(struct caller *caller)
{
    return call_begin(&caller->call, on_done);
}

static int answer(const struct caller *caller)
{
    AWAIT(world, !caller->call.pending);
    return caller->rc;
}

/* Writers, each with one line under way */

static struct writer {
    struct call call;
    struct handle *handle;
    uint32_t host, count;
} writers[HOSTS];

static void on_written(struct call *call, int rc)
{
    assert_int_equal(rc, 0);
    CONTAINER_OF(call, struct writer, call)->count++;
}

static void keep_writing(uint64_t duration_ms)
{
    for (uint64_t until_ms = world_now_ms(world) + duration_ms; world_now_ms(world) < until_ms;) {
        for (struct writer *writer = writers; writer < writers + HOSTS; writer++) {
            if (writer->call.pending)
                continue;
            char line[32];
            int size = snprintf(line, sizeof line, "%u %u\n", writer->host, writer->count);
            fleet_enter(hosts[writer->host]);
            handle_write(writer->handle, 0, 0, (struct slice){(uint8_t *)line, (size_t)size},
                         call_begin(&writer->call, on_written));
        }
        world_run(world, 200);
    }
}

static void check_lines(void)
{
    uint32_t counts[HOSTS] = {0};
    for (const struct meta_file *each = metadata_file(world->oracle->metadata, file); each;
         each = each->successor) {
        struct sim_client *reader = script_open(world, 1, each->id);
        assert_int_equal(script_read(reader), 0);
        for (char *at = (char *)reader->bytes.data; at && *at; at++) {
            unsigned long host = strtoul(at, &at, 10);
            assert_in_range(host, 0, HOSTS - 1);
            assert_int_equal(strtoul(at, &at, 10), counts[host]++);
        }
    }
    for (size_t i = 0; i < HOSTS; i++)
        assert_int_equal(counts[i], writers[i].count);
}

/* Updates must have brought a view to what a snapshot would give. */
static void check_view(struct machine *host)
{
    struct caller caller = {0};
    client_await_names(fleet_enter(host), call_of(&caller));
    assert_int_equal(answer(&caller), 0);

    assert_int_equal(node_metadata(host->node)->index, world->oracle->metadata->index);
    oracle_clients_check_view(host);
}

static void change_a_name(struct caller *caller, uint32_t in, struct client *client)
{
    static const enum command_type types[] = {COMMAND_CREATE_FILE, COMMAND_CREATE_FILE,
                                              COMMAND_RENAME_FILE, COMMAND_REMOVE_FILE};
    struct command command = {.type = types[random_below(&world->random, COUNT_OF(types))],
                              .partition = in,
                              .replace = true};
    command.name[0] = (char)('a' + random_below(&world->random, 3));
    command.new_name[0] = (char)('a' + random_below(&world->random, 3));
    if (!caller->call.pending)
        client_submit(client, &command, call_of(caller));
}

static void break_something(void)
{
    struct machine *host = hosts[random_below(&world->random, HOSTS)];
    node_id id = 1 + (node_id)random_below(&world->random, 3);
    nodeset nodes = random_percent(&world->random, 50) ? world->everyone : nodeset_of(id);
    uint64_t duration_ms = random_between(&world->random, 1, 7000);
    if (random_percent(&world->random, 50)) {
        fleet_cut(host, nodes, true);
        keep_writing(duration_ms);
        fleet_cut(host, nodes, false);
    } else {
        machine_crash(world->machines[id]);
        keep_writing(duration_ms);
        script_restart(world, id);
    }
}

static void lines_arrive_once_and_views_stay_true(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        begin(seed);
        uint32_t hidden = script_partition(world, "payroll", "1,2,3", "");
        for (uint32_t i = 0; i < HOSTS; i++) {
            writers[i] = (struct writer){.host = i};
            assert_int_equal(handle_open(fleet_enter(hosts[i]), file, &writers[i].handle), 0);
        }
        struct caller caller = {0};
        for (size_t round = 0; round < ROUNDS; round++) {
            char name[16];
            snprintf(name, sizeof name, "%zu", round);
            script_file(world, hidden, name);
            change_a_name(&caller, partition, fleet_enter(hosts[round % HOSTS]));
            world_run(world, random_below(&world->random, 4));
            break_something();
            keep_writing(1000);
        }
        AWAIT(world, !caller.call.pending && !writers[0].call.pending && !writers[1].call.pending &&
                         !writers[2].call.pending);
        world_run(world, 10000);
        check_lines();
        for (size_t i = 0; i < HOSTS; i++)
            check_view(hosts[i]);
        end();
    }
}

static struct lock *ask(struct caller *caller, struct machine *host)
{
    struct lock *lock = lock_open(fleet_enter(host), file);
    lock_set(lock, LOCK_EXCLUSIVE, true, call_of(caller));
    return lock;
}

static void a_host_that_is_cut_off_loses_its_lock_and_comes_back(void **state)
{
    (void)state;
    begin(1);
    struct caller first = {0}, second = {0};
    struct lock *lock = ask(&first, hosts[0]);
    assert_int_equal(answer(&first), 0);
    ask(&second, hosts[1]);
    world_run(world, 20000);
    assert_true(second.call.pending);

    fleet_cut(hosts[0], world->everyone, true);
    assert_int_equal(answer(&second), 0);
    assert_int_equal(HASH_COUNT(world->oracle->metadata->sessions), HOSTS - 1);
    fleet_cut(hosts[0], world->everyone, false);
    AWAIT(world, HASH_COUNT(world->oracle->metadata->sessions) == HOSTS);
    AWAIT(world, lock_held(lock) == LOCK_NONE);
    end();
}

static void a_session_that_one_node_hears_of_lasts(void **state)
{
    (void)state;
    begin(1);
    uint64_t mount_id = client_mount_id(fleet_enter(hosts[0]));
    uint64_t token = client_table_session(world->oracle->metadata, web, mount_id)->fencing_token;
    fleet_cut(hosts[0], nodeset_of(client_controller(fleet_enter(hosts[0]))), true);
    world_run(world, 30000);
    assert_int_equal(client_table_session(world->oracle->metadata, web, mount_id)->fencing_token,
                     token);
    end();
}

static void sessions_that_come_and_go_leave_no_metadata(void **state)
{
    (void)state;
    begin(1);
    struct buffer before = {0}, after = {0};
    struct metadata *copy;
    snapshot_encode(world->oracle->metadata, &before);
    assert_int_equal(snapshot_decode(buffer_slice(&before), &copy), 0);
    for (uint64_t mount_id = 1; mount_id <= SESSIONS; mount_id++) {
        struct command command = {.type = COMMAND_REGISTER,
                                  .client = web,
                                  .mount_id = mount_id,
                                  .incarnation = 1,
                                  .session_token = copy->index + 1,
                                  .file = file,
                                  .lock_mode = LOCK_SHARED};
        static const enum command_type types[] = {COMMAND_REGISTER, COMMAND_LOCK,
                                                  COMMAND_END_SESSION};
        for (size_t i = 0; i < COUNT_OF(types); i++) {
            command.type = types[i];
            command.serial++;
            assert_int_equal(metadata_apply(copy, copy->index + 1, &command).result, CHANGE_DONE);
        }
    }
    snapshot_encode(copy, &after);
    assert_int_equal(after.size, before.size);

    struct command command = {.type = COMMAND_REGISTER, .client = web, .incarnation = 1};
    do
        command.mount_id++;
    while (metadata_apply(copy, copy->index + 1, &command).result == CHANGE_DONE);
    assert_int_equal(HASH_COUNT(copy->sessions), CLIENT_SESSIONS_MAX);
    metadata_free(copy);
    buffer_free(&before);
    buffer_free(&after);
    end();
}

static void a_view_hears_who_votes(void **state)
{
    (void)state;
    world = script_begin_with((struct world_options){.seed = 1, .spare_count = 1});
    struct machine *host = fleet_mount(world, fleet_add_client(world, "web", ALL_RIGHTS));
    assert_int_equal(script_wait(operator_add(world, 1, 0)), 0);
    script_restart(world, 4);
    AWAIT(world, node_metadata(host->node)->voters == world->everyone);
    world_free(world);
}

static void a_client_that_knows_no_controller_holds_no_election(void **state)
{
    (void)state;
    world = script_begin(4);
    partition = script_partition(world, "logs", "4", "flush.ms=1000");
    file = script_file(world, partition, "f");
    struct machine *host = fleet_mount(world, fleet_add_client(world, "web", ALL_RIGHTS));
    script_hold_commands(world, COMMAND_ELECT_RECOVERED, true);
    machine_power_cut(world->machines[4], POWER_CUT_DROP);
    AWAIT(world, !script_leadership(world, partition)->leader);
    script_restart(world, 4);
    world_run(world, 2000);
    assert_int_equal(script_leadership(world, partition)->leader, 0);

    script_isolate(world, script_nodes("1,2"));
    script_isolate(world, script_nodes("1"));
    AWAIT(world, !host->node->runtime.controller);
    local_partitions_wake_all(&host->node->runtime);
    world_run(world, 3000);
    script_rejoin(world, script_nodes("1,2"));
    script_rejoin(world, script_nodes("1"));
    script_hold_commands(world, COMMAND_ELECT_RECOVERED, false);
    assert_int_equal(script_write(script_open(world, host->id, file), 1), 0);
    world_free(world);
}

static void a_spool_goes_on_after_its_partition_was_hidden(void **state)
{
    (void)state;
    world = script_begin(3);
    file = script_file(world, script_partition(world, "logs", "1,2,3", "acks=local"), "f");
    const struct machine *host = fleet_mount(world, fleet_add_client(world, "web", ALL_RIGHTS));
    for (int round = 0; round < 2; round++) {
        struct sim_client *writer = script_open(world, host->id, file);
        assert_int_equal(script_write(writer, 3), 0);
        assert_int_equal(script_sync(writer), 0);
        sim_client_close(writer);

        fleet_set_rights(world, "web", "other:read");
        world_run(world, 5000);
        fleet_set_rights(world, "web", ALL_RIGHTS);
        AWAIT(world, node_metadata(host->node)->files);
    }
    world_free(world);
}

static void a_write_while_a_removed_client_saves_its_spool_hears_that_the_mount_ends(void **state)
{
    (void)state;
    world = script_begin(3);
    file = script_file(world, script_partition(world, "logs", "1,2,3", "acks=local"), "f");
    struct machine *host = fleet_mount(world, fleet_add_client(world, "web", ALL_RIGHTS));
    struct sim_client *writer = script_open(world, host->id, file);
    assert_int_equal(script_write(writer, 1), 0);
    spools_shut_out(fleet_enter(host));
    assert_int_equal(script_write(writer, 1), -ENOTCONN);
    world_free(world);
}

static void a_write_that_is_stored_as_its_right_goes_is_not_called_refused(void **state)
{
    (void)state;
    world = script_begin(3);
    partition = script_partition(world, "logs", "1,2,3", "");
    file = script_file(world, partition, "f");
    struct machine *host = fleet_mount(world, fleet_add_client(world, "web", ALL_RIGHTS));
    struct sim_client *writer = script_open(world, host->id, file);
    sim_client_write_lines(writer, 1, 1, false);
    AWAIT(world, script_state(world, 1, partition)->leo == 1);
    fleet_cut(host, world->everyone, true);
    fleet_set_rights(world, "web", "*:read");
    fleet_cut(host, world->everyone, false);
    assert_int_equal(script_wait(writer), -ETIMEDOUT);
    assert_int_equal(script_write(writer, 1), -EACCES);
    world_free(world);
}

static void a_batch_that_waits_for_a_rotation_goes_with_its_right(void **state)
{
    (void)state;
    world = script_begin(3);
    partition = script_partition(world, "logs", "1,2,3", "rotate.bytes=1");
    file = script_file(world, partition, "f");
    struct machine *host = fleet_mount(world, fleet_add_client(world, "web", ALL_RIGHTS));
    struct sim_client *writer = script_open(world, host->id, file);
    script_hold_commands(world, COMMAND_ROTATE_FILE, true);
    assert_int_equal(script_write(writer, 1), 0);
    sim_client_write_lines(writer, 1, 1, false);
    struct runtime *runtime = &world->machines[1]->node->runtime;
    const struct leader *leader = local_partition_lookup(runtime, partition)->partition.leader;
    AWAIT(world, leader->append.waiting);

    /* No step of the world comes between, since the link would go down in it. */
    machine_enter(world->machines[1]);
    gateway_on_applied(world->machines[1]->node, &(struct command){.type = COMMAND_SET_CLIENT},
                       &(struct change){.client = host->client});
    assert_null(leader->append.waiting);
    world_free(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_arrive_once_and_views_stay_true),
        cmocka_unit_test(a_host_that_is_cut_off_loses_its_lock_and_comes_back),
        cmocka_unit_test(a_spool_goes_on_after_its_partition_was_hidden),
        cmocka_unit_test(a_write_while_a_removed_client_saves_its_spool_hears_that_the_mount_ends),
        cmocka_unit_test(a_write_that_is_stored_as_its_right_goes_is_not_called_refused),
        cmocka_unit_test(a_batch_that_waits_for_a_rotation_goes_with_its_right),
        cmocka_unit_test(a_client_that_knows_no_controller_holds_no_election),
        cmocka_unit_test(a_view_hears_who_votes),
        cmocka_unit_test(a_session_that_one_node_hears_of_lasts),
        cmocka_unit_test(sessions_that_come_and_go_leave_no_metadata),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
