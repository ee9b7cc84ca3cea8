/* GETATTR, OPEN, READ and WRITE of the files in .state and .cluster, for operations.c. view.h has
 * their texts. Each is rendered once for an alias, so its size and all its reads see one moment. */
#pragma once

#include "fs/request.h"

/* For a GETATTR: renders the text as `request->content`, and ends in attributes_reply_alias(). */
void virtual_render(struct request *request);

void virtual_open(struct request *request, struct fuse_file_info *info);
void virtual_read(struct request *request);

/* `bytes` last only until this returns. */
void virtual_write(struct request *request, struct slice bytes);

/* For resume.c. */
bool virtual_restore(struct fs *fs, uint64_t id, struct codec *codec);
