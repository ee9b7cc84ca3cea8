#include "tests/sim/client.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "tests/sim/describe.h"
#include "tests/sim/lines.h"
#include "tests/sim/liveness.h"
#include "tests/sim/read_checks.h"

static struct oracle *oracle_of(const struct sim_client *client)
{
    return client->machine->world->oracle;
}

static struct file_model *model_of(const struct sim_client *client)
{
    return oracle_file(oracle_of(client), client->file);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared.
#define FRAGMENT_FOREACH(fragment, client)                                                         \
    for (struct fragment *fragment = lines_fragment(oracle_of(client), (client)->last_fragment);   \
         (fragment); (fragment) = lines_fragment(oracle_of(client), (fragment)->previous))
// NOLINTEND(bugprone-macro-parentheses)

/* Answers */

/* What success means for a fragment. If the settings have changed since it was written, it is not
 * known which of them applied. */
static enum promise promise_of(const struct sim_client *client, const struct fragment *fragment)
{
    const struct partition_model *partition = model_of(client)->partition;
    if (client->operation == OPERATION_SYNC)
        return PROMISE_SYNCED;
    if (fragment->index < partition->settings_index)
        return PROMISE_NONE;

    uint64_t acks = partition->settings.value[SETTING_ACKS];
    if (acks == ACKS_LEADER)
        return client->operation == OPERATION_WRITE ? PROMISE_APPENDED : PROMISE_NONE;
    if (acks == ACKS_LOCAL || (acks == ACKS_CLOSE && client->operation == OPERATION_WRITE))
        return PROMISE_NONE;
    return partition->settings.value[SETTING_FLUSH_MS] == 0 ? PROMISE_SYNCED : PROMISE_COMMITTED;
}

static void note_accepted(struct sim_client *client)
{
    const struct partition_model *partition = model_of(client)->partition;
    FRAGMENT_FOREACH(fragment, client) {
        if (fragment->id < client->first_of_call)
            break;
        uint64_t acks = partition->settings.value[SETTING_ACKS];
        fragment->accepted = fragment->ends_line && fragment->index >= partition->settings_index &&
                             (acks == ACKS_CLOSE || acks == ACKS_LOCAL);
        fragment->spooled_on = fragment->accepted && acks == ACKS_LOCAL ? client->machine : NULL;
        fragment->spooled_us = client->began_ms * US_PER_MS;
        fragment->faults_before = client->machine->disk->fault_count;
    }
}

static void check_success(struct sim_client *client)
{
    if (client->operation == OPERATION_WRITE)
        note_accepted(client);
    bool kept_back = client->operation == OPERATION_WRITE &&
                     model_of(client)->partition->settings.value[SETTING_FRAMING] == FRAMING_LINE;
    FRAGMENT_FOREACH(fragment, client) {
        kept_back &= !fragment->ends_line;
        enum promise promise = promise_of(client, fragment);
        if (kept_back && fragment->id >= client->first_of_call)
            continue;
        if (kept_back || fragment->promise >= promise)
            break;
        if (!fragment->doubtful)
            lines_promise(oracle_of(client), fragment, promise);
    }
}

static void check_failure(struct sim_client *client, int rc)
{
    bool refused = rc == -EROFS || rc == -ENOSPC || rc == -EDQUOT || rc == -EINTR || rc == -EACCES;
    FRAGMENT_FOREACH(fragment, client) {
        bool own = client->operation == OPERATION_WRITE && fragment->id >= client->first_of_call;
        if (own && refused)
            lines_refuse(oracle_of(client), fragment);

        /* As on a local disk, a sync that has reported a loss need not report it again. */
        bool waits_on = fragment->accepted && (refused || rc == -ETIMEDOUT);
        fragment->doubtful |= (fragment->promise < PROMISE_COMMITTED && !waits_on) || rc == -EIO;
    }
}

static void check_submission(struct sim_client *client, int rc)
{
    const struct oracle *oracle = oracle_of(client);
    if (rc == 0 && client->command->type == COMMAND_CREATE_FILE)
        REQUIRE(oracle->world, oracle_file(oracle, client->id),
                "file %s is acknowledged, but was not created", client->command->name);
    NODESET_FOREACH(id, rc == 0 && oracle->world->calm ? oracle->world->everyone : 0) {
        const struct metadata *copy = node_metadata(oracle->world->machines[id]->node);
        REQUIRE(oracle->world,
                client->command->type != COMMAND_CREATE_FILE || copy->next_file_id > client->id,
                "file %s is acknowledged before node %u knows it", client->command->name, id);
    }
    if (rc == 0 && client->command->type == COMMAND_CREATE_PARTITION)
        REQUIRE(oracle->world, oracle_partition(oracle, (uint32_t)client->id),
                "partition %s is acknowledged, but was not created", client->command->name);
}

/* To a client that has lost its last right on a file, the file is as if removed. */
static uint64_t floor_of(const struct sim_client *client)
{
    uint64_t index = client->handle ? client->opened_index : client->began_index;
    return client->machine->rights_index > index ? 0 : client->floor;
}

static void check(struct sim_client *client, int rc)
{
    node_id id = client->machine->id;
    if (client->operation <= OPERATION_SYNC && rc == 0)
        check_success(client);
    else if (client->operation <= OPERATION_SYNC)
        check_failure(client, rc);
    else if (client->operation == OPERATION_SUBMIT)
        check_submission(client, rc);
    else if (client->operation == OPERATION_STAT && rc == 0)
        read_checks_size(oracle_file(oracle_of(client), client->position), id, floor_of(client),
                         client->size);
    else if (client->operation == OPERATION_READ && rc == 0)
        read_checks_bytes(model_of(client), id, floor_of(client), client->position, client->wanted,
                          buffer_slice(&client->bytes));
}

static void on_done(struct call *call, int rc)
{
    struct sim_client *client = CONTAINER_OF(call, struct sim_client, call);
    struct world *world = client->machine->world;
    REQUIRE(world, client->busy, "node %u answers a call twice", client->machine->id);
    client->parked = !machine_alive(client->machine) && client->machine->keeper.holding &&
                     client->operation <= OPERATION_SYNC && client->handle;
    if (client->parked)
        return;
    client->busy = false;
    client->rc = machine_alive(client->machine) ? rc : -ENOTCONN;
    client->id = call->id;
    client->size = call->size;
    client->problem = call->problem ? *call->problem : (struct problem){.code = client->rc};
    client->bytes.size = 0;
    if (client->operation == OPERATION_READ && client->rc == 0)
        buffer_append(&client->bytes, call->bytes.data, call->bytes.size);
    buffer_append(&client->bytes, "", 1);
    client->bytes.size--;
    if (client->unclean_partition)
        client->unclean_partition->unclean_requests--;
    client->unclean_partition = NULL;

    describe_answer(client);
    paths_answer(client);
    liveness_check_answer(client);
    check(client, client->rc);
    if (client->on_answer)
        client->on_answer(client);
}

/* Calls */

bool sim_client_ready(const struct sim_client *client)
{
    return !client->busy && machine_alive(client->machine) && !client->machine->paused;
}

static void enter(struct sim_client *client)
{
    assert(sim_client_ready(client));
    machine_enter(client->machine);
    machine_wake(client->machine, random_below(&client->machine->world->random, 50));
}

static struct call *begin(struct sim_client *client, enum operation operation)
{
    enter(client);
    client->operation = operation;
    client->busy = true;
    client->began_ms = world_now_ms(client->machine->world);
    client->began_index = node_metadata(client->machine->node)->index;
    client->call = (struct call){.done = on_done};
    return &client->call;
}

#define TRACE_CALL(client, format, ...)                                                            \
    TRACE((client)->machine->world, (client)->machine->id, "client %u " format, (client)->number,  \
          ##__VA_ARGS__)

static void expect_flush(struct sim_client *client)
{
    if (client->handle && client->last_fragment)
        lines_fragment(oracle_of(client), client->last_fragment)->flushed = true;
}

int sim_client_open(struct sim_client *client, uint64_t file)
{
    assert(!client->handle);
    enter(client);
    TRACE_CALL(client, "opens file %" PRIu64, file);
    client->file = file;
    client->last_fragment = 0;
    client->interrupted = false;
    client->opened_index = node_metadata(client->machine->node)->index;
    int rc = handle_open(node_client(client->machine->node), file, &client->handle);
    client->handle_id = ++client->machine->world->last_unique;
    if (rc < 0)
        client->handle = NULL;
    else
        handle_set_id(client->handle, client->handle_id);
    return rc;
}

void sim_client_close(struct sim_client *client)
{
    enter(client);
    TRACE_CALL(client, "closes");
    expect_flush(client);
    struct handle *handle = client->handle;
    client->handle = NULL;
    handle_close(handle);
}

static void write_bytes(struct sim_client *client, struct slice bytes)
{
    client->unique = ++client->machine->world->last_unique;
    client->written.size = 0;
    buffer_append(&client->written, bytes.data, bytes.size);
    handle_write(client->handle, client->unique, client->number, bytes,
                 begin(client, OPERATION_WRITE));
}

void sim_client_write_lines(struct sim_client *client, uint32_t line_count, uint32_t line_bytes,
                            bool unfinished)
{
    struct buffer text = {0};
    struct fragment fragment = {
        .file = client->file,
        .index = node_metadata(client->machine->node)->index,
    };
    for (uint32_t i = 0; i < line_count + unfinished; i++) {
        fragment.previous = client->last_fragment;
        fragment.ends_line = i < line_count;

        /* The rest of a line that a failure has broken goes to lost+found. */
        const struct fragment *head = lines_fragment(oracle_of(client), fragment.previous);
        fragment.doubtful = head && head->doubtful && !head->ends_line;
        client->last_fragment = lines_compose(oracle_of(client), fragment, line_bytes, &text);
        if (i == 0)
            client->first_of_call = client->last_fragment;
    }
    TRACE_CALL(client, "writes #%u to #%u%s in file %" PRIu64, client->first_of_call,
               client->last_fragment, unfinished ? ", unfinished," : "", client->file);
    write_bytes(client, buffer_slice(&text));
    buffer_free(&text);
}

void sim_client_write(struct sim_client *client, const char *text)
{
    TRACE_CALL(client, "writes %zu bytes in file %" PRIu64, strlen(text), client->file);
    oracle_of(client)->free_text = true;
    client->last_fragment = 0;
    write_bytes(client, (struct slice){(const uint8_t *)text, strlen(text)});
}

void sim_client_flush(struct sim_client *client)
{
    TRACE_CALL(client, "flushes");
    expect_flush(client);
    handle_flush(client->handle, begin(client, OPERATION_FLUSH));
}

void sim_client_sync(struct sim_client *client)
{
    TRACE_CALL(client, "syncs");
    expect_flush(client);
    handle_sync(client->handle, begin(client, OPERATION_SYNC));
}

void sim_client_read(struct sim_client *client, uint64_t position, size_t size)
{
    TRACE_CALL(client, "reads %zu bytes at %" PRIu64 " of file %" PRIu64, size, position,
               client->file);
    client->floor = read_checks_floor(model_of(client), client->machine->id);
    client->position = position;
    client->wanted = size;
    handle_read(client->handle, position, size, begin(client, OPERATION_READ));
}

void sim_client_stat(struct sim_client *client, uint64_t file)
{
    TRACE_CALL(client, "stats file %" PRIu64, file);
    client->floor = read_checks_floor(oracle_file(oracle_of(client), file), client->machine->id);
    client->position = file;
    struct call *call = begin(client, OPERATION_STAT);
    if (client->handle && client->file == file)
        handle_stat(client->handle, call);
    else
        client_stat(node_client(client->machine->node), file, call);
}

void sim_client_commit_file(struct sim_client *client, uint64_t file)
{
    TRACE_CALL(client, "commits file %" PRIu64, file);
    struct sim_client *other;
    DL_FOREACH(client->machine->world->clients, other) {
        if (other->machine == client->machine && other->handle &&
            model_of(other)->chain == oracle_file(oracle_of(client), file)->chain)
            expect_flush(other);
    }
    client_commit_file(node_client(client->machine->node), file,
                       begin(client, OPERATION_COMMIT_FILE));
}

void sim_client_submit(struct sim_client *client, const struct command *command)
{
    TRACE_CALL(client, "submits %s %s", describe_command_type(command->type), command->name);
    free(client->command);
    client->command = memory_copy(command, sizeof *command);
    client_submit(node_client(client->machine->node), command, begin(client, OPERATION_SUBMIT));
}

void sim_client_elect(struct sim_client *client, uint32_t partition_id, node_id leader,
                      bool unclean)
{
    struct partition_model *partition = oracle_partition(oracle_of(client), partition_id);
    TRACE_CALL(client, "elects n%u in %s%s", leader, partition->name, unclean ? ", uncleanly" : "");
    if (unclean && !client->machine->client) {
        client->unclean_partition = partition;
        partition->unclean_requests++;
        partition->unclean_requested = true;
    }
    client_elect(node_client(client->machine->node), partition_id, leader, unclean, 0,
                 begin(client, OPERATION_ELECT));
}

void sim_client_await_names(struct sim_client *client)
{
    TRACE_CALL(client, "awaits the names");
    client_await_names(node_client(client->machine->node), begin(client, OPERATION_AWAIT_NAMES));
}

void sim_client_await_writable(struct sim_client *client, uint32_t partition)
{
    TRACE_CALL(client, "awaits partition %u", partition);
    client_await_writable(node_client(client->machine->node), partition,
                          begin(client, OPERATION_AWAIT_WRITABLE));
}

void sim_client_verify(struct sim_client *client, uint32_t partition, node_id replica)
{
    TRACE_CALL(client, "has node %u check partition %u", replica, partition);
    if (client->verification.finished)
        client->verification = (struct verification){0};
    client_verify(node_client(client->machine->node), partition, replica, &client->verification,
                  begin(client, OPERATION_VERIFY));
}

void sim_client_refresh_status(struct sim_client *client, uint32_t partition)
{
    TRACE_CALL(client, "asks for the status of partition %u", partition);
    client_refresh_status(node_client(client->machine->node), partition,
                          begin(client, OPERATION_STATUS));
}

void sim_client_interrupt(struct sim_client *client)
{
    assert(client->busy && !client->machine->paused);
    TRACE_CALL(client, "is interrupted");
    machine_enter(client->machine);
    machine_wake(client->machine, 1);
    client->interrupted = true;
    call_interrupt(&client->call);
}

/* Life cycle */

struct sim_client *sim_client_new(struct world *world, node_id id)
{
    struct sim_client *client = memory_zeroed(sizeof *client);
    client->machine = world->machines[id];
    client->number = world->clients ? world->clients->prev->number + 1 : 1;
    DL_APPEND(world->clients, client);
    return client;
}

void sim_client_free(struct sim_client *client)
{
    assert(!client->busy && !client->handle);
    DL_DELETE(client->machine->world->clients, client);
    buffer_free(&client->bytes);
    buffer_free(&client->written);
    free(client->command);
    free(client);
}

static void orphan(struct sim_client *client)
{
    client->handle = NULL;
    if (client->parked)
        on_done(&client->call, -ENOTCONN);
    REQUIRE(client->machine->world, !client->busy, "node %u closed without answering a call",
            client->machine->id);
}

void clients_orphan(struct world *world, node_id id)
{
    struct sim_client *client;
    DL_FOREACH(world->clients, client) {
        if (client->machine->id == id)
            orphan(client);
    }
}

static void reopen(struct sim_client *client)
{
    struct client *mount = node_client(client->machine->node);
    if (handle_open(mount, client->file, &client->handle) < 0)
        orphan(client);
    else
        handle_set_id(client->handle, client->handle_id);
}

static void replay(struct sim_client *client)
{
    uint64_t *reached = client->machine->world->reached;
    TRACE_CALL(client, "makes its call again");
    reached[PATH_CALL_REPLAYED]++;
    client->parked = false;
    client->call = (struct call){.done = on_done};
    if (client->operation == OPERATION_WRITE) {
        reached[PATH_WRITE_KNOWN] += handle_has_write(client->handle, client->unique);
        handle_write(client->handle, client->unique, client->number, buffer_slice(&client->written),
                     &client->call);
    } else if (client->operation == OPERATION_FLUSH) {
        handle_flush(client->handle, &client->call);
    } else {
        handle_sync(client->handle, &client->call);
    }
}

void clients_resume(struct world *world, node_id id)
{
    struct sim_client *client;
    DL_FOREACH(world->clients, client) {
        if (client->machine->id == id && client->handle)
            reopen(client);
    }
    DL_FOREACH(world->clients, client) {
        if (client->machine->id == id && client->parked && machine_alive(client->machine))
            replay(client);
    }
}
