/* Takes up a mount that an earlier node served: restores what the kernel still refers to, and
 * decides what becomes of each request that was left in the inbox. fs.c and device.c call it.
 *
 * Whatever could not be restored gives ESTALE from then on. */
#pragma once

#include "fs/keeper/inbox.h"
#include "fs/session.h"

/* Restores what the ledger holds. */
void resume_load(struct fs *fs);

/* Whether to give a request that was left to libfuse, as if it had just been read. */
bool resume_review(struct fs *fs, struct inbox_entry *entry);

/* Returns 0, or the negative errno to answer a request with that must not reach its operation. */
int resume_admit(const struct fs *fs, const struct fuse_in_header *request);
