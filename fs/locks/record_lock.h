/* fcntl() locks, POSIX and OFD, which the kernel leaves wholly to us. operations.c passes the
 * requests on. Ranges exclude each other on this mount; towards other hosts each owner locks the
 * whole file.
 *
 * An owner is a process or, for an OFD lock, an open file description; the kernel does not say
 * which. Nor does it unlock on close(). But a process names itself in FLUSH, and a description
 * ends with RELEASE. */
#pragma once

#include "fs/fh.h"

struct flock;

void record_lock_get(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                     struct flock *lock);
void record_lock_set(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                     struct flock *lock, int block);

/* FLUSH: a process has closed a descriptor, which ends all its locks on that file. */
void record_lock_on_flush(struct fs *fs, const struct fh *fh, uint64_t lock_owner);

/* RELEASE, before `fh` is freed. */
void record_lock_on_release(struct fs *fs, const struct fh *fh);

/* Whether anyone on this mount holds or awaits a lock on the rotation chain. */
bool record_lock_any(const struct fs *fs, uint64_t chain);

struct lock_coverage {
    bool held, lost;
};

/* Of the locks that cover a write: those of its process, and those taken through its descriptor. */
struct lock_coverage record_lock_coverage(const struct fs *fs, const struct fh *fh,
                                          uint64_t lock_owner);

/* After the mount has stopped serving: fails the waiters, and forgets every lock. */
void record_lock_stop(struct fs *fs);

/* For resume.c, once the file handles are restored. */
bool record_lock_restore(struct fs *fs, uint64_t key, struct codec *codec);
