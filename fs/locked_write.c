#include "fs/locked_write.h"

#include "fs/file.h"
#include "fs/record_lock.h"
#include "replication/client/locks/locks.h"

bool locked_write_admit(struct request *request)
{
    struct descriptor *descriptor = file_descriptor(request->opened);
    struct lock_standing standing =
        record_lock_standing(request->fs, request->opened, request->lock_owner);
    if (descriptor->lock) {
        standing.held |= lock_held(descriptor->lock) != LOCK_NONE;
        standing.lost |= lock_lost(descriptor->lock);
    }

    /* A node loses all its locks at once, so one that is held was taken since. */
    if (!standing.held && (standing.lost || descriptor->lock_lost)) {
        struct problem problem;
        lock_explain_loss(&problem);
        request_refuse_with(request, NULL, &problem);
        return false;
    }
    lock_note_write(descriptor->handle, standing.held);
    return true;
}
