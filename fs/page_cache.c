#include "fs/page_cache.h"

#include <time.h>
#include <utlist.h>

#include "fs/caller.h"
#include "fs/kernel.h"
#include "fs/open_file.h"
#include "replication/base/clock.h"

enum {
    QUIET_MS = 200,
    POLLS_MAX = 100, /* Times that /proc is read, 1 ms apart, until the caller sleeps. */
};

static bool has_writer(const struct fs *fs, uint64_t number)
{
    struct fh *fh;
    DL_FOREACH(fs->file_handles, fh) {
        if (fh->inode == number && !open_file_of(fh)->read_only)
            return true;
    }
    return false;
}

static bool grew_recently(const struct request *request)
{
    uint64_t size;
    int64_t appended_ns;
    struct timespec now;
    client_peek(request->fs->client, request->inode.file, &size, &appended_ns);
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t age_ms = now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS - appended_ns / NS_PER_MS;
    return llabs(age_ms) < QUIET_MS;
}

/* The kernel pads a file's last page with NULs, and sendfile() shows them if the size grows before
 * that page is dropped. So a file that is growing is refused, and from its first page on, since
 * programs fall back only if they have copied nothing. A mapping ends where its maker chose, and a
 * refusal would kill it with SIGBUS. */
void page_cache_reply(struct request *request, request_step *again)
{
    bool written = has_writer(request->fs, inode_number(request->inode));
    enum caller_activity activity = CALLER_FAULTING;
    if (kernel_may_splice_from_cache() && (written || grew_recently(request)))
        activity = caller_activity(fuse_req_ctx(request->fuse)->pid);

    if (activity == CALLER_FAULTING) {
        request_reply_bytes(request);
    } else if (activity == CALLER_RUNNING && request->attempts++ < POLLS_MAX) {
        request_pause(request, 1, again);
    } else if (!written && request->attempts < POLLS_MAX) {
        request->attempts = POLLS_MAX; /* The writer may just have finished. */
        request_pause(request, QUIET_MS + QUIET_MS / 10, again);
    } else {
        request_refuse(request, NULL, -EINVAL,
                       "this kernel's sendfile() could show NULs in a file that is being written",
                       "most programs then use read(); give the others the file's .from/start");
    }
}

/* A store beyond the end raises the size, and makes the kernel discard the attributes in replies
 * that were asked for before it. An empty one locks no page, so it cannot wait for us. */
void page_cache_keep_endless(struct fs *fs, uint64_t number)
{
    struct fuse_bufvec nothing = FUSE_BUFVEC_INIT(0);
    nothing.buf[0].mem = "";
    fuse_lowlevel_notify_store(fs->session, number, PAGE_CACHE_ENDLESS + ++fs->endless_stores,
                               &nothing, 0);
}
