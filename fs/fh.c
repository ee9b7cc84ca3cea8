#include "fs/fh.h"

#include <utlist.h>

void fh_reply_open(fuse_req_t fuse, struct fh *fh, struct fuse_file_info *info,
                   const struct fuse_entry_param *entry)
{
    struct fs *fs = fuse_req_userdata(fuse);
    info->fh = (uintptr_t)fh;
    int rc = entry ? fuse_reply_create(fuse, entry, info) : fuse_reply_open(fuse, info);
    if (rc < 0)
        fh->close(fs, fh); /* The kernel never heard of it. */
    else
        DL_PREPEND(fs->file_handles, fh);
}
