/* A request from the kernel, from its arrival to its one reply. A handler saves the arguments that
 * it will need, then goes in steps: each starts a call on the node and names the next.
 *
 *     node_stat(node, file, request_then(request, reply_with_size));
 *
 * A call may end before it returns, and the reply frees the request. So starting a call, like
 * replying, is the last thing that a step does. */
#pragma once

#include <event2/event_struct.h>

#include "fs/fh.h"

struct request;
typedef void request_step(struct request *request);

struct request {
    struct fs *fs;
    fuse_req_t fuse; /* NULL once answered. */
    uint64_t unique; /* The kernel's number for it; 0 if it was begun anew in a later step. */
    uid_t user; /* The caller, whose budgets it counts in. */
    struct inode inode; /* What it is about; for an operation on a name, the directory. */
    struct inode_alias *alias; /* Or NULL. `inode` is its target. */

    struct call call;
    request_step *step;
    bool step_takes_failure;
    bool restartable; /* Any signal interrupts the call, since repeating it is harmless. */
    bool interruptible; /* A handled signal interrupts it, as it would a read of a pipe. */
    int rc; /* How the last call ended. */

    /* Arguments. Each operation uses a few. */
    struct fh *fh;
    uint64_t fh_id; /* For a request that may outlast its file handle. */
    struct reader *reader;
    uint64_t position;
    uint64_t size;
    uint64_t lock_owner;
    int flags;
    struct attributes attributes;
    uint32_t changed; /* enum attribute bits */
    bool created;
    bool with_entry; /* It is a CREATE, and not an OPEN. */
    uint64_t file_size;
    request_step *resume; /* What follows position_check() or inode_budget_await(). */
    uint32_t attempts;
    uint32_t waited_ms; /* For room to write. */
    bool delayed; /* By page_cache.c. */
    size_t filled;
    uint8_t *copy; /* Freed with the request. */
    struct alias_content *content; /* Freed with the request too, unless an alias takes it. */

    /* request.c's own. */
    struct event timer;
    uint32_t reserved[BUDGET_KIND_COUNT];
    bool brief; /* The call is from request_briefly(), and still waits. */
    bool given_up; /* That wait has timed out, and the call has still not ended. */
    uint32_t interrupted_ms; /* For how long the caller has been watched after an INTERRUPT. */
    struct request *paused_prev, *paused_next; /* paused_prev is NULL unless it is paused. */
    struct request *next_spare;

    char name[FILE_NAME_BYTES_MAX + 1]; /* Last, because it alone is not zeroed. */
};

struct request *request_begin(fuse_req_t fuse, fuse_ino_t number);

/* Reserves room in a budget until the request ends. Returns 0 or the budget's errno. */
int request_try_reserve(struct request *request, enum budget_kind kind, uint32_t amount,
                        struct problem *problem);

/* The same, but on false this has replied. */
bool request_reserve(struct request *request, enum budget_kind kind, uint32_t amount);

/* Comes first in a handler whose requests can pile up. On false, this has replied. Those that give
 * something back are never refused, and the kernel sends one change of names for a directory at a
 * time. */
static inline bool request_admit(struct request *request)
{
    return request_reserve(request, BUDGET_REQUESTS, 1);
}

/* Whose share of the metadata the caller uses. The mounting user may fill it, as root may. */
static inline holder_id request_share_holder(const struct request *request)
{
    return request->user == request->fs->uid ? HOLDER_ROOT : request->user;
}

/* Returns the call to start. If it succeeds `step` runs; if not, its error is the reply. */
struct call *request_then(struct request *request, request_step *step);

/* The same, but `step` runs in either case and looks at `request->rc`. */
struct call *request_finally(struct request *request, request_step *step);

/* The same, but `step` runs after 200 ms at the latest. It must reply or pause, since the call may
 * still be in use. */
struct call *request_briefly(struct request *request, request_step *step);

/* Runs `step` once the metadata is fresh, or after 200 ms. The step must reply or pause, since the
 * call may still be in use. This is for the path to a virtual file, which must be quick to read in
 * an outage too. */
void request_await_names_briefly(struct request *request, request_step *step);

/* Runs `step` after `ms`, or for 0 in the next turn of the loop. A signal may cut it short. */
void request_pause(struct request *request, int ms, request_step *step);

/* Answers the paused requests, once the file system has stopped serving. */
void request_end_pauses(struct fs *fs);

/* Looks once whether the caller is dying, should the request take long. A process that a signal
 * has killed waits for the FLUSH of its descriptors, and the kernel sends no INTERRUPT for that. */
void request_watch_for_exit(struct request *request);

/* Ends a request and returns what to reply to: fuse_reply_write(request_end(request), size). */
fuse_req_t request_end(struct request *request);

/* Replies with 0 or a negative errno. */
void request_reply(struct request *request, int rc);
void request_succeed(struct request *request);

/* Replies to a READ with the bytes of the last call. */
void request_reply_bytes(struct request *request);

/* Replies to a READ with what `text` holds from `position` on. Returns how many bytes that was. */
size_t request_reply_from(struct request *request, const struct buffer *text, uint64_t position);

/* Replies with an error of our own, and explains it in .cluster/errors. `name` is in the request's
 * directory, or NULL if the refusal is about the request's inode. */
void request_refuse(struct request *request, const char *name, int code, const char *cause,
                    const char *remedy);
void request_refuse_with(struct request *request, const char *name, const struct problem *problem);

void request_free_spares(struct fs *fs);

/* Whether the mount has one of these enum right bits on the partition. If not, this replies. */
bool request_has_right(struct request *request, uint32_t partition, uint32_t rights);
