#include "fs/virtual/virtual.h"

#include <fcntl.h>

#include "fs/attributes.h"
#include "fs/caller_credentials.h"
#include "fs/inode_alias.h"
#include "fs/tree.h"
#include "fs/virtual/control_file.h"
#include "fs/virtual/cursor_commands.h"
#include "fs/virtual/transfer_file.h"
#include "fs/virtual/view.h"
#include "fs/virtual/view_mtime.h"

enum {
    SETTINGS_BYTES_MAX = 64 * KIB,
    TURN_BYTES = 64 * KIB, /* About this much of a long text is rendered in one turn of the loop. */
};

struct rendered_view {
    struct alias_content content;
    struct buffer text;
    struct view_iterator *iterator; /* NULL once the text is whole. */
};

struct open_view {
    struct fh fh;
    struct inode_alias *alias;
};

static struct rendered_view *rendered_of(struct alias_content *content)
{
    return CONTAINER_OF(content, struct rendered_view, content);
}

/* Rendering */

static void drop_iterator(struct rendered_view *rendered)
{
    if (rendered->iterator)
        rendered->iterator->free(rendered->iterator);
    rendered->iterator = NULL;
}

static void free_rendered(struct alias_content *content)
{
    struct rendered_view *rendered = rendered_of(content);
    drop_iterator(rendered);
    buffer_free(&rendered->text);
    free(rendered);
}

static void render_more(struct request *request)
{
    struct rendered_view *rendered = rendered_of(request->content);
    struct buffer *text = &rendered->text;
    for (size_t enough = text->size + TURN_BYTES; rendered->iterator && text->size < enough;) {
        if (!rendered->iterator->render(rendered->iterator, text, request->fs->client))
            drop_iterator(rendered);
    }
    size_t bytes = sizeof *rendered + text->capacity +
                   (rendered->iterator ? rendered->iterator->memory_bytes : 0);
    struct problem problem;
    if (alias_content_reserve(request->fs, request->content, request->user, bytes, &problem) < 0) {
        request_refuse_with(request, NULL, &problem);
        return;
    }
    if (rendered->iterator) {
        request_pause(request, 0, render_more);
        return;
    }

    if (text->size == 0)
        buffer_format(text, "\n");
    rendered->content.size = text->size;
    rendered->content.mtime_ns =
        view_mtime_update(request->fs, inode_number(request->inode), buffer_slice(text));
    attributes_reply_alias(request);
}

static void render(struct request *request)
{
    struct fs *fs = request->fs;
    struct view_context context = {.client = fs->client, .metadata = session_metadata(fs)};
    if (!tree_exists(context.metadata, request->inode)) {
        request_reply(request, -ESTALE);
        return;
    }
    context.partition = metadata_partition(context.metadata, request->inode.partition);
    if (context.partition)
        client_status(fs->client, request->inode.partition, &context.status);

    const struct view *view = view_of(request->inode);
    gid_t groups[GROUPS_MAX];
    struct viewer viewer = {.administrator = request->user == 0 || request->user == fs->uid};
    if (view->per_user) {
        viewer.credentials = caller_credentials(request->fuse, groups);
        context.viewer = &viewer;
    }

    struct rendered_view *rendered = memory_zeroed(sizeof *rendered);
    rendered->content.free = free_rendered;
    request->content = &rendered->content;
    if (view->begin)
        rendered->iterator = view->begin(&rendered->text, &context);
    else
        view->render(&rendered->text, &context);
    render_more(request);
}

static bool needs_leader(const struct request *request, const struct view *view)
{
    struct partition_status status;
    if (view->source == VIEW_FROM_REPLICA)
        return client_status(request->fs->client, request->inode.partition, &status) == 0 &&
               !status.replica;
    return view->source == VIEW_FROM_LEADER;
}

void virtual_render(struct request *request)
{
    struct client *client = request->fs->client;
    const struct view *view = view_of(request->inode);
    if (needs_leader(request, view))
        client_refresh_status(client, request->inode.partition, request_finally(request, render));
    else if (view->source == VIEW_FROM_EVERY_LEADER)
        client_refresh_statuses(client, request_finally(request, render));
    else if (view->source == VIEW_FROM_METADATA)
        request_await_names_briefly(request, render);
    else
        render(request);
}

/* Opening */

static void close_view(struct fs *fs, struct fh *fh)
{
    struct open_view *open = CONTAINER_OF(fh, struct open_view, fh);
    inode_alias_close(fs, open->alias);
    free(open);
}

static void code_text(struct codec *codec, struct rendered_view *rendered)
{
    alias_content_code(codec, &rendered->content);
    codec_buffer(codec, &rendered->text);
}

static void code_view(struct codec *codec, struct fh *fh)
{
    struct open_view *open = CONTAINER_OF(fh, struct open_view, fh);
    uint64_t number = open->alias ? open->alias->number : 0;
    codec_u64(codec, &number);
    if (open->alias) {
        code_text(codec, rendered_of(open->alias->content));
        return;
    }
    struct rendered_view *rendered = memory_zeroed(sizeof *rendered);
    rendered->content.free = free_rendered;
    code_text(codec, rendered);
    open->alias =
        inode_alias_reopen(fh->fs, codec_complete(codec) ? number : 0, &rendered->content);
}

static const struct fh_type view_type = {close_view, SAVED_VIEW, code_view};

bool virtual_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct open_view *open = memory_zeroed(sizeof *open);
    if (!fh_decode(fs, &open->fh, &view_type, id, codec) || !open->alias) {
        free(open);
        return false;
    }
    fh_add(&open->fh);
    return true;
}

/* Users can share an alias, as through a bind mount. ESTALE has the kernel look up another. */
static bool is_for_another_user(const struct request *request)
{
    const struct alias_content *content = request->alias->content;
    return view_of(request->inode)->per_user && content && content->memory.holder != request->user;
}

static void reply_opened(struct request *request)
{
    int rc = is_for_another_user(request) ? -ESTALE : inode_alias_open(request->fs, request->alias);
    if (rc < 0) {
        request_reply(request, rc);
        return;
    }
    struct open_view *open = memory_resize(NULL, sizeof *open);
    *open = (struct open_view){
        .fh = {.inode = inode_number(request->inode), .type = &view_type},
        .alias = request->alias,
    };
    struct fuse_file_info info = {.direct_io = true, .noflush = true};
    fh_reply_open(request, &open->fh, &info, NULL);
}

void virtual_open(struct request *request, struct fuse_file_info *info)
{
    const struct view *view = view_of(request->inode);
    bool writing = (info->flags & O_ACCMODE) != O_RDONLY;
    uid_t caller = fuse_req_ctx(request->fuse)->uid;

    /* The kernel goes by the modes, but lets root and other holders of capabilities past them. */
    if (writing && !(view_mode(view) & S_IWUSR))
        request_refuse(request, NULL, -EACCES, "this virtual file only reports",
                       "write settings to config, or move leadership with isrfs elect");
    else if ((writing || view->access == VIEW_PRIVATE) && caller != 0 && caller != request->fs->uid)
        request_refuse(request, NULL, -EACCES, "only root and the mounting user may administer",
                       "run the command as one of them");
    else if (view->access == VIEW_PRIVATE && client_own_id(request->fs->client))
        request_refuse(request, NULL, -EACCES, "only the nodes have this file",
                       "read it on one of them");
    else if (view->access == VIEW_CONTROL)
        control_file_open(request);
    else if (view->access == VIEW_TRANSFER)
        transfer_file_open(request, writing);
    else
        reply_opened(request);
}

/* Reading */

void virtual_read(struct request *request)
{
    if (view_of(request->inode)->access == VIEW_CONTROL)
        control_file_read(request);
    else if (view_of(request->inode)->access == VIEW_TRANSFER)
        transfer_file_read(request);
    else
        request_reply_from(request, &rendered_of(request->alias->content)->text, request->position);
}

/* Writing */

static void reply_written(struct request *request)
{
    size_t size = request->size;
    fuse_reply_write(request_end(request), size);
}

/* An editor writes back every line that it has read. The numbers of replicas among them are
 * nobody's choice unless they differ, and to take them for one would keep the replicas from
 * growing. */
static void drop_unedited(const struct metadata *metadata, struct command *command)
{
    struct settings_patch *patch = &command->patch;
    const struct meta_partition *partition = metadata_partition(metadata, command->partition);
    if (patch->given != (1U << SETTING_COUNT) - 1)
        return;
    struct partition_settings shown =
        partition ? partition->settings : metadata_defaults(metadata, 0);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (patch->value[setting] == shown.value[setting])
            patch->given &= ~(SETTINGS_OF_REPLICAS & 1U << setting);
    }
}

static void submit_settings(struct request *request, struct command *command)
{
    drop_unedited(session_metadata(request->fs), command);
    client_submit(request->fs->client, command, request_then(request, reply_written));
}

/* Each write stands alone, newline or not, because shells cannot see an error from close(). */
static void write_settings(struct request *request, struct slice bytes)
{
    struct command command = {
        .type = COMMAND_CONFIGURE, .partition = request->inode.partition, .uid = request->user};
    struct problem problem;
    if (bytes.size > SETTINGS_BYTES_MAX)
        request_refuse(request, NULL, -EINVAL, "more than 64 KiB of settings in one write",
                       "write only key=value lines here");
    else if (settings_parse(bytes, &command.patch, NULL, &problem) < 0)
        request_refuse_with(request, NULL, &problem);
    else if (command.patch.given)
        submit_settings(request, &command);
    else
        reply_written(request);
}

void virtual_write(struct request *request, struct slice bytes)
{
    if (!request_admit(request) || !request_reserve(request, BUDGET_WRITES, (uint32_t)bytes.size))
        return;
    if (view_of(request->inode)->access == VIEW_CONTROL)
        control_file_write(request, bytes);
    else if (view_of(request->inode)->access == VIEW_TRANSFER)
        transfer_file_write(request, bytes);
    else if (view_of(request->inode)->access == VIEW_CURSORS)
        cursor_commands_write(request, bytes);
    else
        write_settings(request, bytes);
}
