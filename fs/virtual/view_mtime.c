#include "fs/virtual/view_mtime.h"

#include <time.h>

#include "fs/tree.h"
#include "replication/base/checksum.h"

struct view_mtime {
    uint64_t inode;
    uint32_t checksum;
    int64_t since_ns;
    UT_hash_handle hh;
};

/* Those of removed partitions, or without `metadata` all. */
static void drop_removed(struct fs *fs, const struct metadata *metadata)
{
    struct view_mtime *mtime;
    struct view_mtime *next;
    HASH_ITER(hh, fs->view_mtimes, mtime, next) {
        if (!metadata || !tree_exists(metadata, inode_from_number(mtime->inode))) {
            HASH_DELETE(hh, fs->view_mtimes, mtime);
            free(mtime);
        }
    }
}

void view_mtime_free_all(struct fs *fs)
{
    drop_removed(fs, NULL);
}

int64_t view_mtime_update(struct fs *fs, uint64_t inode, struct slice text)
{
    const struct metadata *metadata = session_metadata(fs);
    if (HASH_COUNT(fs->view_mtimes) >
        (HASH_CNT(by_id, metadata->partitions) + 1) * INODE_ENTRIES_MAX)
        drop_removed(fs, metadata);

    struct view_mtime *mtime;
    HASH_FIND(hh, fs->view_mtimes, &inode, sizeof inode, mtime);
    if (!mtime) {
        mtime = memory_zeroed(sizeof *mtime);
        mtime->inode = inode;
        HASH_ADD(hh, fs->view_mtimes, inode, sizeof mtime->inode, mtime);
    }
    uint32_t sum = checksum(0, text.data, text.size);
    if (!mtime->since_ns || mtime->checksum != sum) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        mtime->checksum = sum;
        mtime->since_ns = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    }
    return mtime->since_ns;
}
