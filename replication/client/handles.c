/* Open files. Reading through one is in reads.c, and syncing in syncs.c. */
#include <utlist.h>

#include "replication/client/appender.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/node/internal.h"

int handle_open(struct node *node, uint64_t file, struct handle **out)
{
    struct local *local = local_of_file(node, file);
    if (!local)
        return -ESTALE;

    struct handle *handle = memory_resize(NULL, sizeof *handle);
    *handle = (struct handle){.local = local, .opened_file = file, .file = file, .references = 1};
    handle->chain = metadata_file(node->metadata, file)->chain;
    DL_APPEND(local->handles, handle);
    local_hold(local);
    *out = handle;
    return 0;
}

void handle_forgo_reading(struct handle *handle)
{
    handle->write_only = true;
}

void handles_move_on(struct local *local)
{
    const struct metadata *metadata = local->node->metadata;
    struct handle *handle;
    DL_FOREACH(local->handles, handle) {
        if (!handle->write_only || metadata_file(metadata, handle->file))
            continue;
        const struct meta_file *live = rotation_chain_live(metadata, handle->chain);
        if (live)
            handle->file = live->id;
    }
}

bool handles_hold(const struct local *local, uint64_t file)
{
    const struct handle *handle;
    DL_SEARCH_SCALAR(local->handles, handle, file, file);
    return handle;
}

void handle_release(struct handle *handle)
{
    if (--handle->references > 0)
        return;

    struct local *local = handle->local;
    uint64_t file = handle->file;
    if (handle->appender)
        appender_close(handle->appender);
    DL_DELETE(local->handles, handle);
    free(handle);

    bool removed = !metadata_file(local->node->metadata, file);
    if (removed && !local->node->closing && !handles_hold(local, file)) {
        size_cache_forget_file(local, file);
        if (local->partition.log)
            log_remove_file(local->partition.log, file, false);
    }
    local_release(local);
}

void handle_close(struct handle *handle)
{
    handle_release(handle);
}

void handle_write(struct handle *handle, uint32_t user, struct slice bytes, struct call *call)
{
    if (!handle->appender)
        handle->appender = appender_open(&handle->local->producer, handle->chain);
    appender_write(handle->appender, user, bytes, call);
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
    if (handle->appender)
        partial_line_abandon(&handle->appender->partial_line, reason);
}

void handle_repeat_error(struct handle *handle, int code)
{
    assert(handle->appender && code < 0);
    handle->appender->unreported = code;
}

void handle_flush(struct handle *handle, struct call *call)
{
    if (handle->appender)
        appender_flush(handle->appender, call);
    else
        call_finish(call, 0);
}

void handles_review(struct local *local)
{
    struct log *log = local->partition.log;
    struct handle *handle;
    DL_FOREACH(local->handles, handle)
        handle->stale |= handle->read_end > (log ? log_file_state(log, handle->file).size : 0);
}

void handles_lose_removed(struct local *local)
{
    struct handle *handle;
    DL_FOREACH(local->handles, handle)
        handle->stale |= !metadata_file(local->node->metadata, handle->file);
}
