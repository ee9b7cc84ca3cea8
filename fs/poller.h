/* Wakes the callers of poll() after a restart. Each sleeps until the kernel is told its handle's
 * `kh`, and libfuse's copy of that has gone with the last node. Once woken, the kernel polls again.
 */
#pragma once

#include "fs/fh.h"

/* Call it for a POLL that is arriving and asks to be notified. */
void poller_save(struct fh *fh);

/* For resume.c, once the file handles are restored. One that is gone is woken too, to fail. */
bool poller_restore(struct fs *fs, uint64_t id, struct codec *codec);
