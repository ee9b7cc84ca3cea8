#include "fs/fh.h"

#include "fs/request.h"

struct fh *fh_find(const struct fs *fs, uint64_t id)
{
    struct fh *fh;
    HASH_FIND(hh, fs->file_handles, &id, sizeof id, fh);
    return fh;
}

struct fh *fh_of(fuse_req_t fuse, const struct fuse_file_info *info)
{
    struct fh *fh = fh_find(fuse_req_userdata(fuse), info->fh);
    assert(fh);
    return fh;
}

static void code(struct codec *codec, void *object)
{
    struct fh *fh = object;
    codec_u64(codec, &fh->inode);
    codec_u64(codec, &fh->charge.holder);
    fh->type->code(codec, fh);
}

static void save(struct ledger_change *change)
{
    struct fh *fh = CONTAINER_OF(change, struct fh, change);
    ledger_encode(fh->fs->ledger, fh->type->saved, fh->id, code, fh);
}

void fh_save(struct fh *fh)
{
    ledger_defer(fh->fs->ledger, &fh->change);
}

static void begin(struct fs *fs, struct fh *fh, uint64_t id, uid_t user)
{
    fh->fs = fs;
    fh->id = id;
    fh->charge = session_charge(fs, BUDGET_DESCRIPTORS, user);
    fh->change.save = save;
}

bool fh_decode(struct fs *fs, struct fh *fh, const struct fh_type *type, uint64_t id,
               struct codec *codec)
{
    fh->type = type;
    begin(fs, fh, id, 0);
    code(codec, fh);
    return codec_complete(codec);
}

void fh_add(struct fh *fh)
{
    charge_set(&fh->charge, 1);
    HASH_ADD(hh, fh->fs->file_handles, id, sizeof fh->id, fh);
}

void fh_close(struct fh *fh)
{
    struct fs *fs = fh->fs;
    HASH_DELETE(hh, fs->file_handles, fh);
    charge_set(&fh->charge, 0);
    ledger_cancel(fs->ledger, &fh->change);
    ledger_remove(fs->ledger, fh->type->saved, fh->id);
    if (fh->polled)
        ledger_remove(fs->ledger, SAVED_POLLER, fh->id);
    fh->type->close(fs, fh);
}

void fh_reply_open(struct request *request, struct fh *fh, struct fuse_file_info *info,
                   const struct fuse_entry_param *entry)
{
    begin(request->fs, fh, request->unique, request->user);
    fh_add(fh);
    fh_save(fh);
    info->fh = fh->id;
    fuse_req_t fuse = request_end(request);
    if ((entry ? fuse_reply_create(fuse, entry, info) : fuse_reply_open(fuse, info)) < 0)
        fh_close(fh); /* The kernel never heard of it. */
}
