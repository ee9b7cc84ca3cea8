/* OPEN, READ and POLL of the files under .from and .follow, for operations.c. A file's .from is
 * passed on to from_file.c. The others have no size, and read much like pipes. But programs take a
 * regular file to be seekable, so a reader may seek forwards, or back into what it has just
 * read. */
#pragma once

#include "fs/request.h"

void stream_open(struct request *request, struct fuse_file_info *info);

/* `request->flags` are the descriptor's. */
void stream_read(struct request *request);

/* Answers for every kind of file, since one ENOSYS would turn poll off for the whole mount. */
void stream_poll(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                 struct fuse_pollhandle *poller);

/* For resume.c. */
bool stream_restore(struct fs *fs, uint64_t id, struct codec *codec);
