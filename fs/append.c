#include "fs/append.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/caller.h"
#include "fs/duplicates.h"
#include "fs/open_file.h"
#include "replication/client/locks/locks.h"
#include "replication/metadata/rotation_chain.h"

enum { ROOM_RETRY_MS_MIN = 5, ROOM_RETRY_MS_MAX = 200 };

static void note_outcome(const struct request *request)
{
    struct open_file *open_file = open_file_of(request->fh);
    if (request->rc < 0 || open_file->abandoned)
        fh_save(request->fh);
    open_file->abandoned = request->rc == -ETIMEDOUT && fuse_req_interrupted(request->fuse);
    open_file->line_failed |= request->rc < 0;
}

/* A part of a split call has at least this many bytes, one from each page. */
static size_t part_pages(void)
{
    return WRITE_BYTES_MAX / (size_t)getpagesize();
}

/* Whether this WRITE may be a later part of a system call that the kernel has split. It splits
 * after WRITE_BYTES_MAX of pages, and each of the caller's buffers can begin and end with a part of
 * a page. So with 256 pages and one buffer, an earlier part had at least 254 pages of bytes. */
static bool may_continue_call(const struct request *request)
{
    size_t last_size = open_file_of(request->fh)->last_size;
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    size_t pages = part_pages();
    if (last_size < pages)
        return false;
    size_t call_size;
    size_t buffers = caller_write_buffers(fuse_req_ctx(request->fuse)->pid, &call_size);
    return call_size != request->size &&
           (buffers >= pages / 2 || last_size >= (pages - 2 * buffers) * page_bytes);
}

static void reply_written(struct request *request)
{
    if (request->rc == 0 &&
        page_cache_delay_growth(request, request->position + request->size, reply_written))
        return;
    open_file_of(request->fh)->cache.writing_end = 0;
    note_outcome(request);
    if (request->rc < 0) {
        /* If an earlier part has succeeded, the kernel drops this error and returns a short count,
         * which tells the caller that the rest was not appended. That is untrue if the outcome is
         * unknown, so the handle's next write reports the error. It does not if the caller was
         * killed, since that write would be another process's. */
        struct open_file *open_file = open_file_of(request->fh);
        if (request->rc != -EROFS && request->rc != -ENOSPC && request->rc != -EDQUOT &&
            request->rc != -EINTR && request->rc != -ENOBUFS && may_continue_call(request) &&
            !caller_killed(fuse_req_ctx(request->fuse)->pid))
            handle_repeat_error(open_file->handle, request->rc);
        open_file->last_size = 0;
        request_reply(request, request->rc);
        return;
    }
    size_t size = request->size;
    if (MAX(size, open_file_of(request->fh)->last_size) >= part_pages())
        fh_save(request->fh);
    open_file_of(request->fh)->last_size = (uint32_t)size;
    position_advance(request);
    fuse_reply_write(request_end(request), size);
}

static void on_write_synced(struct request *request)
{
    /* These two errors promise that nothing was appended, but the write itself has succeeded. */
    if (request->rc == -EINTR || request->rc == -EROFS)
        request->rc = -ETIMEDOUT;
    reply_written(request);
}

static void on_written(struct request *request)
{
    /* O_SYNC includes this bit. The kernel sends no FSYNC for either. */
    if (request->rc == 0 && request->flags & O_DSYNC)
        handle_sync(open_file_of(request->fh)->handle, request_finally(request, on_write_synced));
    else
        reply_written(request);
}

/* A process outlasts the thread that wrote, which may be gone before the files are closed. */
static void abandon_line_if_killed(const struct open_file *open_file, pid_t thread)
{
    pid_t process = open_file->writer_process;
    if (handle_unsent(open_file->handle).partial_line_bytes &&
        (caller_killed(thread) || (process != thread && caller_killed(process))))
        handle_abandon_line(open_file->handle, "its writer was killed");
}

/* The kernel may give the lock owner of a process that has exited to the next one. A FLUSH always
 * comes in between. */
static bool is_last_writer(const struct open_file *open_file, uint64_t lock_owner, pid_t thread)
{
    return open_file->writer == lock_owner &&
           (!open_file->flushed || (thread && thread == open_file->writer_thread));
}

/* Processes that share a descriptor may write one line between them, unless the first has failed or
 * gone. Its FLUSH shows the latter, but a large process takes a while from a fatal signal to its
 * FLUSH, so /proc is asked too. */
static void change_writer(struct open_file *open_file)
{
    open_file->shared = true;
    if (open_file->flushed || open_file->line_failed)
        handle_abandon_line(open_file->handle, "its writer could not finish it");
    else
        abandon_line_if_killed(open_file, open_file->writer_thread);
    open_file->line_failed = false;
    open_file->writer_process = 0;
}

static void note_writer(struct request *request, struct slice bytes)
{
    struct open_file *open_file = open_file_of(request->fh);
    const struct fuse_ctx *caller = fuse_req_ctx(request->fuse);
    bool is_new =
        !open_file->written || !is_last_writer(open_file, request->lock_owner, caller->pid);
    bool mid_line = bytes.size > 0 && bytes.data[bytes.size - 1] != '\n';
    bool changes = is_new || open_file->flushed || open_file->line_failed ||
                   open_file->mid_line != mid_line || open_file->writer_thread != caller->pid;
    if (open_file->written && is_new)
        change_writer(open_file);
    open_file->flushed = false;
    open_file->writer_thread = caller->pid;
    open_file->writer = request->lock_owner;
    open_file->written = true;
    open_file->covering_flush = 0;
    if (is_new || !open_file->writer_bit)
        pending_note_writer(&request->fs->pending, open_file);
    open_file->mid_line = mid_line;
    if (open_file->mid_line && !open_file->writer_process && caller->pid)
        open_file->writer_process = caller_process(caller->pid);
    if (open_file->line_failed && memchr(bytes.data, '\n', bytes.size))
        open_file->line_failed = false;
    open_file->cache.writing_end = request->position + request->size;
    if (changes) /* Most writes change none of it, and saving would be a good part of their cost. */
        fh_save(request->fh);
}

static void write_to_handle(struct request *request, struct slice bytes)
{
    note_writer(request, bytes);
    handle_write(open_file_of(request->fh)->handle, request->unique,
                 fuse_req_ctx(request->fuse)->uid, bytes, request_finally(request, on_written));
}

void append_refuse_lost_lock(struct request *request, struct slice bytes)
{
    struct open_file *open_file = open_file_of(request->fh);
    note_writer(request, bytes);
    open_file->line_failed = true;
    fh_save(request->fh);
    lock_note_refused_write(open_file->handle, fuse_req_ctx(request->fuse)->uid, bytes);

    struct problem problem;
    lock_explain_loss(&problem);
    request_refuse_with(request, NULL, &problem);
}

static struct slice saved_bytes(const struct request *request)
{
    return (struct slice){request->copy, request->size};
}

/* Call this before a write waits for anything: the next request overwrites libfuse's buffer. */
static void save_bytes(struct request *request, struct slice bytes)
{
    if (!request->copy)
        request->copy = memory_copy(bytes.data, bytes.size);
}

static void on_privileges_dropped(struct request *request)
{
    write_to_handle(request, saved_bytes(request));
}

/* A user's write clears set-id bits. Under direct I/O the kernel leaves that to us. */
static void append(struct request *request, struct slice bytes)
{
    const struct meta_file *file =
        rotation_chain_live(session_metadata(request->fs), open_file_of(request->fh)->chain);
    uint32_t mode = file ? file->attributes.mode : 0;
    uint32_t privileges = mode & (mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
    if (!privileges || fuse_req_ctx(request->fuse)->uid == 0) {
        write_to_handle(request, bytes);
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
    client_submit(request->fs->client, &command, request_then(request, on_privileges_dropped));
}

static void append_saved(struct request *request)
{
    append(request, saved_bytes(request));
}

bool append_resume(struct request *request, struct slice bytes)
{
    if (!handle_has_write(open_file_of(request->fh)->handle, request->unique))
        return false;
    write_to_handle(request, bytes);
    return true;
}

static void check_position(struct request *request, struct slice bytes)
{
    /* Under O_APPEND the position is the kernel's guess, which knows nothing of other hosts. */
    if (request->flags & O_APPEND || position_continues(request)) {
        append(request, bytes);
        return;
    }
    save_bytes(request, bytes);
    position_check(request, append_saved);
}

static void retry_room(struct request *request);

/* A write whose user has a full share waits here, and not in its partition's queue, where it would
 * hold up other users. If it finds no room in time, the handle refuses it. */
static void await_room(struct request *request, struct slice bytes)
{
    uint64_t timeout_ms =
        handle_room_timeout_ms(open_file_of(request->fh)->handle, request->user, bytes.size);
    if (request->waited_ms >= timeout_ms ||
        (fuse_req_interrupted(request->fuse) &&
         caller_inspect(fuse_req_ctx(request->fuse)->pid) == CALLER_LEAVING)) {
        check_position(request, bytes);
        return;
    }
    uint32_t delay_ms = MIN(ROOM_RETRY_MS_MIN + request->waited_ms / 4, ROOM_RETRY_MS_MAX);
    request->waited_ms += delay_ms;
    save_bytes(request, bytes);
    request_pause(request, (int)delay_ms, retry_room);
}

static void retry_room(struct request *request)
{
    await_room(request, saved_bytes(request));
}

void append_write(struct request *request, struct slice bytes)
{
    struct problem problem;
    if (request_try_reserve(request, BUDGET_WRITES, (uint32_t)bytes.size, &problem) < 0) {
        note_writer(request, bytes);
        handle_refuse_write(open_file_of(request->fh)->handle, request->unique, request->user,
                            bytes, &problem, request_finally(request, on_written));
        return;
    }
    await_room(request, bytes);
}

/* FLUSH comes whenever any duplicate is closed: by a shell before the first write, and by every
 * child that inherited one. Those must not cut another process's line in two. */
static bool flush_is_due(const struct open_file *open_file, uint64_t lock_owner)
{
    if (!open_file->written)
        return false;
    return open_file->writer == lock_owner || (open_file->shared && !open_file->mid_line);
}

/* A shell closes a duplicate for each redirection of a built-in command, as in the middle of
 * `printf 'step: '; echo note >&2; echo ok`. The line goes on through the one that stays open. */
static bool line_goes_on(const struct open_file *open_file, uint64_t lock_owner, pid_t thread)
{
    return open_file->writer == lock_owner && !open_file->line_failed &&
           handle_unsent(open_file->handle).partial_line_bytes &&
           duplicates_remain(open_file, thread);
}

static void on_flushed(struct request *request)
{
    struct fh *fh = fh_find(request->fs, request->fh_id);
    if (fh && open_file_of(fh)->covering_flush == request->unique)
        pending_forget_writer(&request->fs->pending, open_file_of(fh));
    request_succeed(request);
}

void append_flush(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    struct open_file *open_file =
        inode_from_number(number).kind == INODE_FILE ? open_file_of(fh_of(fuse, info)) : NULL;
    if (!open_file || !flush_is_due(open_file, info->lock_owner)) {
        fuse_reply_err(fuse, 0);
        return;
    }

    bool keeps_line = line_goes_on(open_file, info->lock_owner, fuse_req_ctx(fuse)->pid);
    if (open_file->writer == info->lock_owner && !keeps_line) {
        abandon_line_if_killed(open_file, fuse_req_ctx(fuse)->pid);
        open_file->flushed = true;
        fh_save(&open_file->fh);
        if (open_file->abandoned) {
            open_file->abandoned = false;
            fuse_reply_err(fuse, ETIMEDOUT);
            return;
        }
    }
    struct request *request = request_begin(fuse, number);
    if (!request_admit(request))
        return; /* RELEASE sends the partial line. */
    request_watch_for_exit(request);
    if (keeps_line) {
        handle_flush_lines(open_file->handle, request_then(request, request_succeed));
        return;
    }
    request->fh_id = open_file->fh.id;
    open_file->covering_flush = request->unique;
    handle_flush(open_file->handle, request_then(request, on_flushed));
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
    request->fh = fh_of(fuse, info);
    if (!request_admit(request))
        return;
    if (request->inode.kind == INODE_FILE)
        handle_sync(open_file_of(request->fh)->handle, request_finally(request, on_synced));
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

/* Restarts */

void append_code(struct codec *codec, struct open_file *open_file)
{
    codec_u32(codec, &open_file->last_size);
    codec_u64(codec, &open_file->writer);
    codec_i32(codec, &open_file->writer_thread);
    codec_i32(codec, &open_file->writer_process);
    codec_bool(codec, &open_file->written);
    codec_bool(codec, &open_file->flushed);
    codec_bool(codec, &open_file->shared);
    codec_bool(codec, &open_file->mid_line);
    codec_bool(codec, &open_file->line_failed);
    codec_bool(codec, &open_file->abandoned);
}

void append_note_killed(struct open_file *open_file, uint64_t lock_owner)
{
    if (open_file->written && open_file->writer == lock_owner)
        handle_abandon_line(open_file->handle, "its writer was killed");
}

void append_note_lost_write(struct open_file *open_file)
{
    handle_abandon_line(open_file->handle, "the write of its next part failed");
    open_file->line_failed = true;
    fh_save(&open_file->fh);
}
