#include "fs/stream_names.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "fs/attributes.h"
#include "fs/page_cache.h"
#include "fs/snapshot.h"
#include "fs/tree.h"

/* The kernel forgets a snapshot just before it looks the name up again. The name must outlast that,
 * or its st_ino would change between a program's stat() and its open(). */
enum { IDLE_NAMES_MAX = 1024 };

static const char all_name[] = ".all";

static struct stream_name *find(const struct fs *fs, uint64_t number)
{
    struct stream_name *name;
    HASH_FIND(by_number, fs->stream_names, &number, sizeof number, name);
    return name;
}

struct stream_name *stream_names_find(const struct fs *fs, struct inode inode)
{
    struct stream_name *name = find(fs, inode_number(inode));
    assert(name);
    return name;
}

static void end_idling(struct fs *fs, struct stream_name *name)
{
    if (!name->prev)
        return;
    DL_DELETE(fs->idle_stream_names, name);
    fs->idle_stream_name_count--;
    name->prev = NULL;
}

static void drop(struct fs *fs, struct stream_name *name)
{
    end_idling(fs, name);
    HASH_DELETE(by_number, fs->stream_names, name);
    HASH_DELETE(by_key, fs->stream_names_by_key, name);
    free(name->path);
    free(name->key);
    free(name);
}

void stream_names_forget(struct fs *fs, uint64_t number, uint64_t lookups)
{
    struct stream_name *name = find(fs, number);
    if (!name || name->lookups == 0)
        return;
    name->lookups -= MIN(lookups, name->lookups);
    if (name->lookups > 0)
        return;
    DL_APPEND(fs->idle_stream_names, name);
    if (++fs->idle_stream_name_count > IDLE_NAMES_MAX)
        drop(fs, fs->idle_stream_names);
}

void stream_names_free(struct fs *fs)
{
    while (fs->stream_names)
        drop(fs, fs->stream_names);
}

struct attributes stream_names_attributes(const struct fs *fs, struct inode inode,
                                          struct attributes partition)
{
    /* A START lists its partition's names, and .all shows them. */
    struct stream_name *name = stream_names_find(fs, inode);
    const struct meta_file *head = file_filter_head(session_metadata(fs), name->filter);
    if (head)
        name->attributes = head->attributes;
    struct attributes attributes = name->filter.id ? name->attributes : partition;
    attributes.mode &= inode.kind == INODE_START ? 0555 : 0444;
    return attributes;
}

struct reader_options stream_names_options(const struct fs *fs, struct inode inode)
{
    const struct stream_name *name = stream_names_find(fs, inode);
    return (struct reader_options){
        .partition = inode.partition,
        .filter = name->filter,
        .start = name->start,
        .follow = inode.entry == STREAMS_FOLLOW,
        .path = name->path,
    };
}

void stream_names_refuse(struct request *request, const struct problem *problem)
{
    node_report(request->fs->node, request->inode.partition,
                stream_names_find(request->fs, request->inode)->path, problem);
    request_reply(request, problem->code);
}

/* Looking up */

/* The caller frees it. */
static char *path_of(const struct request *request)
{
    const char *directory = request->inode.kind == INODE_START
                                ? stream_names_find(request->fs, request->inode)->path
                                : tree_name(session_metadata(request->fs), request->inode);
    return memory_format("%s/%s", directory, request->name);
}

static void refuse(struct request *request, const struct problem *problem)
{
    char *path = path_of(request);
    node_report(request->fs->node, request->inode.partition, path, problem);
    free(path);
    request_reply(request, problem->code);
}

static uint64_t unused_number(struct fs *fs, struct inode inode)
{
    do
        inode.serial = fs->last_serial = (fs->last_serial + 1) % INODE_SERIALS_MAX;
    while (find(fs, inode_number(inode)));
    return inode_number(inode);
}

/* A name keeps its inode for as long as it selects the same records, so also through rotation. */
static void reply_name(struct request *request, enum inode_kind kind, struct start start,
                       struct file_filter filter)
{
    struct fs *fs = request->fs;
    char *key = memory_format("%" PRIx64 " %" PRIx64 " %d %s", inode_number(request->inode),
                              filter.id, filter.chain, request->name);
    struct stream_name *name;
    HASH_FIND(by_key, fs->stream_names_by_key, key, strlen(key), name);
    if (name) {
        free(key);
        end_idling(fs, name);
    } else {
        struct inode inode = request->inode;
        inode.kind = kind;
        name = memory_resize(NULL, sizeof *name);
        *name = (struct stream_name){
            .number = unused_number(fs, inode),
            .path = path_of(request),
            .start = start,
            .filter = filter,
            .key = key,
        };
        HASH_ADD(by_number, fs->stream_names, number, sizeof name->number, name);
        HASH_ADD_KEYPTR(by_key, fs->stream_names_by_key, key, strlen(key), name);
    }

    name->lookups++;
    struct inode named = inode_from_number(name->number);
    if (named.entry == STREAMS_FROM && filter.id && !start.framed) {
        snapshot_reply_entry(request, named);
        return;
    }
    struct fuse_entry_param entry = attributes_entry(fs, named);
    if (kind == INODE_STREAM)
        entry.attr.st_size = PAGE_CACHE_ENDLESS;
    if (fuse_reply_entry(request_end(request), &entry) < 0)
        stream_names_forget(fs, entry.ino, 1);
}

static void find_start(struct request *request)
{
    struct start start;
    struct problem problem;
    if (start_parse(request->name, &start, &problem) < 0)
        refuse(request, &problem);
    else
        reply_name(request, INODE_START, start, (struct file_filter){0});
}

static void find_file(struct request *request, const struct meta_partition *partition)
{
    struct start start = stream_names_find(request->fs, request->inode)->start;
    const struct meta_file *file = metadata_file_named(partition, request->name);
    if (start.cursor) {
        /* The kernel judges the reader by this one file, and the stream by each of the others. */
        struct file_filter filter = {.id = file ? file->id : 0, .cursor = start.cursor};
        reply_name(request, INODE_STREAM, start, filter);
    } else if (strcmp(request->name, all_name) == 0) {
        reply_name(request, INODE_STREAM, start, (struct file_filter){0});
    } else if (file) {
        reply_name(request, INODE_STREAM, start, file_filter_of(file));
    } else {
        struct problem problem;
        problem_set(&problem, -ENOENT, "the partition has no file of this name");
        problem_remedy(&problem, "name one that ls shows, or %s for all of them", all_name);
        refuse(request, &problem);
    }
}

static void on_names(struct request *request)
{
    const struct meta_partition *partition =
        metadata_partition(session_metadata(request->fs), request->inode.partition);
    if (!partition)
        request_reply(request, -ESTALE);
    else if (request->inode.kind == INODE_START)
        find_file(request, partition);
    else
        find_start(request);
}

void stream_names_lookup(struct request *request)
{
    if (request->inode.kind == INODE_START)
        node_await_names(request->fs->node, request_then(request, on_names));
    else
        on_names(request);
}
