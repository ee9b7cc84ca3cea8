#include "fs/fh.h"

#include <utlist.h>

void fh_reply_open(fuse_req_t fuse, struct fh *fh, struct fuse_file_info *info,
                   const struct fuse_entry_param *entry)
{
    struct fs *fs = fuse_req_userdata(fuse);
    info->fh = (uintptr_t)fh;
    fh->charge = session_charge(fs, BUDGET_DESCRIPTORS, fuse_req_ctx(fuse)->uid);
    int rc = entry ? fuse_reply_create(fuse, entry, info) : fuse_reply_open(fuse, info);
    if (rc < 0) {
        fh->close(fs, fh); /* The kernel never heard of it. */
        return;
    }
    charge_set(&fh->charge, 1);
    DL_PREPEND(fs->file_handles, fh);
}
