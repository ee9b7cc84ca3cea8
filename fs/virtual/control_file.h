/* An open .cluster/control, for virtual.c. It works like a socket: a control request is written to
 * it, and the answer is read back. control_protocol.h has the format of both. */
#pragma once

#include "fs/request.h"

void control_file_open(struct request *request);

/* Only collects the bytes. */
void control_file_write(struct request *request, struct slice bytes);

/* Runs what has been written, if anything has, and replies with the next part of the answer. If a
 * request ran in its write, it would hold the kernel's lock on the file, and every other command on
 * this host would queue behind it. */
void control_file_read(struct request *request);

/* For resume.c. */
bool control_file_restore(struct fs *fs, uint64_t id, struct codec *codec);
