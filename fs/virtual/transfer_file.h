/* An open .cluster/transfer, for virtual.c and operations.c. transfer_protocol.h says how it is
 * used. */
#pragma once

#include "fs/request.h"

void transfer_file_open(struct request *request, bool writable);
void transfer_file_write(struct request *request, struct slice bytes);
void transfer_file_read(struct request *request);

/* TRANSFER_EXCHANGE, on a descriptor of any file. */
void transfer_file_ioctl(struct request *request, struct slice argument);

/* For resume.c. */
bool transfer_file_restore(struct fs *fs, uint64_t id, struct codec *codec);
