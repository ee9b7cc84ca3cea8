#include "fs/locks/flock.h"

#include <sys/file.h>

#include "fs/request.h"
#include "replication/client/locks/locks.h"

static void open_lock(struct open_file *open_file)
{
    open_file->lock = lock_open(open_file->fh.fs->client, open_file->chain);
    lock_set_id(open_file->lock, open_file->fh.id);
}

static void on_set(struct request *request)
{
    struct open_file *open_file = open_file_of(request->fh);
    bool held = lock_held(open_file->lock) != LOCK_NONE;
    charge_set(&open_file->lock_charge, held);
    open_file->lock_lost &= !held;
    open_file->locked |= held;
    fh_save(request->fh);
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
    request->fh = fh_of(fuse, info);
    struct open_file *open_file = open_file_of(request->fh);
    enum lock_mode mode = operation & LOCK_EX   ? LOCK_EXCLUSIVE
                          : operation & LOCK_SH ? LOCK_SHARED
                                                : LOCK_NONE;
    if (mode != LOCK_NONE && !request_admit(request))
        return;
    if (open_file->lock_charge.amount == 0)
        open_file->lock_charge = session_charge(request->fs, BUDGET_LOCKS, request->user);
    struct problem problem;
    if (mode != LOCK_NONE && charge_reserve(&open_file->lock_charge, 1, &problem) < 0) {
        request_refuse_with(request, NULL, &problem);
        return;
    }
    if (!open_file->lock)
        open_lock(open_file);

    lock_set_share_holder(open_file->lock, request_share_holder(request));
    bool block = !(operation & LOCK_NB);
    request->restartable = block && mode > lock_held(open_file->lock);
    lock_set(open_file->lock, mode, block, request_finally(request, on_set));
}

void flock_code(struct codec *codec, struct open_file *open_file)
{
    codec_u64(codec, &open_file->lock_charge.holder);
    codec_bool(codec, &open_file->locked);
    codec_bool(codec, &open_file->lock_lost);
}

void flock_restore(struct fs *fs, struct open_file *open_file)
{
    /* Damage ends all of the mount's locks, and may have left no trace of them. */
    open_file->lock_lost |= open_file->locked && ledger_damaged_bytes(fs->ledger);
    if (!lock_is_saved(fs->client, open_file->fh.id))
        return;
    open_lock(open_file);
    open_file->lock_charge = session_charge(fs, BUDGET_LOCKS, open_file->lock_charge.holder);
    charge_set(&open_file->lock_charge, lock_held(open_file->lock) != LOCK_NONE);
}

void flock_close(struct fs *fs, struct open_file *open_file)
{
    charge_set(&open_file->lock_charge, 0);
    if (fs->client && open_file->lock) /* A node that is closed frees its locks. */
        lock_close(open_file->lock);
}
