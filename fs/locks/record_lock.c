#include "fs/locks/record_lock.h"

#include <fcntl.h>
#include <utlist.h>

#include "fs/locks/saved_ranges.h"
#include "fs/open_file.h"
#include "fs/request.h"
#include "replication/client/locks/locks.h"

/* As in the kernel, a longer cycle of waiters goes unnoticed. */
enum { DEADLOCK_STEPS_MAX = 10 };

static const struct lock_range ALL_UNLOCKED = {0, INT64_MAX, LOCK_NONE};

/* What one owner has of one file. It lasts while it has ranges or requests. */
struct owner {
    uint64_t id;
    struct locked_file *file;
    struct lock_ranges ranges;
    struct lock *lock; /* Keeps other hosts out. NULL for a virtual file, which no other has. */
    uint32_t request_count;
    struct charge charge; /* For the ranges. */
    struct saved_ranges saved; /* Its key is also the id of `lock`. */

    /* As of its latest lock, while it has ranges. */
    struct fh *fh;
    pid_t pid;

    struct owner *prev, *next; /* Among the holders. */
    UT_hash_handle hh;
};

/* The arguments of one request, which owns it. */
struct lock_request {
    struct request *request;
    struct owner *owner;
    struct lock_range range;
    pid_t pid;
    bool block;

    /* While it waits for an owner on this mount. */
    struct lock_request *prev, *next;
    UT_hash_handle hh; /* In the mount's `lock_waiters`, by its owner's id, which may repeat. */
};

struct locked_file {
    uint64_t key;
    struct owner *owners; /* Hashed by id. */
    struct owner *holders; /* Those with ranges, oldest first. */
    struct lock_request *waiters;
    UT_hash_handle hh;
};

/* Files and owners */

/* NULL for a virtual file. */
static struct open_file *ordinary_file_of(const struct fh *fh)
{
    bool ordinary = inode_from_number(fh->inode).kind == INODE_FILE;
    return ordinary ? open_file_of((struct fh *)fh) : NULL;
}

/* A file and its rotations have their locks in common, as they have their appends. */
static uint64_t key_of(const struct fh *fh)
{
    const struct open_file *open_file = ordinary_file_of(fh);
    return open_file ? inode_number(inode_of_file(open_file->chain)) : fh->inode;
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

/* A new one is saved under `key`. */
static struct owner *obtain_owner(struct fs *fs, const struct fh *fh, uint64_t id, uint64_t key)
{
    struct locked_file *file = find_file(fs, key_of(fh));
    if (!file) {
        file = memory_zeroed(sizeof *file);
        file->key = key_of(fh);
        HASH_ADD(hh, fs->locked_files, key, sizeof file->key, file);
    }
    struct owner *owner = find_owner(file, id);
    if (!owner) {
        const struct open_file *open_file = ordinary_file_of(fh);
        owner = memory_zeroed(sizeof *owner);
        owner->id = id;
        owner->file = file;
        owner->lock = open_file ? lock_open_records(fs->client, open_file->chain) : NULL;
        owner->saved.key = key;
        if (owner->lock)
            lock_set_id(owner->lock, key);
        HASH_ADD(hh, file->owners, id, sizeof id, owner);
    }
    return owner;
}

/* Also frees the file, with its last owner. */
static void free_owner(struct fs *fs, struct owner *owner)
{
    assert(owner->ranges.count == 0);
    struct locked_file *file = owner->file;
    if (owner->lock && fs->client) /* A node that is closed frees its locks. */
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
    if (!owner->ranges.count && !owner->request_count)
        free_owner(fs, owner);
}

static void set_lock_lost(struct fh *fh, bool lost)
{
    open_file_of(fh)->locked = true;
    open_file_of(fh)->lock_lost = lost;
    fh_save(fh);
}

/* Returns false, with nothing changed, if the owner's user has no room for it. */
static bool set_range(struct fs *fs, struct owner *owner, struct lock_range range)
{
    size_t before = owner->ranges.count;
    size_t room = budget_room(&fs->budgets[BUDGET_LOCKS], owner->charge.holder);
    if (!lock_ranges_set(&owner->ranges, range, room))
        return false;
    charge_set(&owner->charge, owner->ranges.count);
    if (!before && owner->ranges.count)
        DL_APPEND(owner->file->holders, owner);
    if (before && !owner->ranges.count) {
        DL_DELETE(owner->file->holders, owner);
        if (fs->serving && owner->lock && lock_lost(owner->lock))
            set_lock_lost(owner->fh, true);
    }
    return true;
}

static void save_range(struct fs *fs, struct owner *owner, struct lock_range range)
{
    uint64_t fh = owner->ranges.count ? owner->fh->id : 0;
    struct range_change change = {owner->id, fh, owner->pid, owner->charge.holder, range};
    saved_ranges_add(&owner->saved, fs->ledger, change, &owner->ranges);
}

/* How much of its cluster-wide lock the owner's ranges still need. */
static enum lock_mode needed(const struct owner *owner)
{
    return MIN(lock_ranges_strongest(&owner->ranges), lock_held(owner->lock));
}

/* Weakens the cluster-wide lock to that, as after a request that took it and then failed. */
static void release_surplus(const struct owner *owner)
{
    if (owner->lock && needed(owner) < lock_held(owner->lock))
        lock_release(owner->lock, needed(owner), NULL);
}

/* Requests */

static struct lock_request *lock_request_of(const struct request *request)
{
    return (struct lock_request *)request->copy;
}

/* On NULL, this has replied. */
static struct request *begin(fuse_req_t fuse, fuse_ino_t number, const struct fuse_file_info *info,
                             const struct flock *lock)
{
    struct request *request = request_begin(fuse, number);
    if (lock->l_type != F_UNLCK && !request_admit(request))
        return NULL;
    request->fh = fh_of(fuse, info);
    struct lock_request lock_request = {
        .request = request,
        .owner = obtain_owner(request->fs, request->fh, info->lock_owner, request->unique),
        .range.first = (uint64_t)lock->l_start,
        .range.last = lock->l_len ? (uint64_t)(lock->l_start + (lock->l_len - 1)) : INT64_MAX,
        .range.mode = lock->l_type == F_WRLCK   ? LOCK_EXCLUSIVE
                      : lock->l_type == F_RDLCK ? LOCK_SHARED
                                                : LOCK_NONE,
        .pid = lock->l_pid,
    };
    lock_request.owner->request_count++;
    request->copy = memory_copy(&lock_request, sizeof lock_request);
    return request;
}

/* Comes before the reply. */
static void end(const struct request *request)
{
    struct owner *owner = lock_request_of(request)->owner;
    assert(owner->request_count > 0);
    owner->request_count--;
    free_if_idle(request->fs, owner);
}

static void reply(struct request *request, int rc)
{
    end(request);
    request_reply(request, rc);
}

/* The first other owner on this mount that is in the way, or NULL. */
static const struct owner *find_blocker(const struct lock_request *lock_request)
{
    const struct owner *holder;
    DL_FOREACH(lock_request->owner->file->holders, holder) {
        if (holder != lock_request->owner &&
            lock_ranges_conflict(&holder->ranges, lock_request->range))
            break;
    }
    return holder;
}

/* Waiting on this mount */

static bool would_deadlock(const struct fs *fs, const struct lock_request *lock_request)
{
    const struct lock_request *waiter = lock_request;
    for (int step = 0; waiter && step <= DEADLOCK_STEPS_MAX; step++) {
        /* If two owners have one pid, at least one is an OFD lock. That is never part of a
         * deadlock, because any thread may release it. */
        const struct owner *blocker = find_blocker(waiter);
        if (!blocker || (blocker->pid && blocker->pid == waiter->pid))
            return false;
        if (blocker->id == lock_request->owner->id)
            return true;
        HASH_FIND(hh, fs->lock_waiters, &blocker->id, sizeof blocker->id, waiter);
    }
    return false;
}

static void stop_waiting(struct lock_request *lock_request)
{
    struct fs *fs = lock_request->request->fs;
    assert(fs->lock_waiters);
    DL_DELETE(lock_request->owner->file->waiters, lock_request);
    HASH_DELETE(hh, fs->lock_waiters, lock_request);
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
    struct lock_request *lock_request = lock_request_of(request);
    DL_APPEND(lock_request->owner->file->waiters, lock_request);
    HASH_ADD_KEYPTR(hh, request->fs->lock_waiters, &lock_request->owner->id,
                    sizeof lock_request->owner->id, lock_request);
    struct call *call = request_then(request, attempt);
    call->holder = lock_request;
    call->interrupt = interrupt;
}

/* The caller must keep the file alive, through an owner with a request. */
static void wake_waiters(struct locked_file *file)
{
    /* An attempt may change the list, so they all leave it first. */
    struct lock_request *woken = NULL;
    struct lock_request *lock_request;
    struct lock_request *next;
    DL_FOREACH_SAFE(file->waiters, lock_request, next) {
        if (find_blocker(lock_request))
            continue;
        stop_waiting(lock_request);
        DL_APPEND(woken, lock_request);
    }
    DL_FOREACH_SAFE(woken, lock_request, next)
        call_finish(&lock_request->request->call, 0);
}

/* F_SETLK and F_SETLKW */

static void on_released(struct request *request)
{
    reply(request, request->rc);
}

/* Nothing is in the way, here or elsewhere. */
static void apply(struct request *request)
{
    const struct lock_request *lock_request = lock_request_of(request);
    struct owner *owner = lock_request->owner;
    bool weakens = lock_ranges_weakened_by(&owner->ranges, lock_request->range);
    if (!owner->ranges.count)
        owner->charge = session_charge(request->fs, BUDGET_LOCKS, request->user);
    if (!set_range(request->fs, owner, lock_request->range)) {
        struct problem problem;
        budget_explain(owner->charge.budget, owner->charge.holder, &problem);
        release_surplus(owner);
        end(request);
        request_refuse_with(request, NULL, &problem);
        return;
    }
    if (lock_request->range.mode != LOCK_NONE) {
        owner->fh = request->fh;
        owner->pid = lock_request->pid;
        if (owner->lock)
            set_lock_lost(request->fh, false);
    }
    save_range(request->fs, owner, lock_request->range);

    if (!weakens) {
        reply(request, 0);
    } else if (!owner->lock) {
        wake_waiters(owner->file);
        reply(request, 0);
    } else {
        /* The release starts before the waiters wake, so that they too wait until the lines written
         * under the lock are committed. It never ends at once, so `owner` is still valid below. */
        request->restartable = false;
        lock_release(owner->lock, needed(owner), request_finally(request, on_released));
        wake_waiters(owner->file);
    }
}

static bool may_wait(const struct request *request)
{
    return lock_request_of(request)->block && !fuse_req_interrupted(request->fuse);
}

static void refuse_as_taken(struct request *request)
{
    reply(request, lock_request_of(request)->block ? -EINTR : -EAGAIN);
}

/* An owner that has lost its cluster-wide lock still has its ranges on this mount, so it takes the
 * lock again in a mode that covers them all. */
static enum lock_mode wanted(const struct lock_request *lock_request)
{
    return MAX(lock_request->range.mode, lock_ranges_strongest(&lock_request->owner->ranges));
}

static void on_file_locked(struct request *request)
{
    const struct lock_request *lock_request = lock_request_of(request);
    if (request->rc == -EWOULDBLOCK)
        refuse_as_taken(request);
    else if (request->rc < 0)
        reply(request, request->rc);
    else if (find_blocker(lock_request) ||
             lock_held(lock_request->owner->lock) < wanted(lock_request))
        attempt(request); /* Another owner, or another thread of this one, has been quicker. */
    else
        apply(request);
}

static void attempt(struct request *request)
{
    const struct lock_request *lock_request = lock_request_of(request);
    struct lock *lock = lock_request->owner->lock;
    request->restartable = may_wait(request);
    if (find_blocker(lock_request)) {
        release_surplus(lock_request->owner);
        if (!may_wait(request))
            refuse_as_taken(request);
        else if (would_deadlock(request->fs, lock_request))
            reply(request, -EDEADLK);
        else
            wait_here(request);
    } else if (lock && lock_request->range.mode != LOCK_NONE) {
        lock_set_share_holder(lock, request_share_holder(request));
        lock_set(lock, MAX(wanted(lock_request), lock_held(lock)), may_wait(request),
                 request_finally(request, on_file_locked));
    } else {
        apply(request);
    }
}

void record_lock_set(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                     struct flock *lock, int block)
{
    struct request *request = begin(fuse, number, info, lock);
    if (!request)
        return;
    lock_request_of(request)->block = block;
    attempt(request);
}

/* F_GETLK */

/* A lock on another host has no pid here, and covers the whole file. */
static void reply_with_conflict(struct request *request)
{
    const struct lock_request *lock_request = lock_request_of(request);
    const struct owner *blocker = find_blocker(lock_request);
    struct lock_range range = ALL_UNLOCKED;
    if (blocker)
        range = *lock_ranges_conflict(&blocker->ranges, lock_request->range);
    else if (lock_request->owner->lock && lock_request->range.mode != LOCK_NONE)
        range.mode = lock_held_elsewhere(lock_request->owner->lock);

    struct flock lock = {
        .l_type = range.mode == LOCK_EXCLUSIVE ? F_WRLCK : F_RDLCK,
        .l_start = (off_t)range.first,
        .l_len = range.last == INT64_MAX ? 0 : (off_t)(range.last - range.first + 1),
        .l_pid = blocker ? blocker->pid : 0,
    };
    if (range.mode != LOCK_EXCLUSIVE &&
        (range.mode == LOCK_NONE || lock_request->range.mode == LOCK_SHARED))
        lock.l_type = F_UNLCK;
    end(request);
    fuse_reply_lock(request_end(request), &lock);
}

void record_lock_get(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                     struct flock *lock)
{
    struct request *request = begin(fuse, number, info, lock);
    if (!request)
        return;
    const struct lock_request *lock_request = lock_request_of(request);
    if (lock_request->owner->lock && !find_blocker(lock_request))
        lock_refresh(lock_request->owner->lock, request_finally(request, reply_with_conflict));
    else
        reply_with_conflict(request);
}

/* Closing */

static void unlock_all(struct fs *fs, struct owner *owner)
{
    set_range(fs, owner, ALL_UNLOCKED);
    save_range(fs, owner, ALL_UNLOCKED);
    release_surplus(owner);
    owner->request_count++;
    wake_waiters(owner->file);
    owner->request_count--;
    free_if_idle(fs, owner);
}

void record_lock_on_flush(struct fs *fs, const struct fh *fh, uint64_t lock_owner)
{
    /* To the process, a rotated file and the live one are two files. */
    struct owner *owner = find_owner(find_file(fs, key_of(fh)), lock_owner);
    if (owner && owner->ranges.count && owner->fh->inode == fh->inode)
        unlock_all(fs, owner);
}

static struct owner *find_holder_through(const struct fs *fs, const struct fh *fh)
{
    const struct locked_file *file = find_file(fs, key_of(fh));
    struct owner *holder = NULL;
    if (file)
        DL_SEARCH_SCALAR(file->holders, holder, fh, fh);
    return holder;
}

/* This ends OFD locks, and also the POSIX locks of processes whose close() sent no FLUSH. */
void record_lock_on_release(struct fs *fs, const struct fh *fh)
{
    for (struct owner *holder; (holder = find_holder_through(fs, fh));)
        unlock_all(fs, holder);
}

void record_lock_stop(struct fs *fs)
{
    assert(!fs->serving && !fs->client);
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

/* The last change names the handle. Earlier ones may name a handle that has been closed. */
bool record_lock_restore(struct fs *fs, uint64_t key, struct codec *codec)
{
    struct saved_ranges saved = {.key = key};
    struct lock_ranges ranges = {0};
    struct range_change last = {0};
    for (struct range_change change; saved_ranges_next(codec, &change); saved.change_count++) {
        lock_ranges_set(&ranges, change.range, SIZE_MAX);
        last = change;
    }
    struct fh *fh = ranges.count ? fh_find(fs, last.fh) : NULL;
    if (!fh || find_owner(find_file(fs, key_of(fh)), last.owner)) {
        lock_ranges_set(&ranges, ALL_UNLOCKED, 0);
        return false;
    }

    struct owner *owner = obtain_owner(fs, fh, last.owner, key);
    owner->ranges = ranges;
    owner->saved = saved;
    owner->fh = fh;
    owner->pid = last.pid;
    owner->charge = session_charge(fs, BUDGET_LOCKS, last.user);
    charge_set(&owner->charge, ranges.count);
    DL_APPEND(owner->file->holders, owner);
    release_surplus(owner);
    return true;
}

/* Queries */

bool record_lock_any(const struct fs *fs, uint64_t chain)
{
    return find_file(fs, inode_number(inode_of_file(chain)));
}

struct lock_coverage record_lock_coverage(const struct fs *fs, const struct fh *fh,
                                          uint64_t lock_owner)
{
    const struct locked_file *file = find_file(fs, key_of(fh));
    struct lock_coverage coverage = {0};
    for (const struct owner *holder = file ? file->holders : NULL; holder; holder = holder->next) {
        if (holder->id == lock_owner || holder->fh == fh) {
            coverage.held |= lock_held(holder->lock) != LOCK_NONE;
            coverage.lost |= lock_lost(holder->lock);
        }
    }
    return coverage;
}
