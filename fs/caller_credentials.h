/* Who makes a request, for the streams and virtual files that check permissions themselves. */
#pragma once

#include "fs/session.h"
#include "replication/client/streams/credentials.h"

enum { GROUPS_MAX = 1024 };

/* The result points into `groups`. If /proc hides the caller, only the primary group is known. */
struct credentials caller_credentials(fuse_req_t fuse, gid_t groups[static GROUPS_MAX]);
