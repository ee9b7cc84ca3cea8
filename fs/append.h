/* WRITE, FLUSH and FSYNC of an ordinary file, for operations.c. It decides what a write reports,
 * and which close() sends a partial line. The kernel sends one write at a time for each file, under
 * its inode lock. */
#pragma once

#include "fs/request.h"

struct open_file;

/* `bytes` last only until this returns. */
void append_write(struct request *request, struct slice bytes);
void append_refuse_lost_lock(struct request *request, struct slice bytes);

void append_flush(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info);
void append_sync(fuse_req_t fuse, fuse_ino_t number, int data_only, struct fuse_file_info *info);
void append_allocate(fuse_req_t fuse, fuse_ino_t number, int mode, off_t position, off_t size,
                     struct fuse_file_info *info);

/* The part of an open_file that this module keeps. */
void append_code(struct codec *codec, struct open_file *open_file);

/* For resume.c: a process died while there was no node, or a write will never be carried out. */
void append_note_killed(struct open_file *open_file, uint64_t lock_owner);
void append_note_lost_write(struct open_file *open_file);

/* If the last node has taken or refused this write, sees to its reply and returns true. */
bool append_resume(struct request *request, struct slice bytes);
