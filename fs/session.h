/* The state of one mount, which every request reaches through `request->fs`. fs.c makes and frees
 * it. Modules keep their tables here, and each table is touched only by its owner. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
#include <time.h>

#include "fs/budgets.h"
#include "fs/fs.h"
#include "fs/inode.h"
#include "fs/pending.h"
#include "fs/saved.h"

enum { RECENT_LOOKUPS = 256 };

struct recent_lookup {
    uint64_t file;
    pid_t thread;
    int64_t time_ms;
};

struct fs {
    struct fs_options options;
    struct client *client; /* NULL after fs_stop(). */
    uid_t uid; /* The mounting user's. */
    gid_t gid;

    /* False once the kernel or the node has gone. Requests then take no further step, so they
     * never touch a file handle that was closed under them. */
    bool serving;

    bool flush_queues; /* On this kernel a FLUSH waits for a write to the same file to end. */

    struct fuse_session *session;
    struct event *readable;
    struct event *rest; /* Pending instead of `readable` while device.c leaves requests unread. */
    int64_t crowded_ms; /* Since when root or the mounting user has had no room to write; or 0. */
    struct event *release_timer; /* For the inbox's pages. */
    uint32_t poll_skips, poll_skips_left; /* After the latest poll of the device in vain. */
    struct pending pending;
    struct ledger *ledger; /* NULL after fs_stop(). */
    struct fh *file_handles; /* All that the kernel has open, hashed by id. */
    uint32_t last_serial; /* The latest given to an alias or a stream name. */
    struct budget budgets[BUDGET_KIND_COUNT];

    /* request.c */
    struct request *paused_requests;
    struct request *spare_requests;
    uint32_t spare_request_count;
    int64_t last_watch_ms; /* The latest turn that a watched caller has been given. */

    /* inode_alias.c */
    struct inode_alias *aliases;
    struct inode_alias *idle_aliases; /* Those with content that are not open, oldest first. */
    uint32_t idle_alias_count;
    size_t idle_alias_bytes;

    /* inode_budget.c */
    int64_t next_prune_ms;

    /* position.c */
    struct shown_sizes *shown_sizes; /* Hashed by inode number. */

    /* page_cache.c */
    struct cached_file *cached_files; /* Hashed by inode number. */
    struct recent_lookup recent_lookups[RECENT_LOOKUPS]; /* By the remainder of the file id. */
    off_t endless_stores;

    /* inotify/ */
    struct notify *notify; /* NULL without an inotify process. */

    /* locks/record_lock.c */
    struct locked_file *locked_files;
    struct lock_request *lock_waiters;

    /* streams/stream_names.c */
    struct stream_name *stream_names, *stream_names_by_key;
    struct stream_name *idle_stream_names; /* Those that the kernel has forgotten, oldest first. */
    uint32_t idle_stream_name_count;
    struct stream_name *used_stream_names; /* Those to be pruned in time, oldest first. */
    uint32_t used_stream_name_count;

    /* virtual/view_mtime.c */
    struct view_mtime *view_mtimes;
};

/* Counts for nothing yet. */
static inline struct charge session_charge(struct fs *fs, enum budget_kind kind, holder_id holder)
{
    return (struct charge){.budget = &fs->budgets[kind], .holder = holder};
}

/* On the monotonic clock. */
static inline int64_t session_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int64_t session_now_ms(void)
{
    return session_now_ns() / 1000000;
}

static inline const struct metadata *session_metadata(const struct fs *fs)
{
    return client_metadata(fs->client);
}
