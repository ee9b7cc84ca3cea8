#include "fs/attributes.h"

#include <time.h>

#include "fs/inode_alias.h"
#include "fs/open_file.h"
#include "fs/page_cache.h"
#include "fs/position.h"
#include "fs/streams/stream_names.h"
#include "fs/tree.h"
#include "fs/virtual/view.h"

enum {
    NS_PER_S = 1000000000,
    STAT_BLOCK_BYTES = 512,

    /* Runtimes size their buffers by st_blksize, and a program that is killed loses what is in
     * them. The kernel also pins a reader's whole buffer for each read, however little it gets. */
    IO_BLOCK_BYTES = 64 * KIB,

    /* Only a file's name can come to mean something else while its inode lives, so the kernel may
     * keep all other names. If a partition has gone, the GETATTR that precedes every use of it
     * fails with ESTALE, and the kernel looks the name up again. */
    LASTING_NAME_S = 3600,
};

static struct timespec time_from_ns(int64_t ns)
{
    int64_t before_1970 = ns % NS_PER_S < 0;
    return (struct timespec){ns / NS_PER_S - before_1970, ns % NS_PER_S + before_1970 * NS_PER_S};
}

/* Clamps to the years 1677 to 2262, as other file systems do to their ranges. */
static int64_t ns_from_time(struct timespec time)
{
    const int64_t limit_s = INT64_MAX / NS_PER_S - 1;
    return MIN(MAX(time.tv_sec, -limit_s), limit_s) * NS_PER_S + time.tv_nsec;
}

static struct stat describe(struct inode inode, const struct attributes *attributes)
{
    bool directory = inode_is_directory(inode);
    return (struct stat){
        .st_ino = inode_number(inode),
        .st_mode = (directory ? S_IFDIR : S_IFREG) | attributes->mode,
        .st_nlink = directory ? 2 : 1,
        .st_uid = attributes->uid,
        .st_gid = attributes->gid,
        .st_blksize = IO_BLOCK_BYTES,
        .st_atim = time_from_ns(attributes->atime_ns),
        .st_mtim = time_from_ns(attributes->mtime_ns),
        .st_ctim = time_from_ns(attributes->ctime_ns),
    };
}

/* Appends do not pass through the metadata, so its mtime holds only while the file has the size at
 * which that was set, `mtime_size`. After that, the time of the last append counts. */
static struct attributes with_appends(struct attributes attributes, uint64_t mtime_size,
                                      uint64_t size, int64_t appended_ns)
{
    if (size > mtime_size) {
        attributes.mtime_ns = appended_ns;
        attributes.ctime_ns = MAX(attributes.ctime_ns, appended_ns);
    }
    return attributes;
}

static struct stat describe_file(struct inode inode, struct attributes attributes, uint64_t size)
{
    struct stat status = describe(inode, &attributes);
    status.st_size = (off_t)size;
    status.st_blocks = (blkcnt_t)howmany(size, STAT_BLOCK_BYTES);
    return status;
}

/* The attributes of anything that exists and is not a file. */
static struct attributes attributes_of(const struct fs *fs, struct inode inode)
{
    const struct metadata *metadata = session_metadata(fs);
    struct attributes attributes = inode.partition
                                       ? metadata_partition(metadata, inode.partition)->attributes
                                       : metadata->root;
    if (inode.kind == INODE_START || inode.kind == INODE_STREAM)
        return stream_names_attributes(fs, inode, attributes);

    bool is_virtual = inode.kind != INODE_ROOT && inode.kind != INODE_PARTITION;
    if (is_virtual)
        attributes.mode = inode_is_directory(inode) ? 0555 : view_mode(view_of(inode));
    if (is_virtual || attributes.uid == OWNER_MOUNTER)
        attributes.uid = fs->uid;
    if (is_virtual || attributes.gid == OWNER_MOUNTER)
        attributes.gid = fs->gid;
    return attributes;
}

static struct stat describe_other(const struct fs *fs, struct inode inode)
{
    struct attributes attributes = attributes_of(fs, inode);
    struct stat status = describe(inode, &attributes);

    /* Some programs count a directory's links to know when they have seen all its directories. */
    if (inode.kind == INODE_ROOT || inode.kind == INODE_CLUSTER_PARTITIONS)
        status.st_nlink += HASH_CNT(by_id, session_metadata(fs)->partitions);
    if (inode.kind == INODE_ROOT || inode.kind == INODE_CLUSTER)
        status.st_nlink++;
    return status;
}

uint64_t attributes_entry_size(struct fs *fs, uint64_t number, uint64_t size)
{
    return position_size_for_entry(fs, number, page_cache_size_for_entry(fs, number, size));
}

struct fuse_entry_param attributes_entry(struct fs *fs, struct inode inode)
{
    struct fuse_entry_param entry = {.ino = inode_number(inode)};
    if (inode.kind != INODE_FILE) {
        entry.attr = describe_other(fs, inode);
        entry.entry_timeout = inode.kind == INODE_STREAM ? 0 : LASTING_NAME_S;
        return entry;
    }
    uint64_t size = 0;
    int64_t appended_ns = 0;
    client_peek(fs->client, inode.file, &size, &appended_ns);
    const struct meta_file *file = metadata_file(session_metadata(fs), inode.file);
    entry.attr =
        describe_file(inode, with_appends(file->attributes, file->mtime_size, size, appended_ns),
                      attributes_entry_size(fs, entry.ino, size));
    return entry;
}

void attributes_reply_alias_entry(struct request *request, struct inode target)
{
    struct fs *fs = request->fs;
    struct inode_alias *alias = inode_alias_create(fs, request->user, target);
    struct fuse_entry_param entry = {
        .ino = alias->number,
        .attr = attributes_entry(fs, target).attr,
    };
    if (fuse_reply_entry(request_end(request), &entry) < 0)
        inode_alias_forget(fs, alias);
}

struct attributes attributes_for_new(const struct request *request, struct inode directory,
                                     mode_t mode)
{
    const struct fuse_ctx *caller = fuse_req_ctx(request->fuse);
    struct attributes attributes = {
        .mode = mode & ALLPERMS, .uid = caller->uid, .gid = caller->gid};
    struct attributes parent = attributes_of(request->fs, directory);
    if (parent.mode & S_ISGID) {
        attributes.gid = parent.gid;
        attributes.mode |= S_ISDIR(mode) ? S_ISGID : 0;
    }
    return attributes;
}

/* Getting */

/* Replies with what this node knows now. */
static void reply_known(struct request *request)
{
    if (!tree_exists(session_metadata(request->fs), request->inode)) {
        request_reply(request, -ESTALE);
        return;
    }
    struct stat status = attributes_entry(request->fs, request->inode).attr;
    fuse_reply_attr(request_end(request), &status, 0);
}

void attributes_reply_alias(struct request *request)
{
    /* Descriptors that are opened through /proc or a bind mount share an alias, so this one may
     * have been opened while the new content was being generated. Then the old content stays. */
    struct inode_alias *alias = request->alias;
    if (alias->opens == 0) {
        inode_alias_set_content(request->fs, alias, request->content);
        request->content = NULL;
    }
    if (!tree_exists(session_metadata(request->fs), request->inode)) {
        request_reply(request, -ESTALE);
        return;
    }
    struct attributes attributes = attributes_of(request->fs, request->inode);
    attributes.mtime_ns = alias->content->mtime_ns;
    attributes.ctime_ns = MAX(attributes.ctime_ns, attributes.mtime_ns);
    struct stat status = describe_file(request->inode, attributes, alias->content->size);
    fuse_reply_attr(request_end(request), &status, 0);
}

static void reply_file(struct request *request, struct attributes attributes, uint64_t mtime_size,
                       nlink_t links, request_step *again)
{
    if (page_cache_delay_growth(request, request->call.size, again))
        return;
    uint64_t size = page_cache_size_for_getattr(request, request->call.size);
    attributes = with_appends(attributes, mtime_size, size, request->call.mtime_ns);
    struct stat status =
        describe_file(request->inode, attributes, position_size_for_getattr(request, size));
    status.st_nlink = links;
    fuse_reply_attr(request_end(request), &status, 0);
}

static void on_removed_file_size(struct request *request)
{
    const struct open_file *open_file = open_file_find(request->fs, request->inode);
    if (open_file)
        reply_file(request, open_file->attributes, open_file->mtime_size, 0, on_removed_file_size);
    else
        request_reply(request, -ESTALE);
}

/* fstat() does not say which descriptor it is about, but any will do. */
static void get_removed_file(struct request *request)
{
    const struct open_file *open_file = open_file_find(request->fs, request->inode);
    if (open_file)
        handle_stat(open_file->handle, request_then(request, on_removed_file_size));
    else
        request_reply(request, -ESTALE);
}

static void on_file_size(struct request *request)
{
    const struct meta_file *file =
        metadata_file(session_metadata(request->fs), request->inode.file);
    if (!file)
        get_removed_file(request);
    else if (request->rc < 0)
        request_reply(request, request->rc);
    else
        reply_file(request, file->attributes, file->mtime_size, 1, on_file_size);
}

void attributes_get(struct request *request)
{
    assert(!request->alias);
    struct fs *fs = request->fs;

    /* With a file handle it is for lseek(SEEK_END), which goes by the kernel's size. */
    if (request->inode.kind == INODE_STREAM && !request->fh)
        page_cache_keep_endless(fs, inode_number(request->inode));

    if (request->inode.kind == INODE_PARTITION)
        request_await_names_briefly(request, reply_known);
    else if (request->inode.kind != INODE_FILE)
        reply_known(request);
    else if (tree_exists(session_metadata(fs), request->inode))
        client_stat_for_open(fs->client, request->inode.file,
                             request_finally(request, on_file_size));
    else
        get_removed_file(request);
}

/* Setting */

static uint32_t differences(const struct attributes *a, const struct attributes *b)
{
    return (a->mode != b->mode ? ATTRIBUTE_MODE : 0U) | (a->uid != b->uid ? ATTRIBUTE_UID : 0U) |
           (a->gid != b->gid ? ATTRIBUTE_GID : 0U) |
           (a->atime_ns != b->atime_ns ? ATTRIBUTE_ATIME : 0U) |
           (a->mtime_ns != b->mtime_ns ? ATTRIBUTE_MTIME : 0U);
}

/* If the mtime is to change, the last call has found the file's size. */
static void submit_changes(struct request *request)
{
    struct fs *fs = request->fs;
    if (!tree_exists(session_metadata(fs), request->inode)) {
        request_reply(request, -ESTALE);
        return;
    }
    const struct call *found = &request->call;
    const struct meta_file *file = metadata_file(session_metadata(fs), request->inode.file);
    struct attributes current =
        file ? with_appends(file->attributes, file->mtime_size, found->size, found->mtime_ns)
             : attributes_of(fs, request->inode);
    struct command command = {
        .type = COMMAND_SET_ATTRIBUTES,
        .partition = file ? file->partition->id : request->inode.partition,
        .file = request->inode.file,
        .attributes = request->attributes,
        .changed = request->changed & differences(&current, &request->attributes),
        .size = found->size,
    };
    if (command.changed)
        client_submit(fs->client, &command, request_then(request, reply_known));
    else
        reply_known(request);
}

static void on_final_size(struct request *request)
{
    /* Truncating to the present size changes nothing, and rsync ends with it. */
    if (request->flags & FUSE_SET_ATTR_SIZE && request->size != request->call.size)
        request_refuse(request, NULL, -EPERM, "truncating would change an append-only file",
                       "remove or rename the file, and start a new one");
    else
        submit_changes(request);
}

static void on_committed(struct request *request)
{
    client_stat(request->fs->client, request->inode.file, request_then(request, on_final_size));
}

static void set_virtual(struct request *request)
{
    /* Editors empty a file before they write it. */
    const struct view *view = view_of(request->inode);
    if (view && view->access != VIEW_READ_ONLY && request->flags & FUSE_SET_ATTR_SIZE)
        reply_known(request);
    else
        request_refuse(request, NULL, -EPERM, "a virtual file's attributes are fixed",
                       "leave it out of the command");
}

static void save_wanted(struct request *request, const struct stat *wanted, int which)
{
    struct timespec now = time_from_ns(client_time_ns(request->fs->client));
    request->attributes = (struct attributes){
        .mode = wanted->st_mode & ALLPERMS,
        .uid = wanted->st_uid,
        .gid = wanted->st_gid,
        .atime_ns = ns_from_time(which & FUSE_SET_ATTR_ATIME_NOW ? now : wanted->st_atim),
        .mtime_ns = ns_from_time(which & FUSE_SET_ATTR_MTIME_NOW ? now : wanted->st_mtim),
    };
    request->changed = (which & FUSE_SET_ATTR_MODE ? ATTRIBUTE_MODE : 0U) |
                       (which & FUSE_SET_ATTR_UID ? ATTRIBUTE_UID : 0U) |
                       (which & FUSE_SET_ATTR_GID ? ATTRIBUTE_GID : 0U) |
                       (which & FUSE_SET_ATTR_ATIME ? ATTRIBUTE_ATIME : 0U) |
                       (which & FUSE_SET_ATTR_MTIME ? ATTRIBUTE_MTIME : 0U);
    request->size = (uint64_t)wanted->st_size;
    request->flags = which;
}

void attributes_set(fuse_req_t fuse, fuse_ino_t number, struct stat *wanted, int which,
                    struct fuse_file_info *info)
{
    (void)info;
    struct request *request = request_begin(fuse, number);
    if (!request_admit(request))
        return;
    struct inode inode = request->inode;
    save_wanted(request, wanted, which);

    /* Bytes that were written before the time was set must not land after it and overrule it. */
    if (inode.kind == INODE_FILE &&
        which & (FUSE_SET_ATTR_SIZE | FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME))
        client_commit_file(request->fs->client, inode.file, request_then(request, on_committed));
    else if (inode.kind == INODE_FILE || inode.kind == INODE_PARTITION || inode.kind == INODE_ROOT)
        submit_changes(request);
    else
        set_virtual(request);
}
