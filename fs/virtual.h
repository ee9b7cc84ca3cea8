/* Virtual files. Each is drawn once for a snapshot, so its size and all its reads see one moment.
 */
#pragma once

#include "fs/request.h"

/* Makes `request->content`, and goes on to snapshot_on_content(). */
void virtual_draw(struct request *request);

void virtual_open(struct request *request, struct fuse_file_info *info);
void virtual_read(struct request *request);

/* `bytes` last only until this returns. */
void virtual_write(struct request *request, struct slice bytes);

void virtual_free(struct fs *fs);
