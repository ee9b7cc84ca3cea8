#include "fs/append.h"

#include <fcntl.h>

#include "fs/file.h"
#include "replication/controller/lineage.h"

static void note_outcome(const struct request *request)
{
    file_descriptor(request->opened)->abandoned =
        request->rc == -ETIMEDOUT && fuse_req_interrupted(request->fuse);
}

static void reply_written(struct request *request)
{
    note_outcome(request);
    if (request->rc < 0) {
        request_reply(request, request->rc);
        return;
    }
    size_t size = request->size;
    file_descriptor(request->opened)->next_position = request->position + size;
    fuse_reply_write(request_end(request), size);
}

static void on_write_synced(struct request *request)
{
    /* These two promise that nothing was appended, but the write before the sync has succeeded. */
    if (request->rc == -EINTR || request->rc == -EROFS)
        request->rc = -ETIMEDOUT;
    reply_written(request);
}

static void on_written(struct request *request)
{
    /* O_SYNC includes this bit. The kernel sends no FSYNC for either. */
    if (request->rc == 0 && request->flags & O_DSYNC)
        handle_sync(file_descriptor(request->opened)->handle,
                    request_finally(request, on_write_synced));
    else
        reply_written(request);
}

static void hand_to_node(struct request *request, struct slice bytes)
{
    struct descriptor *descriptor = file_descriptor(request->opened);
    descriptor->shared |= descriptor->written && descriptor->writer != request->lock_owner;
    descriptor->writer = request->lock_owner;
    descriptor->written = true;
    descriptor->mid_line = bytes.size > 0 && bytes.data[bytes.size - 1] != '\n';
    handle_write(descriptor->handle, fuse_req_ctx(request->fuse)->uid, bytes,
                 request_finally(request, on_written));
}

static struct slice saved_bytes(const struct request *request)
{
    return (struct slice){request->copy, request->size};
}

/* Before a write waits for anything else: the next request will overwrite its bytes. */
static void save_bytes(struct request *request, struct slice bytes)
{
    if (!request->copy)
        request->copy = memory_copy(bytes.data, bytes.size);
}

static void on_privileges_dropped(struct request *request)
{
    hand_to_node(request, saved_bytes(request));
}

/* A user's write clears set-id bits. Under direct I/O the kernel leaves that to us. */
static void append(struct request *request, struct slice bytes)
{
    const struct meta_file *file =
        lineage_live(session_metadata(request->fs), file_descriptor(request->opened)->lineage);
    uint32_t mode = file ? file->attributes.mode : 0;
    uint32_t privileges = mode & (mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
    if (!privileges || fuse_req_ctx(request->fuse)->uid == 0) {
        hand_to_node(request, bytes);
        return;
    }
    struct command command = {
        .type = COMMAND_SET_ATTRIBUTES,
        .partition = file->partition->id,
        .file = file->id,
        .attributes.mode = mode & ~privileges,
        .changed = ATTRIBUTE_MODE,
    };
    save_bytes(request, bytes);
    node_submit(request->fs->node, &command, request_then(request, on_privileges_dropped));
}

/* The size leaves out what this descriptor has written and is not yet committed. After a rotation
 * that has gone to another file, and the size is where a seek to the end leads. */
static uint64_t end_of_file(const struct request *request)
{
    const struct descriptor *descriptor = file_descriptor(request->opened);
    const struct meta_file *live = lineage_live(session_metadata(request->fs), descriptor->lineage);
    bool rotated = live && live->id != request->inode.file;
    if (rotated || descriptor->next_position == POSITION_UNKNOWN)
        return request->call.size;
    return MAX(request->call.size, descriptor->next_position);
}

static void append_if_at_end(struct request *request)
{
    uint64_t end = end_of_file(request);
    if (request->position == end) {
        append(request, saved_bytes(request));
        return;
    }
    struct problem problem;
    problem_set(&problem, -EPERM, "a write at byte %ju would %s an append-only file of %ju bytes",
                (uintmax_t)request->position,
                request->position < end ? "overwrite part of" : "leave a hole in", (uintmax_t)end);
    problem_remedy(&problem, request->position < end
                                 ? "open it with O_APPEND, as >> does"
                                 : "write the zeros too, as cp --sparse=never does");
    request_refuse_with(request, NULL, &problem);
}

void append_write(struct request *request, struct slice bytes)
{
    /* Under O_APPEND the position is the kernel's guess, which knows nothing of other hosts. */
    struct descriptor *descriptor = file_descriptor(request->opened);
    if (request->flags & O_APPEND || request->position == descriptor->next_position) {
        append(request, bytes);
        return;
    }
    save_bytes(request, bytes);
    handle_stat(descriptor->handle, request_then(request, append_if_at_end));
}

/* FLUSH comes whenever any duplicate is closed: by a shell before the first write, and by every
 * child that inherited one. Those must not cut another process's line in two. */
static bool flush_is_due(const struct descriptor *descriptor, uint64_t lock_owner)
{
    if (!descriptor->written)
        return false;
    return descriptor->writer == lock_owner || (descriptor->shared && !descriptor->mid_line);
}

void append_flush(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    const struct descriptor *descriptor =
        inode_from_number(number).kind == INODE_FILE ? file_descriptor(session_opened(info)) : NULL;
    if (!descriptor || !flush_is_due(descriptor, info->lock_owner)) {
        fuse_reply_err(fuse, 0);
    } else if (descriptor->abandoned) {
        fuse_reply_err(fuse, ETIMEDOUT);
    } else {
        struct request *request = request_begin(fuse, number);
        request_watch_for_exit(request);
        handle_flush(descriptor->handle, request_then(request, request_succeed));
    }
}

static void on_synced(struct request *request)
{
    note_outcome(request);
    request_reply(request, request->rc);
}

void append_sync(fuse_req_t fuse, fuse_ino_t number, int data_only, struct fuse_file_info *info)
{
    (void)data_only;
    struct request *request = request_begin(fuse, number);
    request->opened = session_opened(info);
    if (request->inode.kind == INODE_FILE)
        handle_sync(file_descriptor(request->opened)->handle, request_finally(request, on_synced));
    else
        request_succeed(request);
}

/* Only a plain reservation gets EOPNOTSUPP: on that, posix_fallocate() would write zeros. */
void append_allocate(fuse_req_t fuse, fuse_ino_t number, int mode, off_t position, off_t size,
                     struct fuse_file_info *info)
{
    (void)position, (void)size, (void)info;
    struct request *request = request_begin(fuse, number);
    if (mode == FALLOC_FL_KEEP_SIZE)
        request_refuse(request, NULL, -EOPNOTSUPP, "space cannot be reserved ahead of appends",
                       "write without preallocating");
    else
        request_refuse(request, NULL, -EPERM, "fallocate would change an append-only file",
                       "write without preallocating or punching holes");
}
