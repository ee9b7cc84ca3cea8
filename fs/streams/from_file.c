#include "fs/streams/from_file.h"

#include <string.h>

#include "fs/attributes.h"
#include "fs/inode_alias.h"
#include "fs/streams/stream_names.h"
#include "replication/base/text.h"
#include "replication/metadata/rotation_chain.h"

#define SIZE_UNKNOWN UINT64_MAX

/* The bytes of one file from `position` up to `end`. */
struct extent {
    uint64_t file;
    uint64_t position;
    uint64_t end;
    uint64_t next_start; /* Where the next extent begins, among the bytes of the .from. */
};

struct from_file {
    struct alias_content content;
    int32_t unclean_epoch; /* The partition's, when it was measured. */
    uint64_t head; /* The file whose name it has, and whose permissions the kernel checks. */
    size_t sized; /* While it is measured: how many extents have an end. */
    size_t count;
    struct extent extents[];
};

struct open_from_file {
    struct fh fh;
    struct inode_alias *alias;
    struct credentials reader;
    struct attributes checked; /* The head's, at open(). */
};

static struct from_file *from_file_of(struct alias_content *content)
{
    return CONTAINER_OF(content, struct from_file, content);
}

static void free_content(struct alias_content *content)
{
    free(from_file_of(content));
}

/* Measuring */

/* Leaves out what lies before START. File ids rise along a rotation chain. */
static void begin_at(struct request *request, const struct stream_origin *origin)
{
    struct from_file *from = from_file_of(request->content);
    for (struct extent *each = from->extents; each < from->extents + from->count; each++) {
        if (each->file < origin->file)
            each->position = each->end;
        else if (each->file == origin->file)
            each->position = MIN(origin->position, each->end);
        from->content.size += each->end - each->position;
        each->next_start = from->content.size;
    }
    attributes_reply_alias(request);
}

static struct stream_origin end_of(const struct from_file *from)
{
    return (struct stream_origin){
        .file = from->head,
        .position = from->extents[from->count - 1].end,
        .unclean_epoch = from->unclean_epoch,
    };
}

static void on_located(struct request *request)
{
    struct stream_origin origin = end_of(from_file_of(request->content));
    reader_close(request->reader);
    if (request->rc < 0) {
        request_reply(request, request->rc);
        return;
    }
    origin.found = request->call.id != 0;
    if (origin.found) {
        origin.file = request->call.id;
        origin.position = request->call.size;
    }
    stream_names_find(request->fs, request->inode)->origin = origin;
    begin_at(request, &origin);
}

static void on_seek_done(struct request *request)
{
    if (request->rc < 0)
        on_located(request);
    else
        reader_locate(request->reader, request_finally(request, on_located));
}

/* Whether the last search for START is still good. A record stays where it was found, short of an
 * unclean election. If none was found, that holds until the file grows. */
static bool still_holds(const struct request *request, const struct stream_origin *origin)
{
    struct stream_origin end = end_of(from_file_of(request->content));
    return metadata_file(session_metadata(request->fs), origin->file) &&
           origin->unclean_epoch == end.unclean_epoch &&
           (origin->found || (origin->file == end.file && origin->position == end.position));
}

static void find_start(struct request *request)
{
    const struct stream_name *name = stream_names_find(request->fs, request->inode);
    struct stream_origin end = end_of(from_file_of(request->content));
    if (name->start.kind == START_OLDEST) {
        begin_at(request, &(struct stream_origin){0});
    } else if (name->start.kind == START_END) {
        begin_at(request, &end);
    } else if (still_holds(request, &name->origin)) {
        begin_at(request, &name->origin);
    } else {
        /* It searches as root: permissions are checked as each file is read. */
        struct reader_options options = stream_names_options(request->fs, request->inode);
        int rc = reader_open(request->fs->client, &options, &request->reader);
        if (rc < 0)
            request_reply(request, rc);
        else
            reader_seek(request->reader, request_finally(request, on_seek_done));
    }
}

static void size_next(struct request *request);

static void on_size(struct request *request)
{
    struct from_file *from = from_file_of(request->content);
    from->extents[from->sized++].end = request->call.size;
    from->content.mtime_ns = request->call.mtime_ns;
    if (from->sized < from->count)
        request_pause(request, 0, size_next);
    else
        find_start(request);
}

static void size_next(struct request *request)
{
    struct from_file *from = from_file_of(request->content);
    while (from->extents[from->sized].end != SIZE_UNKNOWN)
        from->sized++;
    client_stat(request->fs->client, from->extents[from->sized].file,
                request_then(request, on_size));
}

void from_file_measure(struct request *request)
{
    const struct metadata *metadata = session_metadata(request->fs);
    struct file_filter filter = stream_names_find(request->fs, request->inode)->filter;
    const struct meta_file *head = file_filter_head(metadata, filter);
    if (!head) {
        request_reply(request, -ESTALE);
        return;
    }

    const struct meta_file *file = head;
    size_t count = 1;
    for (; !head->rotated && file->predecessor; file = file->predecessor)
        count++;

    size_t memory_bytes = sizeof(struct from_file) + count * sizeof(struct extent);
    struct alias_content content = {.free = free_content};
    struct problem problem;
    if (alias_content_reserve(request->fs, &content, request->user, memory_bytes, &problem) < 0) {
        request_refuse_with(request, NULL, &problem);
        return;
    }
    struct from_file *from = memory_zeroed(memory_bytes);
    from->content = content;
    from->unclean_epoch = head->partition->leadership.unclean_epoch;
    from->head = head->id;
    for (; from->count < count; file = file->successor) {
        uint64_t end =
            file != head && rotation_chain_intact(file) ? file->rotation.size : SIZE_UNKNOWN;
        from->extents[from->count++] = (struct extent){.file = file->id, .end = end};
    }
    request->content = &from->content;
    size_next(request);
}

/* Opening */

static struct open_from_file *open_from_file_of(struct fh *fh)
{
    return CONTAINER_OF(fh, struct open_from_file, fh);
}

static void close_file(struct fs *fs, struct fh *fh)
{
    struct open_from_file *open = open_from_file_of(fh);
    inode_alias_close(fs, open->alias);
    free((void *)open->reader.groups);
    free(open);
}

/* Given NULL, it decodes into a new one. */
static struct from_file *code_extents(struct codec *codec, struct from_file *from)
{
    uint32_t count = from ? (uint32_t)from->count : 0;
    codec_u32(codec, &count);
    if (!from) {
        count = codec_require(codec, count <= FILES_MAX) ? count : 0;
        from = memory_zeroed(sizeof *from + count * sizeof(struct extent));
        from->content.free = free_content;
        from->count = count;
    }
    alias_content_code(codec, &from->content);
    codec_i32(codec, &from->unclean_epoch);
    codec_u64(codec, &from->head);
    for (struct extent *each = from->extents; each < from->extents + count; each++) {
        codec_u64(codec, &each->file);
        codec_u64(codec, &each->position);
        codec_u64(codec, &each->end);
        codec_u64(codec, &each->next_start);
    }
    return from;
}

static void code_file(struct codec *codec, struct fh *fh)
{
    struct open_from_file *open = open_from_file_of(fh);
    uint64_t number = open->alias ? open->alias->number : 0;
    codec_u64(codec, &number);
    credentials_code(codec, &open->reader);
    command_code_attributes(codec, &open->checked);
    struct from_file *from =
        code_extents(codec, open->alias ? from_file_of(open->alias->content) : NULL);
    if (!open->alias)
        open->alias =
            inode_alias_reopen(fh->fs, codec_complete(codec) ? number : 0, &from->content);
}

static const struct fh_type from_file_type = {close_file, SAVED_FROM_FILE, code_file};

bool from_file_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct open_from_file *open = memory_zeroed(sizeof *open);
    if (!fh_decode(fs, &open->fh, &from_file_type, id, codec) || !open->alias) {
        free((void *)open->reader.groups);
        free(open);
        return false;
    }
    fh_add(&open->fh);
    return true;
}

void from_file_open(struct request *request, const struct credentials *reader)
{
    int rc = inode_alias_open(request->fs, request->alias);
    if (rc < 0) {
        request_reply(request, rc);
        return;
    }
    struct open_from_file *open = memory_resize(NULL, sizeof *open);
    *open = (struct open_from_file){
        .fh = {.inode = inode_number(request->inode), .type = &from_file_type},
        .alias = request->alias,
        .reader = credentials_copy(reader),
        .checked = stream_names_find(request->fs, request->inode)->attributes,
    };
    struct fuse_file_info info = {.direct_io = true, .noflush = true};
    fh_reply_open(request, &open->fh, &info, NULL);
}

/* Reading. A read is short only at the end of the file, because the page cache and many programs
 * take a short read to mean that. So one that spans extents is collected in `request->copy`, which
 * has `request->filled` bytes so far. */

/* The extent that holds this position, which is below the content's size. */
static const struct extent *extent_at(const struct from_file *from, uint64_t position)
{
    assert(position < from->content.size);
    size_t low = 0;
    for (size_t high = from->count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (from->extents[middle].next_start > position)
            high = middle;
        else
            low = middle + 1;
    }
    return &from->extents[low];
}

/* Replies with an error, and explains it in .cluster/errors. */
static void refuse(struct request *request, const struct problem *problem)
{
    client_report(request->fs->client, request->inode.partition,
                  stream_names_find(request->fs, request->inode)->path, problem);
    request_reply(request, problem->code);
}

static void refuse_taken_back(struct request *request)
{
    struct problem problem;
    problem_set(&problem, -ESTALE, "an unclean election may have taken back some of its records");
    problem_remedy(&problem, "open it again");
    refuse(request, &problem);
}

/* On false, this has replied. */
static bool check_extent(struct request *request, const struct extent *extent)
{
    const struct from_file *from = from_file_of(request->alias->content);
    const struct open_from_file *open = open_from_file_of(request->fh);
    const struct meta_file *file = metadata_file(session_metadata(request->fs), extent->file);
    struct problem problem;
    if (!file) {
        problem_set(&problem, -ESTALE, "its records were removed before being read");
        problem_remedy(&problem, "read from 'start' for the oldest that are kept, or retain more");
    } else if (file->id != from->head &&
               !credentials_may_read(&open->reader, &open->checked, &file->attributes)) {
        problem_set(&problem, -EACCES, "user %u may not read %s", open->reader.uid,
                    text_escape(file->name).text);
        problem_remedy(&problem, "change that file's mode, or start after it");
    } else {
        return true;
    }
    refuse(request, &problem);
    return false;
}

static bool is_taken_back(const struct request *request)
{
    const struct meta_partition *partition =
        metadata_partition(session_metadata(request->fs), request->inode.partition);
    return partition && partition->leadership.unclean_epoch !=
                            from_file_of(request->alias->content)->unclean_epoch;
}

static void read_next(struct request *request);

static void on_bytes(struct request *request)
{
    struct slice bytes = request->call.bytes;
    if (bytes.size == 0 || is_taken_back(request)) {
        refuse_taken_back(request);
        return;
    }
    if (bytes.size == request->size) {
        request_reply_bytes(request);
        return;
    }

    if (!request->copy) {
        if (!request_reserve(request, BUDGET_BUFFERS, (uint32_t)request->size))
            return;
        request->copy = memory_resize(NULL, request->size);
    }
    memcpy(request->copy + request->filled, bytes.data, bytes.size);
    request->filled += bytes.size;
    if (request->filled < request->size) {
        request_pause(request, 0, read_next); /* It may span thousands of files. */
        return;
    }
    uint8_t *whole = request->copy;
    size_t size = request->size;
    request->copy = NULL;
    fuse_reply_buf(request_end(request), (const char *)whole, size);
    free(whole);
}

/* The handle lasts for one read, so an idle reader keeps no removed file on the disk. */
static void read_next(struct request *request)
{
    uint64_t position = request->position + request->filled;
    const struct extent *extent = extent_at(from_file_of(request->alias->content), position);
    if (!check_extent(request, extent))
        return;

    struct handle *handle;
    int rc = handle_open(request->fs->client, extent->file, &handle);
    if (rc < 0) {
        request_reply(request, rc);
        return;
    }
    uint64_t left = extent->next_start - position;
    size_t size = MIN(MIN(left, request->size - request->filled), READ_BYTES_MAX);
    handle_read(handle, extent->end - left, size, request_then(request, on_bytes));
    handle_close(handle);
}

void from_file_read(struct request *request)
{
    uint64_t size = request->alias->content->size;
    request->size = MIN(request->size, size - MIN(request->position, size));
    if (request->size == 0)
        fuse_reply_buf(request_end(request), NULL, 0);
    else
        read_next(request);
}
