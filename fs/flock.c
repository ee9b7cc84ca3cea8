#include "fs/flock.h"

#include <sys/file.h>

#include "fs/file.h"
#include "replication/node/claims/locks.h"

static void set_lock(struct request *request)
{
    struct descriptor *descriptor = file_descriptor(request->opened);
    enum lock_mode mode = request->flags & LOCK_EX   ? LOCK_EXCLUSIVE
                          : request->flags & LOCK_SH ? LOCK_SHARED
                                                     : LOCK_NONE;
    if (!descriptor->lock)
        descriptor->lock = lock_open(request->fs->node, descriptor->lineage);

    bool block = !(request->flags & LOCK_NB);
    request->restartable = block;
    lock_set(descriptor->lock, mode, block, request_then(request, request_succeed));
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
    request->flags = operation;

    /* Under acks=close the holder's lines may still be queued, and must land before the next
     * holder's. If they cannot, its close() says so. */
    const struct descriptor *descriptor = file_descriptor(request->opened);
    if (descriptor->lock && !descriptor->abandoned && lock_held(descriptor->lock) != LOCK_NONE)
        handle_drain(descriptor->handle, request_finally(request, set_lock));
    else
        set_lock(request);
}
