/* Mounting, unmounting and reading the mount table, for the isrfs command. An isrfs mount has the
 * type fuse.isrfs, and its node directory as its source. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "replication/base/memory.h"
#include "replication/base/problem.h"

#define MOUNT_TYPE "fuse.isrfs"

/* A path without symbolic links, as the mount table has it. It asks nothing of a file system that
 * is mounted on `path`, so that may be dead or frozen. Returns 0 or a negative errno. */
int mount_point_resolve(const char *path, char resolved[PATH_MAX]);

/* Whether a resolved path is `point`, or lies below it. */
bool mount_point_covers(const char *point, const char *path);

struct mounted {
    char type[64];
    char source[PATH_MAX];
};

/* Finds the topmost mount on a resolved path. */
bool mount_point_find(const char *path, struct mounted *mounted);

/* The st_dev of what is on a path, or 0. It asks nothing of that file system either. */
dev_t mount_point_device(const char *path);

/* Mounts on a resolved path, and returns the FUSE device or a negative errno. The caller holds the
 * node directory's lock and has no keeper, so any mount of that directory is dead, and is cleared.
 * `options` are libfuse's, with a comma before each. On success `*covered` is the caller's to
 * close: the directory under the mount, or -1. */
int mount_point_attach(const char *path, const char *node_directory, const char *options,
                       int *covered, struct problem *problem);

/* Detaches this node's mount even if it is busy, and leaves any other alone. */
int mount_point_detach(const char *path, const char *node_directory, struct problem *problem);
