#include "fs/page_cache.h"

#include <time.h>
#include <uthash.h>
#include <utlist.h>

#include "fs/caller.h"
#include "fs/kernel_version.h"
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

    /* A file that has not grown for this long is at rest. */
    QUIET_MS = 200,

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
    bool padded; /* The reason is a page that has been served, not one that is yet to be. */
    bool delaying; /* A reply has had to wait for that. */

    int64_t replay_until_ms; /* 0, or until then no reply takes it beyond `size`. */
    int64_t refused_until_ms; /* Until then it counts as growing, and no READ waits to see. */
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

/* A reader that has sent no READ may be splicing pages that another has brought in. */
static bool may_be_spliced(const struct cached_file *file)
{
    for (const struct open_file *each = file->open_files; each; each = each->cache.next) {
        const struct page_cache_user *user = &each->cache;
        if (user->saw_freeze && (user->filled || (each->read_only && !user->read_directly)))
            return true;
    }
    return false;
}

static bool is_frozen(const struct cached_file *file)
{
    return file->frozen_until_ms && session_now_ms() < file->frozen_until_ms &&
           may_be_spliced(file);
}

static bool is_padded(const struct cached_file *file)
{
    return file->padded && is_frozen(file);
}

/* A reader may still hold an earlier padded page, even if that has left the cache. */
static void freeze(struct cached_file *file, uint64_t size, bool padded)
{
    bool was_padded = is_padded(file);
    file->frozen_size = was_padded ? MIN(file->frozen_size, size) : size;
    file->frozen_until_ms = session_now_ms() + FREEZE_MS;
    file->padded = padded || was_padded;
    file->delaying = false;
    for (struct open_file *each = file->open_files; each; each = each->cache.next)
        each->cache.saw_freeze = true;
}

static bool is_replayed(const struct cached_file *file)
{
    return file->replay_until_ms && session_now_ms() < file->replay_until_ms;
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
           session_now_ms() < last->time_ms + OPENING_MS;
}

bool page_cache_delay_lookup(struct request *request, uint64_t id, request_step *again)
{
    struct fs *fs = request->fs;
    pid_t thread = fuse_req_ctx(request->fuse)->pid;
    struct cached_file *file = find(fs, inode_number(inode_of_file(id)));
    if (file && (is_replayed(file) || known_size(fs, file->number) > size_limit(file))) {
        file->delaying = true;
        request_pause(request, 1, again);
        return true;
    }
    bool stale = !request->delayed && page_cache_needs_fresh_size(fs, id, thread);
    fs->recent_lookups[id % RECENT_LOOKUPS] = (struct recent_lookup){id, thread, session_now_ms()};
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

    /* Of replies that are sent together the kernel keeps only one, so they had better agree. */
    return page_cache_size_for_entry(request->fs, file->number,
                                     known_size(request->fs, file->number));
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
    file->replay_until_ms = session_now_ms() + REPLAY_MS;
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

struct open_file *page_cache_open_files(const struct fs *fs, uint64_t number)
{
    const struct cached_file *file = find(fs, number);
    return file ? file->open_files : NULL;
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

static bool has_writer(const struct cached_file *file)
{
    for (const struct open_file *each = file->open_files; each; each = each->cache.next) {
        if (!each->read_only)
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

/* A growing file is not safe to splice. Some time after each change of size, the kernel zeroes the
 * rest of what was then the last page, even if that has been read again and is in a socket.
 * Programs fall back to read() only if they have copied nothing, so this is decided once for a
 * descriptor. Returns true if it has taken over the request.
 *
 * A READ that waits keeps its pages locked, and whoever changes the size meanwhile queues up to
 * zero them. So it is refused after such a change. The next ones are refused at once, or they could
 * take the lock ahead of that queue. */
static bool refuse_if_growing(struct request *request, request_step *again)
{
    struct cached_file *file = open_file_of(request->fh)->cache.file;
    bool growing = has_writer(file) || session_now_ms() < file->refused_until_ms ||
                   (request->delayed && file->size != request->file_size);
    if (!growing && !grew_recently(request))
        return false;
    enum caller_activity activity = caller_activity(fuse_req_ctx(request->fuse)->pid);
    if (activity == CALLER_FAULTING)
        return false;
    if (activity == CALLER_RUNNING && request->attempts++ < POLLS_MAX) {
        request_pause(request, POLL_MS, again);
    } else if (!growing && !request->delayed) {
        request->delayed = true; /* The writer may just have finished. */
        request->file_size = file->size;
        request_pause(request, QUIET_MS + QUIET_MS / 10, again);
    } else {
        if (request->delayed)
            file->refused_until_ms = session_now_ms() + QUIET_MS;
        refuse(request);
    }
    return true;
}

/* A replay that raises the size zeroes what lies beyond the old one. If it does not end soon, it is
 * waiting for this READ's pages, and only a refusal frees them without handing them to the reader.
 * Returns true if it has taken over the request. */
static bool await_replay(struct request *request, request_step *again)
{
    const struct cached_file *file = open_file_of(request->fh)->cache.file;
    if (!is_replayed(file) || largest_kernel_size(file) > file->size ||
        caller_activity(fuse_req_ctx(request->fuse)->pid) == CALLER_FAULTING)
        return false;
    if (session_now_ms() < file->replay_until_ms - REPLAY_MS + FREEZE_MS)
        request_pause(request, POLL_MS, again);
    else
        refuse(request);
    return true;
}

/* The padding stays hidden if the kernel's size is no larger than `end`, and is kept so. */
static void fill_last_page(struct request *request, request_step *again)
{
    struct cached_file *file = open_file_of(request->fh)->cache.file;
    uint64_t end = request->position + request->call.bytes.size;

    /* Readers must not starve the replies that wait, by prolonging a freeze over and over. */
    bool yields = file->delaying && is_padded(file);

    /* If a replay's reply is about to lower the size, the kernel zeroes what lies beyond that, even
     * in a page that is already in a pipe. Or it has, and the replay now waits for this page. */
    uint64_t largest = largest_kernel_size(file);
    bool may_fall =
        is_replayed(file) && largest > file->size && request->attempts < FREEZE_MS / POLL_MS;
    if (!yields && !may_fall && end >= largest) {
        file->size = largest;
        freeze(file, largest, true);
        fill(request);
    } else if (request->attempts++ >= POLLS_MAX) {
        refuse(request);
    } else {
        if (!yields && !counts_absent_bytes(request->fs, file))
            freeze(file, file->size, false); /* So that the commits catch up with the writers. */
        request_pause(request, POLL_MS, again);
    }
}

/* A mapping ends where its maker chose, so it is always served. A refusal would be SIGBUS. */
void page_cache_reply(struct request *request, request_step *again)
{
    if (!kernel_may_splice_from_cache()) {
        fill(request);
        return;
    }
    bool first = !open_file_of(request->fh)->cache.filled;
    bool last = request->call.bytes.size < request->size;
    if (first && refuse_if_growing(request, again))
        return;
    if ((first || last) && await_replay(request, again))
        return;
    if (last && caller_activity(fuse_req_ctx(request->fuse)->pid) != CALLER_FAULTING)
        fill_last_page(request, again);
    else
        fill(request);
}
