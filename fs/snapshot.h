/* Files whose bytes are worked out when they are used: the virtual files, and a file's .from.
 *
 * fstat() does not tell us which descriptor it is about, and the kernel keeps one size and one page
 * cache for each node id. So each LOOKUP of such a name gets a node id of its own, a snapshot. The
 * GETATTR that precedes every stat() and open() gives it its content, which then stands for as long
 * as it is open. st_ino is that of the name, its subject, and so are the inodes of requests. */
#pragma once

#include "fs/request.h"

/* The start of what virtual.c or replay.c has made. */
struct content {
    uint64_t size;
    int64_t mtime_ns;
    void (*free)(struct content *content);
};

struct snapshot {
    uint64_t number;
    struct inode subject;
    struct content *content; /* NULL before the first GETATTR. */
    uint32_t opens;
    bool forgotten; /* FORGET has overtaken a RELEASE. */
    UT_hash_handle hh;
};

/* Answers a LOOKUP. A snapshot of a stream takes over one of the lookups of its name. */
void snapshot_reply_entry(struct request *request, struct inode subject);

/* NULL unless `number` is a snapshot's. */
struct snapshot *snapshot_find(const struct fs *fs, uint64_t number);

/* Answers a GETATTR. */
void snapshot_get_attributes(struct request *request);

/* The last step of making `request->content`. It answers that GETATTR. */
void snapshot_on_content(struct request *request);

/* Each successful snapshot_open() needs a snapshot_close(). On false, it has replied. */
bool snapshot_open(struct request *request);
void snapshot_close(struct fs *fs, struct snapshot *snapshot);

/* Answers FORGET for every kind of inode. */
void snapshot_forget(fuse_req_t fuse, fuse_ino_t number, uint64_t lookups);
void snapshot_free_all(struct fs *fs);
