#include "fs/locks/locked_write.h"

#include "fs/locks/record_lock.h"
#include "fs/open_file.h"
#include "replication/client/locks/locks.h"

bool locked_write_admit(struct request *request)
{
    struct open_file *open_file = open_file_of(request->fh);
    struct lock_coverage coverage =
        record_lock_coverage(request->fs, request->fh, request->lock_owner);
    if (open_file->lock) {
        coverage.held |= lock_held(open_file->lock) != LOCK_NONE;
        coverage.lost |= lock_lost(open_file->lock);
    }

    /* A node loses all its locks at once, so a lock that is held was taken after any loss. */
    if (!coverage.held && (coverage.lost || open_file->lock_lost))
        return false;
    lock_note_write(open_file->handle, coverage.held);
    return true;
}
