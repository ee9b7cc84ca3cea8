#include "fs/locks/flock.h"

#include <sys/file.h>

#include "fs/locks/lock_quota.h"
#include "replication/client/locks/locks.h"

static void set_counted(struct fs *fs, struct open_file *open_file, bool counted)
{
    lock_quota_update(fs, open_file->lock_uid, open_file->lock_counted, counted);
    open_file->lock_counted = counted;
}

static void on_set(struct request *request)
{
    struct open_file *open_file = open_file_of(request->fh);
    bool held = lock_held(open_file->lock) != LOCK_NONE;
    set_counted(request->fs, open_file, held);
    open_file->lock_lost &= !held;
    request_reply(request, request->rc);
}

void flock_set(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info, int operation)
{
    struct request *request = request_begin(fuse, number);
    if (request->inode.kind != INODE_FILE) {
        request_refuse(request, NULL, -ENOLCK, "a virtual file cannot be locked",
                       "lock an ordinary file");
        return;
    }
    request->fh = fh_of(info);
    struct open_file *open_file = open_file_of(request->fh);
    enum lock_mode mode = operation & LOCK_EX   ? LOCK_EXCLUSIVE
                          : operation & LOCK_SH ? LOCK_SHARED
                                                : LOCK_NONE;
    if (mode != LOCK_NONE && !open_file->lock_counted) {
        open_file->lock_uid = fuse_req_ctx(fuse)->uid;
        if (!lock_quota_room(request->fs, open_file->lock_uid)) {
            lock_quota_refuse(request, open_file->lock_uid);
            return;
        }
        set_counted(request->fs, open_file, true);
    }
    if (!open_file->lock)
        open_file->lock = lock_open(request->fs->client, open_file->chain);

    bool block = !(operation & LOCK_NB);
    request->restartable = block && mode > lock_held(open_file->lock);
    lock_set(open_file->lock, mode, block, request_finally(request, on_set));
}

void flock_close(struct fs *fs, struct open_file *open_file)
{
    set_counted(fs, open_file, false);
    if (fs->client && open_file->lock) /* A node that is closed frees its locks. */
        lock_close(open_file->lock);
}
