#include "fs/page_cache.h"

#include <time.h>
#include <uthash.h>
#include <utlist.h>

#include "fs/caller.h"
#include "fs/kernel.h"
#include "fs/open_file.h"
#include "replication/base/clock.h"
#include "replication/metadata/rotation_chain.h"

enum {
    /* How long a reader has to finish with a padded page, unless it closes the file sooner. */
    FREEZE_MS = 100,

    /* How long the inotify process has to take a reply, should it be stopped. */
    REPLAY_MS = 1000,

    /* How long an open() is taken to last, from its LOOKUP. */
    OPENING_MS = 1000,

    POLL_MS = 2,
    POLLS_MAX = 1000, /* Times that a READ of the last page waits for queued lines to commit. */
};

/* A file that is open on this mount, or about which an event is being raised. */
struct cached_file {
    uint64_t number;
    struct open_file *open_files;
    uint64_t size; /* The latest committed size that the kernel has been given. */

    /* Until then no reply takes the kernel's size beyond `frozen_size`. */
    int64_t frozen_until_ms;
    uint64_t frozen_size;
    bool delaying; /* A reply has had to wait for that. */

    int64_t replay_until_ms; /* 0, or until then no reply takes it beyond `size`. */
    UT_hash_handle hh;
};

static struct cached_file *find(const struct fs *fs, uint64_t number)
{
    struct cached_file *file;
    HASH_FIND(hh, fs->cached_files, &number, sizeof number, file);
    return file;
}

static uint64_t known_size(const struct fs *fs, uint64_t number)
{
    uint64_t size;
    int64_t appended_ns;
    client_peek(fs->client, inode_from_number(number).file, &size, &appended_ns);
    return size;
}

static struct cached_file *obtain(struct fs *fs, uint64_t number)
{
    struct cached_file *file = find(fs, number);
    if (!file) {
        file = memory_zeroed(sizeof *file);
        file->number = number;
        file->size = known_size(fs, number);
        HASH_ADD(hh, fs->cached_files, number, sizeof file->number, file);
    }
    return file;
}

static void drop_if_unused(struct fs *fs, struct cached_file *file)
{
    if (!file->open_files && !file->replay_until_ms) {
        HASH_DELETE(hh, fs->cached_files, file);
        free(file);
    }
}

/* Sizes */

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

static void freeze(struct cached_file *file, uint64_t size)
{
    file->delaying = false;
    file->frozen_size = size;
    file->frozen_until_ms = now_ms() + FREEZE_MS;
}

/* A reader that has sent no READ may be splicing pages that another has brought in. */
static bool may_be_spliced(const struct cached_file *file)
{
    for (const struct open_file *each = file->open_files; each; each = each->cache.next) {
        if (each->cache.filled || (each->read_only && !each->cache.read_directly))
            return true;
    }
    return false;
}

static bool is_frozen(const struct cached_file *file)
{
    return file->frozen_until_ms && now_ms() < file->frozen_until_ms && may_be_spliced(file);
}

static bool is_replayed(const struct cached_file *file)
{
    return file->replay_until_ms && now_ms() < file->replay_until_ms;
}

/* The largest size that a reply may give now. */
static uint64_t size_limit(const struct cached_file *file)
{
    if (is_replayed(file))
        return file->size;
    return is_frozen(file) ? file->frozen_size : UINT64_MAX;
}

/* The kernel discards the size in a GETATTR's reply if it has taken any other reply about the file
 * since it asked. That reply then decides where a copy ends, so its size must be fresh too. Only
 * one that was asked for after the LOOKUP of the same open() can overtake in this way. */
bool page_cache_needs_fresh_size(const struct fs *fs, uint64_t file, pid_t thread)
{
    const struct recent_lookup *last = &fs->recent_lookups[file % RECENT_LOOKUPS];
    return last->file == file && (last->thread != thread || !thread) &&
           now_ms() < last->time_ms + OPENING_MS;
}

bool page_cache_delay_lookup(struct request *request, uint64_t id, request_step *again)
{
    struct fs *fs = request->fs;
    pid_t thread = fuse_req_ctx(request->fuse)->pid;
    const struct cached_file *file = find(fs, inode_number(inode_of_file(id)));
    if (file && is_replayed(file)) {
        request_pause(request, 1, again);
        return true;
    }
    bool stale = !request->delayed && page_cache_needs_fresh_size(fs, id, thread);
    fs->recent_lookups[id % RECENT_LOOKUPS] = (struct recent_lookup){id, thread, now_ms()};
    if (stale) {
        request->delayed = true;
        client_stat(fs->client, id, request_briefly(request, again));
    }
    return stale;
}

bool page_cache_delay_growth(struct request *request, uint64_t size, request_step *again)
{
    struct cached_file *file = find(request->fs, inode_number(request->inode));
    if (!file || size <= size_limit(file))
        return false;
    file->delaying = true;
    request->delayed = true;
    request_pause(request, POLL_MS, again);
    return true;
}

/* A fresh size is smaller only after an unclean election. But a delayed one may have been
 * overtaken, and a node without a replica forgets the size of a file that is removed. */
uint64_t page_cache_size_for_getattr(const struct request *request, uint64_t size)
{
    struct cached_file *file = find(request->fs, inode_number(request->inode));
    if (!file)
        return size;
    bool fresh =
        !request->delayed && metadata_file(session_metadata(request->fs), request->inode.file);
    file->size = fresh ? size : MAX(file->size, size);
    return file->size;
}

uint64_t page_cache_size_for_entry(struct fs *fs, uint64_t number, uint64_t size)
{
    struct cached_file *file = find(fs, number);
    if (!file)
        return size;
    file->size = MAX(file->size, MIN(size, size_limit(file)));
    return file->size;
}

void page_cache_begin_replay(struct fs *fs, uint64_t number)
{
    struct cached_file *file = obtain(fs, number);
    page_cache_size_for_entry(fs, number, known_size(fs, number));
    file->replay_until_ms = now_ms() + REPLAY_MS;
}

void page_cache_end_replay(struct fs *fs, uint64_t number)
{
    struct cached_file *file = find(fs, number);
    assert(file && file->replay_until_ms);
    file->replay_until_ms = 0;
    drop_if_unused(fs, file);
}

/* A store beyond the end makes the kernel discard the attributes in replies that were asked for
 * before it. An empty one changes no size and locks no page, so it cannot wait for us. */
void page_cache_keep_endless(struct fs *fs, uint64_t number)
{
    struct fuse_bufvec nothing = FUSE_BUFVEC_INIT(0);
    nothing.buf[0].mem = "";
    fuse_lowlevel_notify_store(fs->session, number, PAGE_CACHE_ENDLESS + ++fs->endless_stores,
                               &nothing, 0);
}

/* Descriptors */

void page_cache_open(struct fs *fs, struct open_file *open_file)
{
    struct cached_file *file = open_file->cache.file = obtain(fs, open_file->fh.inode);
    DL_APPEND2(file->open_files, open_file, cache.prev, cache.next);
}

void page_cache_close(struct fs *fs, struct open_file *open_file)
{
    struct cached_file *file = open_file->cache.file;
    DL_DELETE2(file->open_files, open_file, cache.prev, cache.next);
    drop_if_unused(fs, file);
}

/* Reads */

/* A write on this mount raises the kernel's size at once, by bytes that may not be committed. */
static uint64_t largest_kernel_size(const struct cached_file *file)
{
    uint64_t size = file->size;
    for (const struct open_file *each = file->open_files; each; each = each->cache.next)
        size = MAX(size, MAX(each->position.written_end, each->cache.writing_end));
    return size;
}

/* Whether the kernel's size counts bytes that are not on their way into this file: half a line,
 * lines that have failed, or lines that go to the live file after a rotation. */
static bool counts_absent_bytes(const struct fs *fs, const struct cached_file *file)
{
    for (const struct open_file *each = file->open_files; each; each = each->cache.next) {
        if (!each->written)
            continue;
        struct unsent_sizes unsent = handle_unsent(each->handle);
        const struct meta_file *live = rotation_chain_live(session_metadata(fs), each->chain);
        bool arriving =
            unsent.queued_bytes && live && inode_number(inode_of_file(live->id)) == file->number;
        if (unsent.partial_line_bytes ||
            (!arriving && each->position.written_end > known_size(fs, file->number)))
            return true;
    }
    return false;
}

static void fill(struct request *request)
{
    open_file_of(request->fh)->cache.filled = true;
    request_reply_bytes(request);
}

static void refuse(struct request *request)
{
    request_refuse(request, NULL, -EINVAL,
                   "this kernel's sendfile() could show NULs in a file that is being written",
                   "most programs then use read(); give the others the file's .from/start");
}

/* A mapping ends where its maker chose, so it is always served; a refusal would be SIGBUS. */
void page_cache_reply(struct request *request, request_step *again)
{
    struct page_cache_user *user = &open_file_of(request->fh)->cache;
    struct cached_file *file = user->file;
    bool padded = request->call.bytes.size < request->size;
    uint64_t end = request->position + request->call.bytes.size;

    /* Programs fall back to read() only if they have copied nothing. So if the last page is likely
     * to be refused, the first is. */
    bool unsafe = padded ? end < largest_kernel_size(file) : !user->filled;
    bool hopeless = unsafe && counts_absent_bytes(request->fs, file);
    enum caller_activity activity = CALLER_FAULTING;
    if (kernel_may_splice_from_cache() && (padded || hopeless))
        activity = caller_activity(fuse_req_ctx(request->fuse)->pid);

    /* Readers must not starve the replies that wait, by freezing the file over and over. */
    bool yields = file->delaying && end == file->frozen_size;
    if (activity == CALLER_FAULTING) {
        fill(request);
    } else if (!unsafe && !yields) {
        freeze(file, end);
        fill(request);
    } else if ((hopeless && !user->filled && activity == CALLER_SPLICING) ||
               request->attempts++ == POLLS_MAX) {
        refuse(request);
    } else {
        if (unsafe && !hopeless)
            freeze(file, file->size); /* So that the commits catch up with the writers. */
        else if (!is_frozen(file))
            file->delaying = false;
        request_pause(request, POLL_MS, again);
    }
}
