#include "fs/caller_credentials.h"

struct credentials caller_credentials(fuse_req_t fuse, gid_t groups[static GROUPS_MAX])
{
    const struct fuse_ctx *caller = fuse_req_ctx(fuse);
    int others = caller->uid == 0 ? 0 : fuse_req_getgroups(fuse, GROUPS_MAX - 1, groups + 1);
    groups[0] = caller->gid;
    return (struct credentials){caller->uid, groups, (size_t)MIN(MAX(others, 0) + 1, GROUPS_MAX)};
}
