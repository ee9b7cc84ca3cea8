#include "fs/virtual.h"

#include <fcntl.h>

#include "fs/attributes.h"
#include "fs/control.h"
#include "fs/tree.h"
#include "fs/view.h"
#include "fs/view_cursors.h"

enum { SETTINGS_BYTES_MAX = 64 * KIB };

struct snapshot {
    struct opened opened;
    struct buffer text;
    struct sequel *sequel; /* NULL once the text is whole. */

    /* The control file is a stream: an order goes in, and its answer becomes the text. */
    struct buffer order;
    size_t answer_position;
};

static struct snapshot *snapshot_of(const struct request *request)
{
    return CONTAINER_OF(request->opened, struct snapshot, opened);
}

static void drop_sequel(struct snapshot *snapshot)
{
    if (snapshot->sequel)
        snapshot->sequel->free(snapshot->sequel);
    snapshot->sequel = NULL;
}

static void close_snapshot(struct fs *fs, struct opened *opened)
{
    (void)fs;
    struct snapshot *snapshot = CONTAINER_OF(opened, struct snapshot, opened);
    drop_sequel(snapshot);
    buffer_free(&snapshot->text);
    buffer_free(&snapshot->order);
    free(snapshot);
}

/* Opening */

static void draw(struct fs *fs, struct inode inode, struct snapshot *snapshot)
{
    struct scene scene = {.node = fs->node, .metadata = session_metadata(fs)};
    scene.partition = metadata_partition(scene.metadata, inode.partition);
    if (scene.partition)
        node_status(fs->node, inode.partition, &scene.status);

    const struct view *view = view_of(inode);
    if (view->begin)
        snapshot->sequel = view->begin(&snapshot->text, &scene);
    else
        view->draw(&snapshot->text, &scene);
    if (snapshot->text.size == 0)
        buffer_format(&snapshot->text, "\n");
}

static void reply_opened(struct request *request)
{
    if (!tree_exists(session_metadata(request->fs), request->inode)) {
        request_reply(request, -ESTALE);
        return;
    }
    const struct view *view = view_of(request->inode);
    struct snapshot *snapshot = memory_zeroed(sizeof *snapshot);
    snapshot->opened.inode = inode_number(request->inode);
    snapshot->opened.close = close_snapshot;
    if (view->access != VIEW_CONTROL)
        draw(request->fs, request->inode, snapshot);

    struct fuse_file_info info = {
        .direct_io = true,
        .noflush = true,
        .nonseekable = view->access == VIEW_CONTROL,
    };
    session_reply_opened(request_end(request), &snapshot->opened, &info, NULL);
}

static bool needs_leader(const struct request *request, const struct view *view)
{
    struct partition_status status;
    if (view->source == VIEW_FROM_REPLICA)
        return node_status(request->fs->node, request->inode.partition, &status) == 0 &&
               !status.replica;
    return view->source == VIEW_FROM_LEADER;
}

void virtual_open(struct request *request, struct fuse_file_info *info)
{
    struct fs *fs = request->fs;
    const struct view *view = view_of(request->inode);
    bool writing = (info->flags & O_ACCMODE) != O_RDONLY;
    uid_t caller = fuse_req_ctx(request->fuse)->uid;

    /* The kernel goes by the modes, but lets root and other holders of capabilities past them. */
    if (writing && view->access == VIEW_READ_ONLY)
        request_refuse(request, NULL, -EACCES, "this virtual file only reports",
                       "write settings to config, or move leadership with isrfs elect");
    else if (writing && caller != 0 && caller != fs->uid)
        request_refuse(request, NULL, -EACCES, "only root and the mounting user may administer",
                       "run the command as one of them");
    else if (needs_leader(request, view))
        node_refresh_status(fs->node, request->inode.partition,
                            request_finally(request, reply_opened));
    else if (view->source == VIEW_FROM_EVERY_LEADER)
        node_refresh_statuses(fs->node, request_finally(request, reply_opened));
    else if (view->source == VIEW_FROM_METADATA)
        request_await_names_briefly(request, reply_opened);
    else
        reply_opened(request);
}

/* Reading */

/* Returns how many bytes it has replied with. */
static size_t reply_text(struct request *request, uint64_t position)
{
    struct snapshot *snapshot = snapshot_of(request);
    struct buffer *text = &snapshot->text;
    while (snapshot->sequel && text->size < position + request->size) {
        if (!snapshot->sequel->draw(snapshot->sequel, text, request->fs->node))
            drop_sequel(snapshot);
    }
    size_t size = position < text->size ? MIN(request->size, text->size - position) : 0;
    fuse_reply_buf(request_end(request), size ? (const char *)text->data + position : NULL, size);
    return size;
}

static void reply_answer(struct request *request)
{
    struct snapshot *snapshot = snapshot_of(request);
    snapshot->answer_position += reply_text(request, snapshot->answer_position);
}

static void on_answer(struct request *request)
{
    struct snapshot *snapshot = snapshot_of(request);
    snapshot->text.size = 0;
    snapshot->answer_position = 0;
    buffer_append(&snapshot->text, request->call.bytes.data, request->call.bytes.size);
    reply_answer(request);
}

/* An order runs in the read that follows it. In its write it would hold the kernel's lock on the
 * control file, and every other command on this host would queue behind it. */
static void run_order(struct request *request)
{
    struct buffer order = snapshot_of(request)->order;
    snapshot_of(request)->order = (struct buffer){0};
    struct attributes owner = attributes_for_new(request, inode_of(INODE_ROOT, 0), S_IFDIR);
    control_run(request->fs->node, buffer_slice(&order), owner, request_then(request, on_answer));
    buffer_free(&order);
}

void virtual_read(struct request *request)
{
    if (view_of(request->inode)->access != VIEW_CONTROL)
        reply_text(request, request->position);
    else if (snapshot_of(request)->order.size > 0)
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
    struct buffer *order = &snapshot_of(request)->order;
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
