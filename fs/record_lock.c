#include "fs/record_lock.h"

#include <fcntl.h>
#include <utlist.h>

#include "fs/file.h"
#include "fs/lock_quota.h"
#include "fs/lock_ranges.h"
#include "replication/client/locks/locks.h"

/* As in the kernel, a longer cycle of waiters goes unnoticed. */
enum { DEADLOCK_STEPS_MAX = 10 };

static const struct lock_range ALL_UNLOCKED = {0, INT64_MAX, LOCK_NONE};

/* What one owner has of one file. It lasts while it has ranges or demands. */
struct owner {
    uint64_t id;
    struct locked_file *file;
    struct lock_ranges ranges;
    struct lock *lock; /* Keeps other hosts out. NULL for a virtual file, which no other has. */
    uint32_t demand_count;
    uid_t uid; /* Whose quota the ranges count against. */

    /* As of its latest lock, while it has ranges. */
    struct fs_handle *opened;
    pid_t pid;

    struct owner *prev, *next; /* Among the holders. */
    UT_hash_handle hh;
};

/* The arguments of one request, which owns it. */
struct demand {
    struct request *request;
    struct owner *owner;
    struct lock_range range;
    pid_t pid;
    bool block;

    /* While it waits for an owner on this mount. */
    struct demand *prev, *next;
    UT_hash_handle hh; /* In the mount's `lock_waiters`, by its owner's id, which may repeat. */
};

struct locked_file {
    uint64_t key;
    struct owner *owners; /* Hashed by id. */
    struct owner *holders; /* Those with ranges, oldest first. */
    struct demand *waiters;
    UT_hash_handle hh;
};

/* Files and owners */

/* NULL for a virtual file. */
static struct open_file *descriptor_of(const struct fs_handle *opened)
{
    bool ordinary = inode_from_number(opened->inode).kind == INODE_FILE;
    return ordinary ? open_file_of((struct fs_handle *)opened) : NULL;
}

/* A file and its rotations have their locks in common, as they have their appends. */
static uint64_t key_of(const struct fs_handle *opened)
{
    const struct open_file *open_file = descriptor_of(opened);
    return open_file ? inode_number(inode_of_file(open_file->chain)) : opened->inode;
}

static struct locked_file *find_file(const struct fs *fs, uint64_t key)
{
    struct locked_file *file;
    HASH_FIND(hh, fs->locked_files, &key, sizeof key, file);
    return file;
}

/* `file` may be NULL. */
static struct owner *find_owner(const struct locked_file *file, uint64_t id)
{
    struct owner *owner = NULL;
    if (file)
        HASH_FIND(hh, file->owners, &id, sizeof id, owner);
    return owner;
}

static struct owner *obtain_owner(struct fs *fs, const struct fs_handle *opened, uint64_t id)
{
    struct locked_file *file = find_file(fs, key_of(opened));
    if (!file) {
        file = memory_zeroed(sizeof *file);
        file->key = key_of(opened);
        HASH_ADD(hh, fs->locked_files, key, sizeof file->key, file);
    }
    struct owner *owner = find_owner(file, id);
    if (!owner) {
        const struct open_file *open_file = descriptor_of(opened);
        owner = memory_zeroed(sizeof *owner);
        owner->id = id;
        owner->file = file;
        owner->lock = open_file ? lock_open_records(fs->node, open_file->chain) : NULL;
        HASH_ADD(hh, file->owners, id, sizeof id, owner);
    }
    return owner;
}

/* Also frees the file, with its last owner. */
static void free_owner(struct fs *fs, struct owner *owner)
{
    struct locked_file *file = owner->file;
    if (owner->lock && fs->node) /* A node that is closed frees its locks. */
        lock_close(owner->lock);
    HASH_DELETE(hh, file->owners, owner);
    free(owner);
    if (!file->owners) {
        assert(fs->locked_files && !file->holders && !file->waiters);
        HASH_DELETE(hh, fs->locked_files, file);
        free(file);
    }
}

static void free_if_idle(struct fs *fs, struct owner *owner)
{
    if (!owner->ranges.count && !owner->demand_count)
        free_owner(fs, owner);
}

/* Returns false, with nothing changed, if the owner's user has no room for it. */
static bool set_range(struct fs *fs, struct owner *owner, struct lock_range range)
{
    size_t before = owner->ranges.count;
    if (!lock_ranges_set(&owner->ranges, range, lock_quota_room(fs, owner->uid)))
        return false;
    lock_quota_update(fs, owner->uid, before, owner->ranges.count);
    if (!before && owner->ranges.count)
        DL_APPEND(owner->file->holders, owner);
    if (before && !owner->ranges.count) {
        DL_DELETE(owner->file->holders, owner);
        if (fs->serving && owner->lock && lock_lost(owner->lock))
            open_file_of(owner->opened)->lock_lost = true;
    }
    return true;
}

/* What the owner's ranges leave it needing of its hold on the whole file. */
static enum lock_mode needed(const struct owner *owner)
{
    return MIN(lock_ranges_strongest(&owner->ranges), lock_held(owner->lock));
}

/* Gives back what was got for a demand that cannot use it. */
static void release_surplus(const struct owner *owner)
{
    if (owner->lock && needed(owner) < lock_held(owner->lock))
        lock_release(owner->lock, needed(owner), NULL);
}

/* Demands */

static struct demand *demand_of(const struct request *request)
{
    return (struct demand *)request->copy;
}

static struct request *begin(fuse_req_t fuse, fuse_ino_t number, const struct fuse_file_info *info,
                             const struct flock *lock)
{
    struct request *request = request_begin(fuse, number);
    request->opened = session_opened(info);
    struct demand demand = {
        .request = request,
        .owner = obtain_owner(request->fs, request->opened, info->lock_owner),
        .range.first = (uint64_t)lock->l_start,
        .range.last = lock->l_len ? (uint64_t)(lock->l_start + (lock->l_len - 1)) : INT64_MAX,
        .range.mode = lock->l_type == F_WRLCK   ? LOCK_EXCLUSIVE
                      : lock->l_type == F_RDLCK ? LOCK_SHARED
                                                : LOCK_NONE,
        .pid = lock->l_pid,
    };
    demand.owner->demand_count++;
    request->copy = memory_copy(&demand, sizeof demand);
    return request;
}

/* Comes before the reply. */
static void end(const struct request *request)
{
    struct owner *owner = demand_of(request)->owner;
    owner->demand_count--;
    free_if_idle(request->fs, owner);
}

static void reply(struct request *request, int rc)
{
    end(request);
    request_reply(request, rc);
}

/* The first other owner on this mount that is in the way, or NULL. */
static const struct owner *find_blocker(const struct demand *demand)
{
    const struct owner *holder;
    DL_FOREACH(demand->owner->file->holders, holder) {
        if (holder != demand->owner && lock_ranges_conflict(&holder->ranges, demand->range))
            break;
    }
    return holder;
}

/* Waiting on this mount */

static bool would_deadlock(const struct fs *fs, const struct demand *demand)
{
    const struct demand *waiter = demand;
    for (int step = 0; waiter && step <= DEADLOCK_STEPS_MAX; step++) {
        /* Two owners in one process are not both the process. An OFD lock is in no cycle, because
         * any thread may release it. */
        const struct owner *blocker = find_blocker(waiter);
        if (!blocker || (blocker->pid && blocker->pid == waiter->pid))
            return false;
        if (blocker->id == demand->owner->id)
            return true;
        HASH_FIND(hh, fs->lock_waiters, &blocker->id, sizeof blocker->id, waiter);
    }
    return false;
}

static void stop_waiting(struct demand *demand)
{
    struct fs *fs = demand->request->fs;
    assert(fs->lock_waiters);
    DL_DELETE(demand->owner->file->waiters, demand);
    HASH_DELETE(hh, fs->lock_waiters, demand);
}

/* Its next attempt sees that it was interrupted. */
static void interrupt(struct call *call)
{
    stop_waiting(call->holder);
    call_finish(call, 0);
}

static void attempt(struct request *request);

static void wait_here(struct request *request)
{
    struct demand *demand = demand_of(request);
    DL_APPEND(demand->owner->file->waiters, demand);
    HASH_ADD_KEYPTR(hh, request->fs->lock_waiters, &demand->owner->id, sizeof demand->owner->id,
                    demand);
    struct call *call = request_then(request, attempt);
    call->holder = demand;
    call->interrupt = interrupt;
}

/* The caller must keep the file alive, through an owner with a demand. */
static void wake_waiters(struct locked_file *file)
{
    /* An attempt may change the list, so they all leave it first. */
    struct demand *woken = NULL;
    struct demand *demand;
    struct demand *next;
    DL_FOREACH_SAFE(file->waiters, demand, next) {
        if (find_blocker(demand))
            continue;
        stop_waiting(demand);
        DL_APPEND(woken, demand);
    }
    DL_FOREACH_SAFE(woken, demand, next)
        call_finish(&demand->request->call, 0);
}

/* F_SETLK and F_SETLKW */

static void on_released(struct request *request)
{
    reply(request, request->rc);
}

/* Nothing is in the way, here or elsewhere. */
static void apply(struct request *request)
{
    const struct demand *demand = demand_of(request);
    struct owner *owner = demand->owner;
    bool weakens = lock_ranges_weakened_by(&owner->ranges, demand->range);
    if (!owner->ranges.count)
        owner->uid = fuse_req_ctx(request->fuse)->uid;
    if (!set_range(request->fs, owner, demand->range)) {
        uid_t uid = owner->uid;
        release_surplus(owner);
        end(request);
        lock_quota_refuse(request, uid);
        return;
    }
    if (demand->range.mode != LOCK_NONE) {
        owner->opened = request->opened;
        owner->pid = demand->pid;
        if (owner->lock)
            open_file_of(request->opened)->lock_lost = false;
    }

    if (!weakens) {
        reply(request, 0);
    } else if (!owner->lock) {
        wake_waiters(owner->file);
        reply(request, 0);
    } else {
        /* This comes first so that the waiters wait for the lines too. It ends in a later step. */
        request->restartable = false;
        lock_release(owner->lock, needed(owner), request_finally(request, on_released));
        wake_waiters(owner->file);
    }
}

static bool may_wait(const struct request *request)
{
    return demand_of(request)->block && !fuse_req_interrupted(request->fuse);
}

static void refuse_as_taken(struct request *request)
{
    reply(request, demand_of(request)->block ? -EINTR : -EAGAIN);
}

/* An owner that has lost its hold still has its ranges here, and gets it back for them all. */
static enum lock_mode wanted(const struct demand *demand)
{
    return MAX(demand->range.mode, lock_ranges_strongest(&demand->owner->ranges));
}

static void on_file_locked(struct request *request)
{
    const struct demand *demand = demand_of(request);
    if (request->rc == -EWOULDBLOCK)
        refuse_as_taken(request);
    else if (request->rc < 0)
        reply(request, request->rc);
    else if (find_blocker(demand) || lock_held(demand->owner->lock) < wanted(demand))
        attempt(request); /* Another owner, or another thread of this one, has been quicker. */
    else
        apply(request);
}

static void attempt(struct request *request)
{
    const struct demand *demand = demand_of(request);
    struct lock *lock = demand->owner->lock;
    request->restartable = may_wait(request);
    if (find_blocker(demand)) {
        release_surplus(demand->owner);
        if (!may_wait(request))
            refuse_as_taken(request);
        else if (would_deadlock(request->fs, demand))
            reply(request, -EDEADLK);
        else
            wait_here(request);
    } else if (lock && demand->range.mode != LOCK_NONE) {
        lock_set(lock, MAX(wanted(demand), lock_held(lock)), may_wait(request),
                 request_finally(request, on_file_locked));
    } else {
        apply(request);
    }
}

void record_lock_set(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                     struct flock *lock, int block)
{
    struct request *request = begin(fuse, number, info, lock);
    demand_of(request)->block = block;
    attempt(request);
}

/* F_GETLK */

/* A lock on another host has no pid here, and covers the whole file. */
static void reply_with_conflict(struct request *request)
{
    const struct demand *demand = demand_of(request);
    const struct owner *blocker = find_blocker(demand);
    struct lock_range range = ALL_UNLOCKED;
    if (blocker)
        range = *lock_ranges_conflict(&blocker->ranges, demand->range);
    else if (demand->owner->lock && demand->range.mode != LOCK_NONE)
        range.mode = lock_held_elsewhere(demand->owner->lock);

    struct flock lock = {
        .l_type = range.mode == LOCK_EXCLUSIVE ? F_WRLCK : F_RDLCK,
        .l_start = (off_t)range.first,
        .l_len = range.last == INT64_MAX ? 0 : (off_t)(range.last - range.first + 1),
        .l_pid = blocker ? blocker->pid : 0,
    };
    if (range.mode != LOCK_EXCLUSIVE &&
        (range.mode == LOCK_NONE || demand->range.mode == LOCK_SHARED))
        lock.l_type = F_UNLCK;
    end(request);
    fuse_reply_lock(request_end(request), &lock);
}

void record_lock_get(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                     struct flock *lock)
{
    struct request *request = begin(fuse, number, info, lock);
    const struct demand *demand = demand_of(request);
    if (demand->owner->lock && !find_blocker(demand))
        lock_refresh(demand->owner->lock, request_finally(request, reply_with_conflict));
    else
        reply_with_conflict(request);
}

/* Closing */

static void unlock_all(struct fs *fs, struct owner *owner)
{
    set_range(fs, owner, ALL_UNLOCKED);
    release_surplus(owner);
    owner->demand_count++;
    wake_waiters(owner->file);
    owner->demand_count--;
    free_if_idle(fs, owner);
}

void record_lock_on_flush(struct fs *fs, const struct fs_handle *opened, uint64_t lock_owner)
{
    /* To the process, a rotated file and the live one are two files. */
    struct owner *owner = find_owner(find_file(fs, key_of(opened)), lock_owner);
    if (owner && owner->ranges.count && owner->opened->inode == opened->inode)
        unlock_all(fs, owner);
}

static struct owner *find_holder_through(const struct fs *fs, const struct fs_handle *opened)
{
    const struct locked_file *file = find_file(fs, key_of(opened));
    struct owner *holder = NULL;
    if (file)
        DL_SEARCH_SCALAR(file->holders, holder, opened, opened);
    return holder;
}

/* Apart from the description itself, this finds processes that closed it without a FLUSH. */
void record_lock_on_release(struct fs *fs, const struct fs_handle *opened)
{
    for (struct owner *holder; (holder = find_holder_through(fs, opened));)
        unlock_all(fs, holder);
}

void record_lock_stop(struct fs *fs)
{
    assert(!fs->serving && !fs->node);
    while (fs->lock_waiters)
        interrupt(&fs->lock_waiters->request->call);
    struct locked_file *file;
    struct locked_file *next_file;
    HASH_ITER(hh, fs->locked_files, file, next_file) {
        struct owner *owner;
        struct owner *next;
        HASH_ITER(hh, file->owners, owner, next) {
            set_range(fs, owner, ALL_UNLOCKED);
            free_owner(fs, owner);
        }
    }
}

/* Questions */

bool record_lock_any(const struct fs *fs, uint64_t chain)
{
    return find_file(fs, inode_number(inode_of_file(chain)));
}

struct lock_standing record_lock_standing(const struct fs *fs, const struct fs_handle *opened,
                                          uint64_t lock_owner)
{
    const struct locked_file *file = find_file(fs, key_of(opened));
    struct lock_standing standing = {0};
    for (const struct owner *holder = file ? file->holders : NULL; holder; holder = holder->next) {
        if (holder->id == lock_owner || holder->opened == opened) {
            standing.held |= lock_held(holder->lock) != LOCK_NONE;
            standing.lost |= lock_lost(holder->lock);
        }
    }
    return standing;
}
