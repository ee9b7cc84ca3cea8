#include "fs/position.h"

#include <fcntl.h>
#include <uthash.h>
#include <utlist.h>

#include "fs/open_file.h"

enum { SHOWN_SIZES_MAX = 128 };

/* The latest sizes of one file that this mount has shown, while it has writers without O_APPEND. */
struct shown_sizes {
    uint64_t number;
    struct write_position *positions;
    uint64_t sizes[SHOWN_SIZES_MAX];
    size_t count; /* Ever shown. */
    bool sought; /* One of those writers has used lseek(SEEK_END). */
    UT_hash_handle hh;
};

static struct shown_sizes *find_shown(const struct fs *fs, uint64_t number)
{
    struct shown_sizes *shown;
    HASH_FIND(hh, fs->shown_sizes, &number, sizeof number, shown);
    return shown;
}

static bool was_shown(const struct shown_sizes *shown, uint64_t size)
{
    for (size_t i = 0; shown && i < MIN(shown->count, SHOWN_SIZES_MAX); i++) {
        if (shown->sizes[i] == size)
            return true;
    }
    return false;
}

static uint64_t show(struct shown_sizes *shown, uint64_t size)
{
    if (!was_shown(shown, size))
        shown->sizes[shown->count++ % SHOWN_SIZES_MAX] = size;
    return size;
}

static void track(struct fs *fs, struct open_file *open_file)
{
    struct write_position *position = &open_file->position;
    if (position->shown)
        return;
    struct shown_sizes *shown = find_shown(fs, open_file->fh.inode);
    if (!shown) {
        shown = memory_zeroed(sizeof *shown);
        shown->number = open_file->fh.inode;
        HASH_ADD(hh, fs->shown_sizes, number, sizeof shown->number, shown);
    }
    position->shown = shown;
    position->tracked = true;
    DL_APPEND(shown->positions, position);
}

void position_open(struct open_file *open_file, const struct request *request)
{
    if (open_file->read_only)
        return;

    /* This is fresh: the kernel has just asked for the attributes, to check the permissions. */
    int64_t appended_ns;
    if (!request->created && !(request->flags & O_TRUNC))
        client_peek(request->fs->client, request->inode.file, &open_file->position.opened_size,
                    &appended_ns);
    if (!(request->flags & O_APPEND))
        track(request->fs, open_file);
}

void position_close(struct fs *fs, struct open_file *open_file)
{
    struct shown_sizes *shown = open_file->position.shown;
    if (!shown)
        return;
    DL_DELETE(shown->positions, &open_file->position);
    if (!shown->positions) {
        HASH_DELETE(hh, fs->shown_sizes, shown);
        free(shown);
    }
}

void position_code(struct codec *codec, struct write_position *position)
{
    codec_u64(codec, &position->opened_size);
    codec_u64(codec, &position->written_end);
    codec_u64(codec, &position->sought_end);
    codec_bool(codec, &position->written);
    codec_bool(codec, &position->tracked);
}

void position_restore(struct fs *fs, struct open_file *open_file)
{
    if (open_file->position.tracked)
        track(fs, open_file);
    else
        open_file->position.outdated = open_file->position.written && !open_file->mid_line;
}

/* Writes */

/* Where a write may start at the earliest. */
static uint64_t lowest(const struct write_position *position)
{
    return position->written ? position->written_end : position->opened_size;
}

bool position_continues(const struct request *request)
{
    const struct write_position *position = &open_file_of(request->fh)->position;
    return request->position == lowest(position) ||
           (request->position > lowest(position) && was_shown(position->shown, request->position));
}

static void refuse(struct request *request, uint64_t end)
{
    struct problem problem;
    problem_set(&problem, -EPERM, "a write at byte %ju would %s an append-only file of %ju bytes",
                (uintmax_t)request->position,
                request->position < end ? "overwrite part of" : "leave a hole in", (uintmax_t)end);
    problem_remedy(&problem, request->position < end
                                 ? "open it with O_APPEND, as >> does"
                                 : "write the zeros too, as cp --sparse=never does");
    request_refuse_with(request, NULL, &problem);
}

static void on_byte_before(struct request *request)
{
    if (request->call.bytes.size == 1 && request->call.bytes.data[0] == '\n')
        request->resume(request);
    else
        refuse(request, request->file_size);
}

/* Nothing lists all the sizes that a file has had. One that this mount did not show is taken to be
 * among them if a line ends there. */
static void on_size(struct request *request)
{
    const struct open_file *open_file = open_file_of(request->fh);
    uint64_t floor = lowest(&open_file->position);
    request->file_size = request->call.size;
    if (request->position < floor || request->position > request->file_size)
        refuse(request, MAX(request->file_size, floor));
    else if (request->position == request->file_size)
        request->resume(request);
    else
        handle_read(open_file->handle, request->position - 1, 1,
                    request_then(request, on_byte_before));
}

void position_check(struct request *request, request_step *append)
{
    assert(!position_continues(request));
    request->resume = append;
    handle_stat(open_file_of(request->fh)->handle, request_then(request, on_size));
}

void position_advance(const struct request *request)
{
    struct open_file *open_file = open_file_of(request->fh);

    /* Under O_APPEND the position matters only in mid-line, so it is not saved for each write. */
    if (!(request->flags & O_APPEND) || open_file->position.tracked ||
        !open_file->position.written || open_file->mid_line)
        fh_save(request->fh);
    open_file->position.written_end = request->position + request->size;
    open_file->position.written = true;
    open_file->position.outdated = false;
    if (request->flags & O_APPEND) {
        position_close(request->fs, open_file);
        open_file->position.shown = NULL;
        open_file->position.tracked = false;
    } else {
        track(request->fs, open_file);
    }

    /* A write raises the kernel's size. A seek that races with it may lead there. */
    struct shown_sizes *shown = find_shown(request->fs, open_file->fh.inode);
    if (shown && shown->sought)
        show(shown, open_file->position.written_end);
}

/* Sizes */

/* Where SEEK_END takes a writer: the committed size, plus what it has written that is not in that.
 * Some queued bytes may be committed already, and would count twice. That cannot mislead a file's
 * only writer, for whom the file ends where its last write did. */
static uint64_t end_for(const struct open_file *open_file, uint64_t size)
{
    struct unsent_sizes unsent = handle_unsent(open_file->handle);
    uint64_t end = size + unsent.partial_line_bytes;
    uint64_t written_end = open_file->position.written_end;
    return end > written_end ? end + unsent.queued_bytes : written_end;
}

static uint64_t furthest_end(const struct shown_sizes *shown)
{
    uint64_t end = 0;
    for (const struct write_position *position = shown->positions; position;
         position = position->next)
        end = MAX(end, position->written_end);
    return end;
}

/* The kernel seeks to the one size that it keeps for the file, which is that of whichever reply it
 * took last. So no reply may lower it below where a writer has got to. After an invalidation it
 * hands the reply to its caller, and does not keep it. */
static uint64_t size_for_getattr(const struct request *request, uint64_t size)
{
    struct shown_sizes *shown = find_shown(request->fs, inode_number(request->inode));
    if (!shown)
        return size;
    if (request->fh && open_file_of(request->fh)->position.shown) {
        shown->sought = true;
        return show(shown, end_for(open_file_of(request->fh), size));
    }
    if (!request->fh && size < furthest_end(shown))
        fuse_lowlevel_notify_inval_inode(request->fs->session, shown->number, -1, 0);
    return show(shown, size);
}

uint64_t position_size_for_getattr(const struct request *request, uint64_t size)
{
    size = size_for_getattr(request, size);
    if (request->fh && open_file_of(request->fh)->write_only) {
        open_file_of(request->fh)->position.sought_end = size;
        fh_save(request->fh);
    }
    return size;
}

/* The inotify process gets such a reply after each append on another host, which is just when a
 * writer here is likely to seek. So it holds what that seek would. */
uint64_t position_size_for_entry(const struct fs *fs, uint64_t number, uint64_t size)
{
    struct shown_sizes *shown = find_shown(fs, number);
    if (!shown)
        return size;
    uint64_t end = size;
    for (struct write_position *position = shown->positions; position; position = position->next)
        end = MAX(end, end_for(CONTAINER_OF(position, struct open_file, position), size));
    return show(shown, end);
}
