/* The mtime of a virtual file: when this mount first rendered its present text. It must change when
 * the text does, or rsync and web servers would serve an old copy; and only then, or editors would
 * warn that the file has changed under them. */
#pragma once

#include "fs/session.h"

/* virtual.c has rendered this text. Returns its mtime, in ns. */
int64_t view_mtime_update(struct fs *fs, uint64_t inode, struct slice text);

void view_mtime_free_all(struct fs *fs);
