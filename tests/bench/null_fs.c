/* null_fs MOUNTPOINT
 *
 * The least that a FUSE daemon can do for a write: it counts the bytes, and answers. Every name is
 * the same file. Like isrfs it uses direct I/O and one thread. */
#define FUSE_USE_VERSION 35

#include <err.h>
#include <fuse_lowlevel.h>
#include <stddef.h>
#include <sys/stat.h>

enum { FILE_INODE = FUSE_ROOT_ID + 1 };

static struct stat file = {.st_ino = FILE_INODE, .st_mode = S_IFREG | 0644, .st_nlink = 1};

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    (void)parent;
    (void)name;
    fuse_reply_entry(request, &(struct fuse_entry_param){.ino = FILE_INODE, .attr = file});
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)info;
    static const struct stat root = {.st_ino = FUSE_ROOT_ID, .st_mode = S_IFDIR | 0755};
    fuse_reply_attr(request, inode == FILE_INODE ? &file : &root, 0);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    info->direct_io = 1;
    fuse_reply_open(request, info);
}

static void on_write(fuse_req_t request, fuse_ino_t inode, const char *data, size_t size,
                     off_t position, struct fuse_file_info *info)
{
    (void)inode;
    (void)data;
    (void)position;
    (void)info;
    file.st_size += (off_t)size;
    fuse_reply_write(request, size);
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {
        .lookup = on_lookup,
        .getattr = on_getattr,
        .open = on_open,
        .write = on_write,
    };
    if (argc != 2)
        errx(2, "usage: null_fs MOUNTPOINT");

    struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof operations, NULL);
    if (!session || fuse_session_mount(session, argv[1]) != 0)
        errx(1, "cannot mount %s", argv[1]);
    int rc = fuse_session_loop(session);
    fuse_session_unmount(session);
    fuse_session_destroy(session);
    return rc != 0;
}
