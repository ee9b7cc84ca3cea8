#include "fs/names.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "fs/attributes.h"
#include "fs/file.h"
#include "fs/inode_budget.h"
#include "fs/inotify/notify.h"
#include "fs/open_file.h"
#include "fs/streams/stream_lookup.h"
#include "fs/tree.h"
#include "fs/virtual/view.h"
#include "replication/client/requests.h"

/* FUSE lets longer names through than Linux's own file systems do. On false, this has replied. */
static bool copy_name(struct request *request, char *to, const char *name)
{
    size_t size = strlen(name);
    if (size > FILE_NAME_BYTES_MAX) {
        request_reply(request, -ENAMETOOLONG);
        return false;
    }
    memcpy(to, name, size + 1);
    return true;
}

static void reply_entry(struct request *request, struct inode inode)
{
    if (!tree_exists(session_metadata(request->fs), inode)) {
        request_reply(request, -ESTALE);
        return;
    }
    notify_on_entry(request->fs, inode);
    struct fuse_entry_param entry = attributes_entry(request->fs, inode);
    fuse_reply_entry(request_end(request), &entry);
}

static void reply_found(struct request *request)
{
    struct inode found;
    int rc = tree_find(session_metadata(request->fs), request->inode, request->name, &found);
    if (rc < 0)
        request_reply(request, rc);
    else if (found.kind != INODE_FILE || !page_cache_delay_lookup(request, found.file, reply_found))
        reply_entry(request, found);
}

static void reply_view(struct request *request)
{
    struct inode found;
    int rc = tree_find(session_metadata(request->fs), request->inode, request->name, &found);
    if (rc < 0)
        request_reply(request, rc);
    else
        attributes_reply_alias_entry(request, found);
}

void names_lookup(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    struct request *request = request_begin(fuse, directory);
    if (!request_admit(request) || !copy_name(request, request->name, name))
        return;

    if (request->inode.kind == INODE_STREAMS || request->inode.kind == INODE_START) {
        stream_lookup(request);
        return;
    }

    /* A file's name, or a missing name, waits for fresh metadata, since nothing later would correct
     * a stale answer. A removed partition is caught by the GETATTR before its next use, and virtual
     * files must be readable in an outage. */
    struct inode found;
    int rc = tree_find(session_metadata(request->fs), request->inode, name, &found);
    if (rc < 0 || found.kind == INODE_FILE)
        client_await_names(request->fs->client, request_then(request, reply_found));
    else if (view_of(found) && view_has_text(view_of(found)))
        inode_budget_await(request, reply_view);
    else
        request_await_names_briefly(request, reply_found);
}

static void submit(struct request *request, struct command *command, struct call *call)
{
    command->kernel_notifies = true;
    command->uid = request->user;
    command->share_holder = request_share_holder(request);
    client_submit(request->fs->client, command, call);
}

static void refuse_virtual(struct request *request, const char *name)
{
    request_refuse(request, name, -EPERM, "virtual files cannot be made, renamed or removed",
                   "keep files in a partition's own directory");
}

/* Fills in a command on a file's name in the request's directory. On false, this has replied. */
static bool prepare_file_command(struct request *request, const char *name, struct command *command)
{
    struct inode directory = request->inode;
    if (directory.kind == INODE_ROOT) {
        request_refuse(request, name, -EPERM, "the top level holds only partitions",
                       "make a partition with mkdir, and put the file in it");
        return false;
    }
    if (directory.kind != INODE_PARTITION) {
        refuse_virtual(request, name);
        return false;
    }
    if (!tree_exists(session_metadata(request->fs), directory)) {
        request_reply(request, -ESTALE);
        return false;
    }
    command->partition = directory.partition;
    return copy_name(request, command->name, name);
}

/* Partitions */

static void reply_new_partition(struct request *request)
{
    reply_entry(request, inode_of(INODE_PARTITION, (uint32_t)request->call.id));
}

void names_mkdir(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode)
{
    struct request *request = request_begin(fuse, directory);
    struct command command = {.type = COMMAND_CREATE_PARTITION};
    if (request->inode.kind == INODE_PARTITION) {
        request_refuse(request, name, -EPERM, "a partition has no subdirectories",
                       "make another partition at the top level");
    } else if (request->inode.kind != INODE_ROOT) {
        refuse_virtual(request, name);
    } else if (copy_name(request, command.name, name)) {
        command.attributes = attributes_for_new(request, request->inode, S_IFDIR | mode);
        submit(request, &command, request_then(request, reply_new_partition));
    }
}

void names_rmdir(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    struct request *request = request_begin(fuse, directory);
    struct command command = {.type = COMMAND_REMOVE_PARTITION};
    if (request->inode.kind != INODE_ROOT || name[0] == '.')
        refuse_virtual(request, name);
    else if (copy_name(request, command.name, name))
        submit(request, &command, request_then(request, request_succeed));
}

/* Files */

static void create_file(struct request *request, const char *name, mode_t mode, request_step *step)
{
    struct command command = {.type = COMMAND_CREATE_FILE};
    if (!prepare_file_command(request, name, &command))
        return;
    command.attributes = attributes_for_new(request, request->inode, mode);
    submit(request, &command, request_finally(request, step));
}

static bool owner_may_open(const struct request *request, const struct meta_file *file)
{
    int access = request->flags & O_ACCMODE;
    uint32_t needed = (access != O_WRONLY ? S_IRUSR : 0U) |
                      (access != O_RDONLY || request->flags & O_TRUNC ? S_IWUSR : 0U);
    return file->attributes.uid == fuse_req_ctx(request->fuse)->uid &&
           (file->attributes.mode & needed) == needed;
}

/* Another host made the file after the kernel found its name free. The kernel checks no permission
 * on what CREATE returns, and we do not know the caller's groups and capabilities. So all but the
 * plainest case get ESTALE, on which the kernel starts the open() again and finds the file. */
static void open_existing_file(struct request *request)
{
    const struct meta_file *file = metadata_file(session_metadata(request->fs), request->call.id);
    if (file && owner_may_open(request, file))
        file_open_for_create(request, file->id);
    else
        request_reply(request, -ESTALE);
}

static void on_created(struct request *request)
{
    request->created = request->rc == 0;
    if (request->created)
        file_open_for_create(request, request->call.id);
    else if (request->rc == -EEXIST && !(request->flags & O_EXCL))
        open_existing_file(request);
    else
        request_reply(request, request->rc);
}

void names_create(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode,
                  struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, directory);
    request->flags = info->flags;
    if (file_check_rights(request, request->inode.partition) &&
        request_reserve(request, BUDGET_DESCRIPTORS, 1))
        create_file(request, name, mode, on_created);
}

static void reply_new_file(struct request *request)
{
    if (request->rc < 0)
        request_reply(request, request->rc);
    else
        reply_entry(request, inode_of_file(request->call.id));
}

void names_mknod(fuse_req_t fuse, fuse_ino_t directory, const char *name, mode_t mode, dev_t device)
{
    (void)device;
    struct request *request = request_begin(fuse, directory);
    if (S_ISREG(mode))
        create_file(request, name, mode, reply_new_file);
    else
        request_refuse(request, name, -EPERM, "there are no pipes, sockets or devices here",
                       "make it on another file system");
}

/* The file with this name is about to be removed, but fstat() must still work where it is open. */
static void save_attributes(const struct request *request, const char *name)
{
    const struct meta_file *file = metadata_file_named(
        metadata_partition(session_metadata(request->fs), request->inode.partition), name);
    if (file)
        open_file_save_attributes(request->fs, file);
}

void names_unlink(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    struct request *request = request_begin(fuse, directory);
    struct command command = {.type = COMMAND_REMOVE_FILE};
    if (!prepare_file_command(request, name, &command))
        return;
    save_attributes(request, name);
    submit(request, &command, request_then(request, request_succeed));
}

/* The kernel enforces RENAME_NOREPLACE, but another host may have taken the name since. */
static void rename_file(struct request *request, const char *name, const char *new_name,
                        unsigned flags)
{
    struct command command = {.type = COMMAND_RENAME_FILE, .replace = !(flags & RENAME_NOREPLACE)};
    if (!prepare_file_command(request, name, &command) ||
        !copy_name(request, command.new_name, new_name))
        return;
    save_attributes(request, new_name);
    submit(request, &command, request_then(request, request_succeed));
}

void names_rename(fuse_req_t fuse, fuse_ino_t directory, const char *name, fuse_ino_t new_directory,
                  const char *new_name, unsigned flags)
{
    struct request *request = request_begin(fuse, directory);
    if (client_request_begun(request->fs->client, request->unique)) {
        rename_file(request, name, new_name, flags);
        return;
    }

    struct inode source;
    int rc = tree_find(session_metadata(request->fs), request->inode, name, &source);
    if (rc < 0)
        request_reply(request, rc);
    else if (source.kind == INODE_PARTITION)
        request_refuse(request, name, -EPERM, "a partition cannot be renamed or moved",
                       "make a new partition, and copy the files to it");
    else if (source.kind != INODE_FILE)
        refuse_virtual(request, name);
    else if (inode_from_number(new_directory).kind != INODE_PARTITION)
        request_refuse(request, name, -EPERM, "files live only in partitions",
                       "move it to a partition's directory");
    else if (flags & ~(unsigned)RENAME_NOREPLACE)
        request_refuse(request, name, -EPERM, "a rename cannot exchange files or leave a whiteout",
                       "rename one file at a time");
    else if (new_directory != directory)
        request_refuse(request, name, -EXDEV, "a file cannot be renamed into another partition",
                       "copy it and remove the original, as mv does");
    else
        rename_file(request, name, new_name, flags);
}

static void refuse_link(fuse_req_t fuse, fuse_ino_t directory, const char *name)
{
    request_refuse(request_begin(fuse, directory), name, -EPERM, "there are no links here",
                   "make a symbolic link on another file system");
}

void names_link(fuse_req_t fuse, fuse_ino_t file, fuse_ino_t directory, const char *name)
{
    (void)file;
    refuse_link(fuse, directory, name);
}

void names_symlink(fuse_req_t fuse, const char *target, fuse_ino_t directory, const char *name)
{
    (void)target;
    refuse_link(fuse, directory, name);
}
