/* Virtual files. Each is drawn once for a snapshot, so its size and all its reads see one moment.
 */
#pragma once

#include "fs/request.h"

/* Makes `request->content`, and goes on to attributes_reply_alias(). */
void virtual_render(struct request *request);

void virtual_open(struct request *request, struct fuse_file_info *info);
void virtual_read(struct request *request);

/* `bytes` last only until this returns. */
void virtual_write(struct request *request, struct slice bytes);
