/* A watcher that believes only the notifications must end up with the names that there are. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "replication/client/state.h"
#include "tests/sim/script.h"

#include <cmocka.h>

enum { WRITER = 1, WATCHER = 3 };

static struct world *world;
static uint32_t orders;

static struct {
    struct call call;
    bool paused; /* It leaves the next notification unfinished. */
    struct buffer story;
    uint32_t modified_count;
} watcher;

static struct client *watching_client(void)
{
    return node_client(world->machines[WATCHER]->node);
}

static void on_notification(struct call *call, int rc)
{
    if (rc < 0)
        return;
    const char *partition;
    const struct notification *told = client_notification(watching_client(), &partition);
    const char *name = told->name ? told->name : partition;
    if (told->kind == NOTIFICATION_MODIFY)
        watcher.modified_count++;
    else if (told->kind == NOTIFICATION_MOVE)
        buffer_format(&watcher.story, "%s%s%s ", name, told->replaced.id ? ">>" : ">",
                      told->new_name);
    else
        buffer_format(&watcher.story, "%c%s ", told->kind == NOTIFICATION_CREATE ? '+' : '-', name);

    if (!watcher.paused)
        client_await_notification(watching_client(), call);
}

static void run(uint64_t duration_ms)
{
    uint64_t end_ms = world_now_ms(world) + duration_ms;
    AWAIT(world, world_now_ms(world) >= end_ms);
}

/* "+a" is a creation, "-a" a removal, "a>b" a rename, and "a>>b" one that replaces a file. */
static void expect(const char *story)
{
    run(5000);
    buffer_format(&watcher.story, "%s", "");
    assert_string_equal(watcher.story.data, story);
    buffer_free(&watcher.story);
}

static int begin(void **state)
{
    (void)state;
    world = script_begin_with(
        (struct world_options){.seed = 1, .node_count = 3, .snapshot_entries = 8});
    orders = script_partition(world, "orders", "1,2", "");
    run(1000);
    memset(&watcher, 0, sizeof watcher);
    watcher.call.done = on_notification;
    client_await_notification(watching_client(), &watcher.call);
    return 0;
}

static int end(void **state)
{
    (void)state;
    world_free(world);
    buffer_free(&watcher.story);
    return 0;
}

static void change(enum command_type type, const char *name, const char *new_name)
{
    struct command command = {.type = type, .partition = orders};
    command.replace = type == COMMAND_RENAME_FILE;
    snprintf(command.name, sizeof command.name, "%s", name);
    snprintf(command.new_name, sizeof command.new_name, "%s", new_name);
    assert_int_equal(script_submit(world, WRITER, &command), 0);
}

static void make_files(const char *letters)
{
    for (; *letters; letters++)
        script_file(world, orders, (char[]){*letters, '\0'});
}

static void cut_off_watcher(void)
{
    script_isolate(world, nodeset_of(WATCHER));
    AWAIT(world, !nodeset_has(world->oracle->metadata->live, WATCHER));
}

static void a_snapshot_is_told_as_the_changes_that_lead_to_it(void **state)
{
    (void)state;
    make_files("abcdxy");
    script_partition(world, "old", "1,2", "");
    client_track_partition(watching_client(), orders);
    expect("+old ");

    cut_off_watcher();
    change(COMMAND_RENAME_FILE, "b", "c");
    change(COMMAND_RENAME_FILE, "a", "b");
    change(COMMAND_REMOVE_FILE, "d", "");
    make_files("ad");
    change(COMMAND_RENAME_FILE, "x", "swap");
    change(COMMAND_RENAME_FILE, "y", "x");
    change(COMMAND_RENAME_FILE, "swap", "y");
    change(COMMAND_REMOVE_PARTITION, "old", "");
    script_partition(world, "old", "1,2", "");
    for (int i = 0; i < 20; i++) {
        make_files("t");
        change(COMMAND_REMOVE_FILE, "t", "");
    }
    script_rejoin(world, nodeset_of(WATCHER));
    AWAIT(world, world->reached[PATH_SNAPSHOT_RESTORED] > 0);
    expect("-d -old b>>c +old a>b y>x x>y +x +a +d ");
}

static void write_to_new_files(uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%u", i);
        struct sim_client *writer = script_open(world, WRITER, script_file(world, orders, name));
        assert_int_equal(script_write(writer, 1), 0);
        sim_client_close(writer);
        sim_client_free(writer);
    }
}

static void more_files_grow_than_one_message_lists(void **state)
{
    (void)state;
    client_track_partition(watching_client(), orders);
    run(1000);
    cut_off_watcher();
    write_to_new_files(WATCH_REPLY_FILES_MAX + 1);
    script_rejoin(world, nodeset_of(WATCHER));
    AWAIT(world, watcher.modified_count == WATCH_REPLY_FILES_MAX + 1);
}

static void an_append_is_told_though_the_watch_began_in_an_outage(void **state)
{
    (void)state;
    cut_off_watcher();
    client_track_partition(watching_client(), orders);
    write_to_new_files(3);
    script_rejoin(world, nodeset_of(WATCHER));
    AWAIT(world, watcher.modified_count == 3);
}

static void add(enum notification_kind kind, uint64_t file, const char *name, const char *new_name)
{
    struct notification *list = NULL;
    notification_append(&list, kind, (struct notified_inode){.id = file}, name, new_name);
    notifier_add(watching_client(), "orders", (struct notified_inode){.id = orders}, list, false);
    notifier_step(watching_client());
}

static void a_long_backlog_keeps_only_the_net_changes(void **state)
{
    (void)state;
    watcher.paused = true;
    add(NOTIFICATION_CREATE, 1, "a", NULL);
    add(NOTIFICATION_MOVE, 1, "a", "b");
    add(NOTIFICATION_CREATE, 2, "a", NULL);
    add(NOTIFICATION_MOVE, 1, "b", "c");

    /* Files come and go until the queue is cut down, whenever that is. */
    const struct notifier *notifier = &watching_client()->notifier;
    for (uint64_t file = 3, before = 0; notifier->count > before; file++) {
        assert_in_range(notifier->count, 0, 50000);
        before = notifier->count;
        add(NOTIFICATION_CREATE, file, "t", NULL);
        add(NOTIFICATION_DELETE, file, "t", NULL);
    }
    watcher.paused = false;
    client_await_notification(watching_client(), &watcher.call);
    expect("+a a>c +a +t -t ");
}

static void watch(struct descriptor *descriptor)
{
    (void)descriptor;
    client_await_notification(watching_client(), &watcher.call);
}

static void a_restart_loses_no_event(void **state)
{
    (void)state;
    struct machine *machine = world->machines[WATCHER];
    struct descriptor descriptor;
    script_stop(world, WATCHER);
    machine->keeper.wanted = true;
    script_restart(world, WATCHER);
    sim_keeper_hold(machine, &descriptor, watch);
    watch(&descriptor);
    client_track_partition(watching_client(), orders);
    uint64_t file = script_file(world, orders, "a");
    expect("+a ");

    /* One is being raised, one is queued, and the others happen while the node is away. */
    watcher.paused = true;
    make_files("bc");
    expect("+b ");
    machine_crash(machine);
    change(COMMAND_RENAME_FILE, "c", "d");
    assert_int_equal(script_write(script_open(world, WRITER, file), 1), 0);
    watcher.paused = false;
    script_restart(world, WATCHER);
    expect("+b +c c>d ");
    assert_true(watcher.modified_count > 0);

    machine_crash(machine);
    script_restart(world, WATCHER);
    make_files("e");
    expect("+e ");
    sim_keeper_let_go(&descriptor);
    machine->keeper.wanted = false;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_snapshot_is_told_as_the_changes_that_lead_to_it),
        TEST(more_files_grow_than_one_message_lists),
        TEST(an_append_is_told_though_the_watch_began_in_an_outage),
        TEST(a_long_backlog_keeps_only_the_net_changes),
        TEST(a_restart_loses_no_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
