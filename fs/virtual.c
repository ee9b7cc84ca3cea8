#include "fs/virtual.h"

#include <fcntl.h>
#include <time.h>

#include "fs/attributes.h"
#include "fs/control.h"
#include "fs/snapshot.h"
#include "fs/tree.h"
#include "fs/view.h"
#include "fs/view_cursors.h"
#include "replication/base/checksum.h"

enum {
    SETTINGS_BYTES_MAX = 64 * KIB,
    TURN_BYTES = 64 * KIB, /* About this much of a long text is drawn in one turn of the loop. */
};

struct drawing {
    struct content content;
    struct buffer text;
    struct view_iterator *iterator; /* NULL once the text is whole. */
};

/* Since when a file has been seen with its present text. That is its mtime: rsync and web servers
 * take a file of the same size and mtime to be unchanged, and editors one of another to be changed.
 */
struct edition {
    uint64_t inode;
    uint32_t checksum;
    int64_t since_ns;
    UT_hash_handle hh;
};

struct open_view {
    struct fs_handle opened;
    struct snapshot *snapshot; /* NULL for the control file. */

    /* That one is a stream: an order goes in, and its answer comes out. */
    struct buffer order;
    struct buffer answer;
    size_t answer_position;
};

static struct drawing *drawing_of(struct content *content)
{
    return CONTAINER_OF(content, struct drawing, content);
}

static struct open_view *open_view_of(const struct request *request)
{
    return CONTAINER_OF(request->opened, struct open_view, opened);
}

/* Times */

/* Those of removed partitions, or without `metadata` all. */
static void drop_editions(struct fs *fs, const struct metadata *metadata)
{
    struct edition *edition;
    struct edition *next;
    HASH_ITER(hh, fs->editions, edition, next) {
        if (!metadata || !tree_exists(metadata, inode_from_number(edition->inode))) {
            HASH_DELETE(hh, fs->editions, edition);
            free(edition);
        }
    }
}

void virtual_free(struct fs *fs)
{
    drop_editions(fs, NULL);
}

static int64_t date_text(struct fs *fs, uint64_t inode, struct slice text)
{
    const struct metadata *metadata = session_metadata(fs);
    if (HASH_COUNT(fs->editions) > (HASH_CNT(by_id, metadata->partitions) + 1) * INODE_ENTRIES_MAX)
        drop_editions(fs, metadata);

    struct edition *edition;
    HASH_FIND(hh, fs->editions, &inode, sizeof inode, edition);
    if (!edition) {
        edition = memory_zeroed(sizeof *edition);
        edition->inode = inode;
        HASH_ADD(hh, fs->editions, inode, sizeof edition->inode, edition);
    }
    uint32_t sum = checksum(0, text.data, text.size);
    if (!edition->since_ns || edition->checksum != sum) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        edition->checksum = sum;
        edition->since_ns = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    }
    return edition->since_ns;
}

/* Drawing */

static void drop_view_iterator(struct drawing *drawing)
{
    if (drawing->iterator)
        drawing->iterator->free(drawing->iterator);
    drawing->iterator = NULL;
}

static void free_drawing(struct content *content)
{
    struct drawing *drawing = drawing_of(content);
    drop_view_iterator(drawing);
    buffer_free(&drawing->text);
    free(drawing);
}

static void draw_on(struct request *request)
{
    struct drawing *drawing = drawing_of(request->content);
    struct buffer *text = &drawing->text;
    for (size_t enough = text->size + TURN_BYTES; drawing->iterator && text->size < enough;) {
        if (!drawing->iterator->draw(drawing->iterator, text, request->fs->node))
            drop_view_iterator(drawing);
    }
    if (drawing->iterator) {
        request_pause(request, 0, draw_on);
        return;
    }

    if (text->size == 0)
        buffer_format(text, "\n");
    drawing->content.size = text->size;
    drawing->content.mtime_ns =
        date_text(request->fs, inode_number(request->inode), buffer_slice(text));
    snapshot_on_content(request);
}

static void draw(struct request *request)
{
    struct fs *fs = request->fs;
    struct view_context context = {.node = fs->node, .metadata = session_metadata(fs)};
    if (!tree_exists(context.metadata, request->inode)) {
        request_reply(request, -ESTALE);
        return;
    }
    context.partition = metadata_partition(context.metadata, request->inode.partition);
    if (context.partition)
        node_status(fs->node, request->inode.partition, &context.status);

    struct drawing *drawing = memory_zeroed(sizeof *drawing);
    drawing->content.free = free_drawing;
    request->content = &drawing->content;
    const struct view *view = view_of(request->inode);
    if (view->begin)
        drawing->iterator = view->begin(&drawing->text, &context);
    else
        view->draw(&drawing->text, &context);
    draw_on(request);
}

static bool needs_leader(const struct request *request, const struct view *view)
{
    struct partition_status status;
    if (view->source == VIEW_FROM_REPLICA)
        return node_status(request->fs->node, request->inode.partition, &status) == 0 &&
               !status.replica;
    return view->source == VIEW_FROM_LEADER;
}

void virtual_draw(struct request *request)
{
    struct node *node = request->fs->node;
    const struct view *view = view_of(request->inode);
    if (needs_leader(request, view))
        node_refresh_status(node, request->inode.partition, request_finally(request, draw));
    else if (view->source == VIEW_FROM_EVERY_LEADER)
        node_refresh_statuses(node, request_finally(request, draw));
    else if (view->source == VIEW_FROM_METADATA)
        request_await_names_briefly(request, draw);
    else
        draw(request);
}

/* Opening */

static void close_view(struct fs *fs, struct fs_handle *opened)
{
    struct open_view *open = CONTAINER_OF(opened, struct open_view, opened);
    if (open->snapshot)
        snapshot_close(fs, open->snapshot);
    buffer_free(&open->order);
    buffer_free(&open->answer);
    free(open);
}

static void reply_opened(struct request *request)
{
    struct open_view *open = memory_resize(NULL, sizeof *open);
    *open = (struct open_view){
        .opened = {.inode = inode_number(request->inode), .close = close_view},
        .snapshot = request->snapshot,
    };
    struct fuse_file_info info = {
        .direct_io = true,
        .noflush = true,
        .nonseekable = !open->snapshot,
    };
    session_reply_opened(request_end(request), &open->opened, &info, NULL);
}

void virtual_open(struct request *request, struct fuse_file_info *info)
{
    const struct view *view = view_of(request->inode);
    bool writing = (info->flags & O_ACCMODE) != O_RDONLY;
    uid_t caller = fuse_req_ctx(request->fuse)->uid;

    /* The kernel goes by the modes, but lets root and other holders of capabilities past them. */
    if (writing && view->access == VIEW_READ_ONLY)
        request_refuse(request, NULL, -EACCES, "this virtual file only reports",
                       "write settings to config, or move leadership with isrfs elect");
    else if (writing && caller != 0 && caller != request->fs->uid)
        request_refuse(request, NULL, -EACCES, "only root and the mounting user may administer",
                       "run the command as one of them");
    else if (!request->snapshot || snapshot_open(request))
        reply_opened(request);
}

/* Reading */

/* Returns how many bytes it has replied with. */
static size_t reply_text(struct request *request, const struct buffer *text, uint64_t position)
{
    size_t size = position < text->size ? MIN(request->size, text->size - position) : 0;
    fuse_reply_buf(request_end(request), size ? (const char *)text->data + position : NULL, size);
    return size;
}

static void reply_answer(struct request *request)
{
    struct open_view *open = open_view_of(request);
    open->answer_position += reply_text(request, &open->answer, open->answer_position);
}

static void on_answer(struct request *request)
{
    struct open_view *open = open_view_of(request);
    open->answer.size = 0;
    open->answer_position = 0;
    buffer_append(&open->answer, request->call.bytes.data, request->call.bytes.size);
    reply_answer(request);
}

/* An order runs in the read that follows it. In its write it would hold the kernel's lock on the
 * control file, and every other command on this host would queue behind it. */
static void run_order(struct request *request)
{
    struct buffer order = open_view_of(request)->order;
    open_view_of(request)->order = (struct buffer){0};
    struct attributes owner = attributes_for_new(request, inode_of(INODE_ROOT, 0), S_IFDIR);
    control_run(request->fs->node, buffer_slice(&order), owner, request_then(request, on_answer));
    buffer_free(&order);
}

void virtual_read(struct request *request)
{
    if (request->snapshot)
        reply_text(request, &drawing_of(request->snapshot->content)->text, request->position);
    else if (open_view_of(request)->order.size > 0)
        run_order(request);
    else
        reply_answer(request);
}

/* Writing */

static void reply_written(struct request *request)
{
    size_t size = request->size;
    fuse_reply_write(request_end(request), size);
}

static void write_order(struct request *request, struct slice bytes)
{
    struct buffer *order = &open_view_of(request)->order;
    if (order->size + bytes.size > CONTROL_ORDER_BYTES_MAX) {
        request_refuse(request, NULL, -EINVAL, "the order is too long",
                       "leave this file to the isrfs command");
        return;
    }
    buffer_append(order, bytes.data, bytes.size);
    reply_written(request);
}

/* Each write stands alone, newline or not, because shells cannot see an error from close(). */
static void write_settings(struct request *request, struct slice bytes)
{
    struct command command = {.type = COMMAND_CONFIGURE, .partition = request->inode.partition};
    struct problem problem;
    if (bytes.size > SETTINGS_BYTES_MAX)
        request_refuse(request, NULL, -EINVAL, "more than 64 KiB of settings in one write",
                       "write only key=value lines here");
    else if (settings_parse(bytes, &command.patch, NULL, &problem) < 0)
        request_refuse_with(request, NULL, &problem);
    else if (command.patch.given)
        node_submit(request->fs->node, &command, request_then(request, reply_written));
    else
        reply_written(request);
}

void virtual_write(struct request *request, struct slice bytes)
{
    if (view_of(request->inode)->access == VIEW_CONTROL)
        write_order(request, bytes);
    else if (view_of(request->inode)->access == VIEW_CURSORS)
        view_cursors_write(request, bytes);
    else
        write_settings(request, bytes);
}
