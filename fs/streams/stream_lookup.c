#include "fs/streams/stream_lookup.h"

#include <string.h>

#include "fs/attributes.h"
#include "fs/inode_budget.h"
#include "fs/page_cache.h"
#include "fs/streams/stream_names.h"

static const char all_name[] = ".all";
static const char json_name[] = ".all.json";

static void refuse(struct request *request, const struct problem *problem)
{
    char *path = stream_names_path(request->fs, request->inode, request->name);
    client_report(request->fs->client, request->inode.partition, path, problem);
    free(path);
    request_reply(request, problem->code);
}

static void reply_name(struct request *request, struct start start, struct file_filter filter)
{
    struct fs *fs = request->fs;
    const struct stream_name *name =
        stream_names_obtain(fs, request->user, request->inode, request->name, start, filter);
    struct inode named = inode_from_number(name->number);
    if (named.entry == STREAMS_FROM && filter.id && !start.framed) {
        attributes_reply_alias_entry(request, named);
        return;
    }
    struct fuse_entry_param entry = attributes_entry(fs, named);
    if (named.kind == INODE_STREAM)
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
        reply_name(request, start, (struct file_filter){0});
}

static void find_file(struct request *request, const struct meta_partition *partition)
{
    struct start start = stream_names_find(request->fs, request->inode)->start;
    const struct meta_file *file = metadata_file_named(partition, request->name);
    if (start.cursor) {
        /* The kernel checks the permissions of this one file, and the reader those of the
         * others. */
        struct file_filter filter = {.id = file ? file->id : 0, .cursor = start.cursor};
        reply_name(request, start, filter);
    } else if (strcmp(request->name, all_name) == 0 || strcmp(request->name, json_name) == 0) {
        start.json = strcmp(request->name, json_name) == 0;
        reply_name(request, start, (struct file_filter){0});
    } else if (file) {
        reply_name(request, start, file_filter_of(file));
    } else {
        struct problem problem;
        problem_set(&problem, -ENOENT, "the partition has no file of this name");
        problem_remedy(&problem, "name one that ls shows, or %s for all of them", all_name);
        refuse(request, &problem);
    }
}

static void find_entry(struct request *request)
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

static void on_names(struct request *request)
{
    inode_budget_await(request, find_entry);
}

void stream_lookup(struct request *request)
{
    if (!request_has_right(request, request->inode.partition, RIGHT_READ))
        return;
    if (request->inode.kind == INODE_START)
        client_await_names(request->fs->client, request_then(request, on_names));
    else
        on_names(request);
}
