#include "fs/flock.h"

#include <sys/file.h>

#include "fs/lock_quota.h"
#include "replication/client/locks/locks.h"

static void set_counted(struct fs *fs, struct descriptor *descriptor, bool counted)
{
    lock_quota_update(fs, descriptor->lock_uid, descriptor->lock_counted, counted);
    descriptor->lock_counted = counted;
}

static void on_set(struct request *request)
{
    struct descriptor *descriptor = file_descriptor(request->opened);
    bool held = lock_held(descriptor->lock) != LOCK_NONE;
    set_counted(request->fs, descriptor, held);
    descriptor->lock_lost &= !held;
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
    request->opened = session_opened(info);
    struct descriptor *descriptor = file_descriptor(request->opened);
    enum lock_mode mode = operation & LOCK_EX   ? LOCK_EXCLUSIVE
                          : operation & LOCK_SH ? LOCK_SHARED
                                                : LOCK_NONE;
    if (mode != LOCK_NONE && !descriptor->lock_counted) {
        descriptor->lock_uid = fuse_req_ctx(fuse)->uid;
        if (!lock_quota_room(request->fs, descriptor->lock_uid)) {
            lock_quota_refuse(request, descriptor->lock_uid);
            return;
        }
        set_counted(request->fs, descriptor, true);
    }
    if (!descriptor->lock)
        descriptor->lock = lock_open(request->fs->node, descriptor->lineage);

    bool block = !(operation & LOCK_NB);
    request->restartable = block && mode > lock_held(descriptor->lock);
    lock_set(descriptor->lock, mode, block, request_finally(request, on_set));
}

void flock_close(struct fs *fs, struct descriptor *descriptor)
{
    set_counted(fs, descriptor, false);
    if (fs->node && descriptor->lock) /* A node that is closed frees its locks. */
        lock_close(descriptor->lock);
}
