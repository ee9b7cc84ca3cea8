#include "fs/file.h"

#include <fcntl.h>

#include "fs/append.h"
#include "fs/attributes.h"
#include "fs/locks/flock.h"
#include "fs/locks/record_lock.h"
#include "fs/open_file.h"
#include "fs/page_cache.h"
#include "replication/metadata/rotation_chain.h"

static void close_file(struct fs *fs, struct fh *fh)
{
    struct open_file *open_file = open_file_of(fh);
    if (fs->client && !fs->serving)
        handle_abandon_line(open_file->handle, "the mount ended");
    pending_forget_writer(&fs->pending, open_file);
    position_close(fs, open_file);
    page_cache_close(fs, open_file);
    if (fs->client) /* A node that is closed frees its handles. */
        handle_close(open_file->handle);
    flock_close(fs, open_file);
    free(open_file);
}

static void code_file(struct codec *codec, struct fh *fh)
{
    struct open_file *open_file = CONTAINER_OF(fh, struct open_file, fh);
    codec_u64(codec, &open_file->chain);
    flock_code(codec, open_file);
    codec_bool(codec, &open_file->read_only);
    codec_bool(codec, &open_file->write_only);
    codec_i32(codec, &open_file->opener);
    command_code_attributes(codec, &open_file->attributes);
    codec_u64(codec, &open_file->mtime_size);
    position_code(codec, &open_file->position);
    append_code(codec, open_file);
    handle_code(fh->fs->client, codec, &open_file->handle);
}

static const struct fh_type file_type = {close_file, SAVED_FILE, code_file};

bool file_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct open_file *open_file = memory_zeroed(sizeof *open_file);
    if (!fh_decode(fs, &open_file->fh, &file_type, id, codec) || !open_file->handle) {
        free(open_file);
        return false;
    }
    handle_set_id(open_file->handle, id);
    pending_restore_writer(&fs->pending, open_file);
    flock_restore(fs, open_file);
    position_restore(fs, open_file);
    page_cache_open(fs, open_file);
    if (open_file->write_only)
        handle_forgo_reading(open_file->handle);
    fh_add(&open_file->fh);
    return true;
}

/* A write to a rotated file lands in the live one, but the kernel has checked only the rotated
 * file's permissions. So both must grant the same. */
static bool same_access(const struct attributes *checked, const struct meta_file *live)
{
    return live->attributes.mode == checked->mode && live->attributes.uid == checked->uid &&
           live->attributes.gid == checked->gid;
}

/* On false, this has replied. */
static bool check_redirection(struct request *request, const struct meta_file *file)
{
    const struct meta_file *live = rotation_chain_live(session_metadata(request->fs), file->chain);
    if ((request->flags & O_ACCMODE) == O_RDONLY || !live || same_access(&file->attributes, live))
        return true;
    request_refuse(request, NULL, -ESTALE,
                   "the file is rotated, and the live one has another mode or owner",
                   "append to the live file");
    return false;
}

/* `>>/dev/stdout` reopens the file that a descriptor was first opened on. Retention may have
 * removed that since, and then the live file of its rotation chain is opened instead. */
static const struct meta_file *file_to_open(const struct request *request, bool by_name)
{
    const struct metadata *metadata = session_metadata(request->fs);
    const struct meta_file *file = metadata_file(metadata, request->inode.file);
    if (file || by_name || (request->flags & O_ACCMODE) != O_WRONLY)
        return file;
    const struct open_file *earlier = open_file_find(request->fs, request->inode);
    const struct meta_file *live = earlier ? rotation_chain_live(metadata, earlier->chain) : NULL;
    return live && same_access(&earlier->attributes, live) ? live : NULL;
}

/* The leader would refuse the lines too, but perhaps only after write() had accepted them. On
 * false, this has replied. */
static bool check_import(struct request *request, const struct meta_file *file)
{
    enum import_state state = file->partition->import.state;
    if ((request->flags & O_ACCMODE) == O_RDONLY || !import_under_way(state))
        return true;
    struct problem problem;
    refusal_explain(import_unfinished(state) ? REFUSAL_UNFINISHED : REFUSAL_MIRROR, &problem);
    request_refuse_with(request, NULL, &problem);
    return false;
}

bool file_check_rights(struct request *request, uint32_t partition)
{
    int access = request->flags & O_ACCMODE;
    return (access == O_WRONLY || request_has_right(request, partition, RIGHT_READ)) &&
           (access == O_RDONLY || request_has_right(request, partition, RIGHT_APPEND));
}

/* ESTALE makes the kernel look the name up again, so open() then creates a file or gives ENOENT. */
static void reply_opened(struct request *request, bool with_entry)
{
    struct fs *fs = request->fs;
    const struct meta_file *file = file_to_open(request, with_entry);
    if (file && !(file_check_rights(request, file->partition->id) && check_import(request, file) &&
                  check_redirection(request, file)))
        return;
    struct handle *handle;
    int rc = file ? handle_open(fs->client, file->id, &handle) : -ESTALE;
    if (rc < 0) {
        request_reply(request, rc);
        return;
    }

    struct open_file *open_file = memory_resize(NULL, sizeof *open_file);
    *open_file = (struct open_file){
        .fh = {.inode = inode_number(request->inode), .type = &file_type},
        .handle = handle,
        .chain = file->chain,
        .read_only = (request->flags & O_ACCMODE) == O_RDONLY,
        .write_only = (request->flags & O_ACCMODE) == O_WRONLY,
        .opener = fuse_req_ctx(request->fuse)->pid,
        .attributes = file->attributes,
        .mtime_size = file->mtime_size,
    };
    handle_set_id(handle, request->unique);
    position_open(open_file, request);
    page_cache_open(fs, open_file);
    if (open_file->write_only)
        handle_forgo_reading(handle);

    /* direct_io, because the page cache would split writes at page boundaries, and show readers
     * bytes that are not committed.
     *
     * On older kernels a FLUSH queues behind a waiting write, which must not hold up a reader's
     * close(). So there a reader sends none, unless it may be needed to end an fcntl() lock. */
    struct fuse_file_info info = {
        .direct_io = true,
        .noflush = open_file->read_only && fs->flush_queues && !record_lock_any(fs, file->chain),
    };
    struct fuse_entry_param entry;
    if (with_entry)
        entry = attributes_entry(fs, request->inode);
    fh_reply_open(request, &open_file->fh, &info, with_entry ? &entry : NULL);
}

/* Whether O_TRUNC has nothing to do, going by the last call. If not, this replies. */
static bool check_empty(struct request *request)
{
    if (request->call.size == 0)
        return true;
    request_refuse(request, NULL, -EPERM, "opening with O_TRUNC would empty an append-only file",
                   "append with >> rather than >, and use >&2 rather than >/dev/stderr");
    return false;
}

static void on_size(struct request *request)
{
    if (!(request->flags & O_TRUNC) || check_empty(request))
        reply_opened(request, request->with_entry);
}

static void ask_size(struct request *request)
{
    client_stat(request->fs->client, request->inode.file, request_then(request, on_size));
}

/* Under acks=local the size that the kernel has just been told may be only the last known, and may
 * lack what this host has written a moment ago. A reader must be misled by neither. */
static void begin_open(struct request *request)
{
    const struct meta_file *file =
        metadata_file(session_metadata(request->fs), request->inode.file);
    bool spools = file && file->partition->settings.value[SETTING_ACKS] == ACKS_LOCAL;
    bool reads = (request->flags & O_ACCMODE) == O_RDONLY;
    if (request->created || !(request->flags & O_TRUNC || (spools && reads)))
        reply_opened(request, request->with_entry);
    else
        client_await_spool(request->fs->client, request->inode.file,
                           request_then(request, ask_size));
}

void file_open(struct request *request, struct fuse_file_info *info)
{
    request->flags = info->flags;
    begin_open(request);
}

void file_open_for_create(struct request *request, uint64_t file)
{
    request->inode = inode_of_file(file);
    request->with_entry = true;
    begin_open(request);
}

static void on_bytes(struct request *request)
{
    if (page_cache_fills(request)) {
        page_cache_reply(request, file_read);
        return;
    }
    open_file_of(request->fh)->cache.read_directly = true;
    fh_save(request->fh); /* The handle knows how far it has read. */
    request_reply_bytes(request);
}

void file_read(struct request *request)
{
    handle_read(open_file_of(request->fh)->handle, request->position,
                MIN(request->size, READ_BYTES_MAX), request_then(request, on_bytes));
}
