/* OPEN, CREATE and READ of an ordinary file, for operations.c and names.c. Writing is in
 * append.h. */
#pragma once

#include "fs/request.h"

void file_open(struct request *request, struct fuse_file_info *info);

/* Answers a CREATE by opening `file`, with `request->flags`. `request->created` says whether this
 * request made it. */
void file_open_for_create(struct request *request, uint64_t file);

void file_read(struct request *request);

/* For resume.c. */
bool file_restore(struct fs *fs, uint64_t id, struct codec *codec);

/* Whether the mount may open a file there as `request->flags` asks. If not, this replies. */
bool file_check_rights(struct request *request, uint32_t partition);
