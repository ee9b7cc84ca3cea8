#include "fs/locked_write.h"

#include "fs/file.h"
#include "fs/record_lock.h"
#include "replication/client/locks/locks.h"

bool locked_write_admit(struct request *request)
{
    struct open_file *open_file = open_file_of(request->opened);
    struct lock_standing standing =
        record_lock_standing(request->fs, request->opened, request->lock_owner);
    if (open_file->lock) {
        standing.held |= lock_held(open_file->lock) != LOCK_NONE;
        standing.lost |= lock_lost(open_file->lock);
    }

    /* A node loses all its locks at once, so one that is held was taken since. */
    if (!standing.held && (standing.lost || open_file->lock_lost)) {
        struct problem problem;
        lock_explain_loss(&problem);
        request_refuse_with(request, NULL, &problem);
        return false;
    }
    lock_note_write(open_file->handle, standing.held);
    return true;
}
