/* What the parts of the file system share: the session with the kernel, and what it has open. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include "fs/fs.h"
#include "fs/inode.h"

struct fs {
    struct fs_options options;
    struct node *node; /* NULL after fs_stop(). */
    uid_t uid; /* The mounting user's. */
    gid_t gid;

    /* False once the kernel or the node has gone. Requests then take no further step, so they
     * never touch a descriptor that was closed under them. */
    bool serving;

    bool flush_queues; /* On this kernel a FLUSH waits for a write to the same file to end. */

    struct fuse_session *session;
    struct event *readable;
    struct fuse_buf input; /* libfuse allocates it once; each request overwrites the last. */

    struct notify *notify; /* NULL without a toucher. */
    bool replay_looked_up; /* The kernel has asked for the name that the toucher is changing. */
    struct stream_name *stream_names, *stream_names_by_key;
    struct stream_name *idle_stream_names; /* Those that the kernel has forgotten, oldest first. */
    uint32_t idle_stream_name_count;
    struct inode_alias *aliases;
    uint32_t last_serial; /* Of those two. */
    struct view_mtime *view_mtimes; /* virtual.c's */
    off_t endless_stores; /* page_cache.c's */
    struct fh *file_handles;
    struct shown_sizes *shown_sizes; /* Hashed by inode number. */
    struct request *paused_requests;
    struct locked_file *locked_files; /* record_lock.c's, */
    struct lock_request *lock_waiters; /* and so are these. */
    struct lock_user *lock_users; /* lock_quota.c's */
    struct request *spare_requests;
    uint32_t spare_request_count;
};

static inline const struct metadata *session_metadata(const struct fs *fs)
{
    return node_metadata(fs->node);
}
