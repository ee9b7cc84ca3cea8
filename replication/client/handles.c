/* Open files. Reading through one is in reads.c, and syncing in syncs.c. */
#include "replication/client/handles.h"

#include <utlist.h>

#include "replication/client/appender_ledger.h"
#include "replication/client/client_partition.h"
#include "replication/log/state.h"
#include "replication/metadata/rotation_chain.h"

struct handle *handle_new(struct client_partition *partition, uint64_t file, uint64_t chain)
{
    struct handle *handle = memory_resize(NULL, sizeof *handle);
    *handle = (struct handle){
        .partition = partition, .opened_file = file, .file = file, .chain = chain, .references = 1};
    DL_APPEND(partition->handles, handle);
    multimap_add(&partition->handle_index.by_opened_file, &handle->by_opened_file,
                 handle->opened_file);
    multimap_add(&partition->handle_index.by_file, &handle->by_file, handle->file);
    multimap_add(&partition->handle_index.by_chain, &handle->by_chain, handle->chain);
    local_partition_hold(partition->local);
    return handle;
}

int handle_open(struct client *client, uint64_t file, struct handle **out)
{
    struct client_partition *partition = client_partition_of_file(client, file);
    if (!partition)
        return -ESTALE;
    *out = handle_new(partition, file, metadata_file(client->runtime->metadata, file)->chain);
    return 0;
}

static void switch_to_live(struct handle *handle)
{
    const struct metadata *metadata = handle->partition->runtime->metadata;
    const struct meta_file *live = rotation_chain_live(metadata, handle->chain);
    if (!handle->write_only || !live || metadata_file(metadata, handle->file))
        return;
    struct multimap *by_file = &handle->partition->handle_index.by_file;
    multimap_remove(by_file, &handle->by_file);
    handle->file = live->id;
    multimap_add(by_file, &handle->by_file, handle->file);
}

void handle_forgo_reading(struct handle *handle)
{
    handle->write_only = true;
    switch_to_live(handle);
}

void handles_leave_file(struct client_partition *partition, uint64_t file)
{
    struct multimap_entry *entry = multimap_first(&partition->handle_index.by_file, file);
    for (struct multimap_entry *next; entry; entry = next) {
        next = entry->next;
        switch_to_live(CONTAINER_OF(entry, struct handle, by_file));
    }
}

void handles_switch_to_live(struct client_partition *partition)
{
    struct handle *handle;
    DL_FOREACH(partition->handles, handle)
        switch_to_live(handle);
}

bool handles_pin(const struct client_partition *partition, uint64_t file)
{
    return multimap_first(&partition->handle_index.by_file, file);
}

void handle_release(struct handle *handle)
{
    assert(handle->references > 0);
    if (--handle->references > 0)
        return;

    struct client_partition *partition = handle->partition;
    uint64_t file = handle->file;
    if (handle->appender)
        appender_close(handle->appender);
    DL_DELETE(partition->handles, handle);
    multimap_remove(&partition->handle_index.by_opened_file, &handle->by_opened_file);
    multimap_remove(&partition->handle_index.by_file, &handle->by_file);
    multimap_remove(&partition->handle_index.by_chain, &handle->by_chain);
    free(handle);

    bool removed = !metadata_file(partition->runtime->metadata, file);
    if (removed && !partition->runtime->closing && !handles_pin(partition, file)) {
        size_cache_forget_file(partition, file);
        partition->client->replica_operations->remove_file(partition->local->replica, file);
    }
    local_partition_release(partition->local);
}

void handle_close(struct handle *handle)
{
    handle_release(handle);
}

struct appender *handle_appender(struct handle *handle)
{
    if (!handle->appender) {
        handle->appender = appender_open(&handle->partition->producer, handle->chain, 0);
        handle->appender->handle_id = handle->id;
    }
    return handle->appender;
}

void handle_set_id(struct handle *handle, uint64_t id)
{
    assert(!handle->appender);
    struct client *client = handle->partition->client;
    handle->id = id;
    handle->appender = saved_writes_claim(client, id);
    if (ledger_damaged_bytes(client->options.ledger) && !client->saved_writes.resumed)
        handle_appender(handle)->unreported = -EIO;
}

bool handle_has_write(const struct handle *handle, uint64_t unique)
{
    return handle->appender && appender_has_write(handle->appender, unique);
}

void handle_write(struct handle *handle, uint64_t unique, uint32_t user, struct slice bytes,
                  struct call *call)
{
    const struct client_partition *partition = handle->partition;
    struct problem problem;
    if (!partition->local->removed && !handle_has_write(handle, unique) &&
        client_check_rights(partition->client, partition->protocol->id, RIGHT_APPEND, &problem) < 0)
        handle_refuse_write(handle, unique, user, bytes, &problem, call);
    else
        appender_write(handle_appender(handle), unique, user, bytes, call);
}

uint64_t handle_room_timeout_ms(struct handle *handle, uint32_t user, size_t size)
{
    return appender_room_timeout_ms(handle_appender(handle), user, size);
}

void handle_refuse_write(struct handle *handle, uint64_t unique, uint32_t user, struct slice bytes,
                         const struct problem *problem, struct call *call)
{
    appender_refuse(handle_appender(handle), unique, user, bytes, problem, call);
}

struct unsent_sizes handle_unsent(const struct handle *handle)
{
    const struct appender *appender = handle->appender;
    return appender
               ? (struct unsent_sizes){appender->partial_line.kept.size, appender->queued_bytes}
               : (struct unsent_sizes){0};
}

void handle_abandon_line(struct handle *handle, const char *reason)
{
    if (!handle->appender)
        return;
    partial_line_abandon(&handle->appender->partial_line, reason);
    appender_ledger_note(handle->appender);
}

void handle_repeat_error(struct handle *handle, int code)
{
    assert(handle->appender && code < 0);
    handle->appender->unreported = code;
    appender_ledger_note(handle->appender);
}

void handle_flush(struct handle *handle, struct call *call)
{
    if (handle->appender)
        appender_flush(handle->appender, false, call);
    else
        call_finish(call, 0);
}

void handle_flush_lines(struct handle *handle, struct call *call)
{
    assert(handle->appender);
    appender_flush(handle->appender, true, call);
}

void handles_mark_truncated(struct client_partition *partition)
{
    struct log *log = partition->protocol->log;
    struct handle *handle;
    DL_FOREACH(partition->handles, handle)
        handle->stale |= handle->read_end > (log ? log_file_state(log, handle->file).size : 0);
}

void handles_mark_removed(struct client_partition *partition)
{
    struct handle *handle;
    DL_FOREACH(partition->handles, handle)
        handle->stale |= !metadata_file(partition->runtime->metadata, handle->file);
}
