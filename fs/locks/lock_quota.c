#include "fs/locks/lock_quota.h"

/* A user who holds any lock. */
struct lock_user {
    uid_t uid;
    size_t count;
    UT_hash_handle hh;
};

static struct lock_user *find(const struct fs *fs, uid_t uid)
{
    struct lock_user *user;
    HASH_FIND(hh, fs->lock_users, &uid, sizeof uid, user);
    return user;
}

size_t lock_quota_room(const struct fs *fs, uid_t uid)
{
    const struct lock_user *user = find(fs, uid);
    return USER_LOCKS_MAX - (user ? MIN(user->count, USER_LOCKS_MAX) : 0);
}

void lock_quota_update(struct fs *fs, uid_t uid, size_t before, size_t after)
{
    if (before == after)
        return;
    struct lock_user *user = find(fs, uid);
    if (!user) {
        user = memory_zeroed(sizeof *user);
        user->uid = uid;
        HASH_ADD(hh, fs->lock_users, uid, sizeof uid, user);
    }
    assert(user->count >= before);
    user->count = user->count - before + after;
    if (user->count == 0) {
        HASH_DELETE(hh, fs->lock_users, user);
        free(user);
    }
}

void lock_quota_refuse(struct request *request, uid_t uid)
{
    struct problem problem;
    problem_set(&problem, -ENOLCK, "user %u already holds the most locks that one user may: %d",
                uid, USER_LOCKS_MAX);
    problem_remedy(&problem, "release some, or lock fewer and larger ranges");
    request_refuse_with(request, NULL, &problem);
}
