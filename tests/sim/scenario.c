#include "tests/sim/scenario.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "replication/log/disk_file.h"
#include "replication/node/node.h"

struct scenario scenario;

struct sent {
    struct slice frame; /* Owned. */
    struct message message;
    struct sent *next;
};

struct route {
    enum fate fates[MESSAGE_TYPE_COUNT];
    bool limited;
    uint64_t leo_max, hw_max;
    struct sent *first, *last;
};

static struct route routes[MACHINES_MAX + 1][MACHINES_MAX + 1];
static struct buffer text;

static struct buffer *new_text(void)
{
    text.size = 0;
    buffer_format(&text, "%s", "");
    return &text;
}

static const char *space_after(const struct buffer *words)
{
    return words->size ? " " : "";
}

/* The data lane */

/* A message that is held or declined comes to the filter again. */
static void note_sent(struct route *route, struct slice frame)
{
    const struct sent *last = route->last;
    if (last && last->frame.size == frame.size && !memcmp(last->frame.data, frame.data, frame.size))
        return;

    struct sent *sent = memory_zeroed(sizeof *sent);
    sent->frame = (struct slice){memory_copy(frame.data, frame.size), frame.size};
    assert_int_equal(message_decode(sent->frame, &sent->message), 0);
    *(route->last ? &route->last->next : &route->first) = sent;
    route->last = sent;
}

static enum fate check(void *context, const struct delivery *delivery)
{
    (void)context;
    if (delivery->lane != LANE_DATA)
        return FATE_PASS;
    struct route *route = &routes[delivery->from][delivery->to];
    note_sent(route, delivery->frame);

    const struct session_message *session = &delivery->message->session;
    if (delivery->message->type == MESSAGE_APPEND && route->limited &&
        (session->hw > route->hw_max ||
         (session->has_batch && batch_end(&session->batch) > route->leo_max)))
        return FATE_HOLD;
    return route->fates[delivery->message->type];
}

static void check_afresh(void)
{
    links_set_filter(scenario.world->links, check, NULL);
}

void scenario_fate(node_id from, node_id to, enum message_type type, enum fate fate)
{
    routes[from][to].fates[type] = fate;
    check_afresh();
}

void scenario_limit(node_id leader, node_id follower, uint64_t leo, uint64_t hw)
{
    struct route *route = &routes[leader][follower];
    route->limited = true;
    route->leo_max = leo;
    route->hw_max = hw;
    check_afresh();
}

void scenario_lift_limit(node_id leader, node_id follower)
{
    routes[leader][follower].limited = false;
    check_afresh();
}

void scenario_reconnect(node_id one, node_id other)
{
    links_drop(scenario.world->links, one, other, LANE_DATA);
    scenario_run(1000);
    assert_true(nodeset_has(scenario_partition(one)->host->linked, other));
}

void scenario_forget_messages(void)
{
    for (node_id from = 1; from <= MACHINES_MAX; from++) {
        for (struct route *route = routes[from]; route <= &routes[from][MACHINES_MAX]; route++) {
            for (struct sent *sent = route->first, *next; sent; sent = next) {
                next = sent->next;
                free((void *)sent->frame.data);
                free(sent);
            }
            route->first = route->last = NULL;
        }
    }
}

static void clear_routes(void)
{
    scenario_forget_messages();
    memset(routes, 0, sizeof routes);
    check_afresh();
}

size_t scenario_sent_count(node_id from, node_id to, enum message_type type)
{
    size_t count = 0;
    for (const struct sent *sent = routes[from][to].first; sent; sent = sent->next)
        count += sent->message.type == type;
    return count;
}

static const struct sent *find_sent(node_id from, node_id to, enum message_type type, size_t nth)
{
    const struct sent *sent = routes[from][to].first;
    while (sent && (sent->message.type != type || nth-- > 0))
        sent = sent->next;
    assert_non_null(sent);
    return sent;
}

const struct message *scenario_sent(node_id from, node_id to, enum message_type type, size_t nth)
{
    return &find_sent(from, to, type, nth)->message;
}

struct slice scenario_sent_frame(node_id from, node_id to, enum message_type type, size_t nth)
{
    return find_sent(from, to, type, nth)->frame;
}

void scenario_expect_divergence(node_id follower, node_id leader, size_t nth,
                                struct log_point fetch, struct log_point answer)
{
    UNTIL(scenario_sent_count(leader, follower, MESSAGE_DIVERGED) > nth);
    const struct session_message *reply =
        &scenario_sent(leader, follower, MESSAGE_DIVERGED, nth)->session;
    assert_int_equal(reply->divergence.epoch, answer.epoch);
    assert_int_equal(reply->divergence.end, answer.end);

    /* A restart numbers its streams afresh, so the latest of that number is the one. */
    size_t count = scenario_sent_count(follower, leader, MESSAGE_FETCH);
    const struct session_message *request;
    do
        request = &scenario_sent(follower, leader, MESSAGE_FETCH, --count)->session;
    while (request->id != reply->id);
    assert_int_equal(request->last_epoch, fetch.epoch);
    assert_int_equal(request->position.leo, fetch.end);
}

/* Beginning and ending */

void scenario_begin(const char *replicas, const char *settings)
{
    scenario.world = script_begin(MACHINES_MAX);
    clear_routes();
    while (client_controller(node_client(scenario.world->machines[MOUNT]->node)) >= A) {
        scenario_kill(client_controller(node_client(scenario.world->machines[MOUNT]->node)));
        scenario_restart(
            nodeset_first(scenario.world->everyone & ~scenario.world->oracle->metadata->live));
    }

    char ids[REPLICAS_MAX + 1] = "";
    for (size_t i = 0; replicas[i]; i++)
        ids[i] = (char)('0' + A + replicas[i] - 'A');
    char *all = memory_format("%s %s", strstr(settings, "flush.ms") ? "" : "flush.ms=1h", settings);
    scenario.partition = script_partition(scenario.world, "orders", ids, all);
    free(all);
    scenario.file = script_file(scenario.world, scenario.partition, "f");
    scenario_run(1000);
    scenario_await_sync();
    assert_int_equal(scenario_leadership()->leader_epoch, 0);
}

void scenario_end(const char *records)
{
    clear_routes();
    nodeset replicas = leadership_replicas(scenario_leadership());
    NODESET_FOREACH(id, replicas) {
        if (!scenario.world->machines[id]->node)
            scenario_restart(id);
    }
    scenario_await_sync();
    NODESET_FOREACH(id, replicas) {
        assert_string_equal(scenario_stored(id), records);
        assert_string_equal(scenario_read(id), records);
    }
    assert_string_equal(scenario_read(MOUNT), records);

    world_free(scenario.world);
    scenario = (struct scenario){0};
    scenario_forget_messages();
    buffer_free(&text);
}

void scenario_run(uint64_t duration_ms)
{
    world_run(scenario.world, duration_ms);
}

/* Writers and readers */

struct sim_client *scenario_open(node_id mount)
{
    return script_open(scenario.world, mount, scenario.file);
}

void scenario_write(node_id mount, uint32_t count, char letter)
{
    struct sim_client *writer = scenario_open(mount);
    for (uint32_t i = 0; i < count; i++)
        assert_int_equal(script_write_text(writer, (char[]){letter, '\n', '\0'}), 0);
    sim_client_close(writer);
}

struct sim_client *scenario_start_write(node_id mount, char letter)
{
    struct sim_client *writer = scenario_open(mount);
    sim_client_write(writer, (char[]){letter, '\n', '\0'});
    return writer;
}

struct sim_client *scenario_write_to_leader(node_id mount, uint32_t count, char letter)
{
    node_id leader = scenario_leadership()->leader;
    uint64_t end = scenario_log(leader)->leo + count;
    struct sim_client *writer = NULL;
    for (uint32_t i = 0; i < count; i++)
        writer = scenario_start_write(mount, letter);
    UNTIL(scenario_log(leader)->leo == end);
    scenario_run(50);
    return writer;
}

const char *scenario_records(struct slice bytes)
{
    assert_int_equal(bytes.size % 2, 0);
    struct buffer *runs = new_text();
    for (size_t start = 0, end = 0; start < bytes.size; start = end) {
        for (; end < bytes.size && bytes.data[end] == bytes.data[start]; end += 2)
            assert_int_equal(bytes.data[end + 1], '\n');
        buffer_format(runs, "%s%zu%c", space_after(runs), (end - start) / 2, bytes.data[start]);
    }
    return (const char *)runs->data;
}

const char *scenario_read(node_id mount)
{
    struct sim_client *reader = scenario_open(mount);
    struct buffer bytes = {0};
    do {
        sim_client_read(reader, bytes.size, READ_BYTES_MAX);
        assert_int_equal(script_wait(reader), 0);
        buffer_append(&bytes, reader->bytes.data, reader->bytes.size);
    } while (reader->bytes.size == READ_BYTES_MAX);
    sim_client_close(reader);
    const char *records = scenario_records(buffer_slice(&bytes));
    buffer_free(&bytes);
    return records;
}

void scenario_remove_file(const char *name)
{
    struct command command = {.type = COMMAND_REMOVE_FILE, .partition = scenario.partition};
    snprintf(command.name, sizeof command.name, "%s", name);
    assert_int_equal(script_submit(scenario.world, MOUNT, &command), 0);
}

/* Nodes */

void scenario_kill(node_id id)
{
    machine_crash(scenario.world->machines[id]);
    UNTIL(!nodeset_has(scenario.world->oracle->metadata->live, id));
}

void scenario_cut_power(node_id id)
{
    machine_power_cut(scenario.world->machines[id], POWER_CUT_DROP);
}

void scenario_restart(node_id id)
{
    script_restart(scenario.world, id);
}

void scenario_elect(node_id id)
{
    int32_t epoch = scenario_leadership()->leader_epoch + 1;
    assert_int_equal(script_elect(scenario.world, MOUNT, scenario.partition, id, false), 0);
    scenario_await_leader(id, epoch);
}

void scenario_await_leader(node_id id, int32_t epoch)
{
    UNTIL(scenario_leadership()->leader_epoch >= epoch);
    assert_int_equal(scenario_leadership()->leader, id);
    assert_int_equal(scenario_leadership()->leader_epoch, epoch);
    UNTIL(scenario_partition(id)->led_epoch == epoch && scenario_log(id)->appendable);
}

void scenario_flush(node_id id)
{
    machine_enter(scenario.world->machines[id]);
    log_flush(script_log(scenario.world, id, scenario.partition));
    machine_wake(scenario.world->machines[id], 0);
    UNTIL(scenario_log(id)->flushed == scenario_log(id)->leo);
}

void scenario_await_sync(void)
{
    UNTIL(script_in_sync(scenario.world, scenario.partition));
}

/* Looking inside */

const struct leadership *scenario_leadership(void)
{
    return script_leadership(scenario.world, scenario.partition);
}

const struct partition *scenario_partition(node_id id)
{
    assert_non_null(scenario.world->machines[id]->node);
    const struct local_partition *local =
        local_partition_find(&scenario.world->machines[id]->node->runtime, scenario.partition);
    assert_non_null(local);
    return &local->partition;
}

const struct log_state *scenario_log(node_id id)
{
    return script_state(scenario.world, id, scenario.partition);
}

const struct progress *scenario_progress(node_id leader)
{
    const struct leader *role = scenario_partition(leader)->leader;
    assert_non_null(role);
    return &role->progress;
}

const struct replica_progress *scenario_remote(node_id leader, node_id follower)
{
    return &scenario_progress(leader)->replicas[leadership_slot(scenario_leadership(), follower)];
}

const char *scenario_names(nodeset nodes)
{
    struct buffer *names = new_text();
    NODESET_FOREACH(id, nodes)
        buffer_format(names, "%c", (char)('A' + id - A));
    return (const char *)names->data;
}

const char *scenario_epochs(node_id id)
{
    const struct epoch_cache *cache =
        log_epochs(script_log(scenario.world, id, scenario.partition));
    struct buffer *pairs = new_text();
    for (size_t i = 0; i < cache->count; i++)
        buffer_format(pairs, "%s(%d,%" PRId64 ")", space_after(pairs), cache->entries[i].epoch,
                      cache->entries[i].offset);
    return (const char *)pairs->data;
}

const char *scenario_data_path(void)
{
    char *directory = log_dir_path(DATA_DIRECTORY "/partitions", "orders", scenario.partition);
    buffer_format(new_text(), "%s/%s", directory,
                  disk_file_name(disk_file_of(DISK_FILE_DATA, scenario.file)).text);
    free(directory);
    return (const char *)text.data;
}

const char *scenario_stored(node_id id)
{
    return scenario_records(
        sim_disk_peek(scenario.world->machines[id]->disk, scenario_data_path()));
}

const char *scenario_saved(node_id id)
{
    struct sim_disk *disk = scenario.world->machines[id]->disk;
    struct buffer paths = {0};
    struct buffer saved = {0};
    sim_disk_paths(disk, &paths);
    for (size_t at = 0; at < paths.size; at += strlen((char *)paths.data + at) + 1) {
        const char *path = (char *)paths.data + at;
        struct slice bytes = sim_disk_peek(disk, path);
        if (strstr(path, LOST_DIRECTORY))
            buffer_append(&saved, bytes.data, bytes.size);
    }
    const char *records = scenario_records(buffer_slice(&saved));
    buffer_free(&paths);
    buffer_free(&saved);
    return records;
}
