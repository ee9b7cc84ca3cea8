/* Open virtual files. Each open draws its view once, so all its reads see one moment. */
#pragma once

#include "fs/request.h"

void virtual_open(struct request *request, struct fuse_file_info *info);
void virtual_read(struct request *request);

/* `bytes` last only until this returns. */
void virtual_write(struct request *request, struct slice bytes);
