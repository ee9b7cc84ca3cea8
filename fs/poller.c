#include "fs/poller.h"

#include <unistd.h>

static void code(struct codec *codec, void *kh)
{
    codec_u64(codec, kh);
}

/* The kernel never changes the `kh` of an open file. */
void poller_save(struct fh *fh)
{
    if (fh->polled)
        return;
    fh->polled = true;
    const struct fuse_poll_in *poll = (const void *)(&fh->fs->pending.arriving->request + 1);
    ledger_encode(fh->fs->ledger, SAVED_POLLER, fh->id, code, &(uint64_t){poll->kh});
}

bool poller_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct {
        struct fuse_out_header header;
        uint64_t kh;
    } wakeup = {.header = {.len = sizeof wakeup, .error = FUSE_NOTIFY_POLL}};
    code(codec, &wakeup.kh);
    struct fh *fh = fh_find(fs, id);
    if (write(fs->options.device, &wakeup, sizeof wakeup) < 0 || !fh)
        return false;
    fh->polled = true;
    return true;
}
