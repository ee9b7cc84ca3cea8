/* FUSE's file handle: what `fuse_file_info.fh` names from OPEN to RELEASE. There is one for each
 * open file description, so duplicated and inherited descriptors share it. Each module that opens
 * something embeds one in a struct of its own.
 *
 * The kernel knows it by the unique of its OPEN, which means the same to the next node. */
#pragma once

#include "fs/session.h"

struct fh;
struct request;

struct fh_type {
    void (*close)(struct fs *fs, struct fh *fh); /* Frees the struct that embeds it. */

    /* How the rest of that struct is saved. */
    enum saved_kind saved;
    void (*code)(struct codec *codec, struct fh *fh);
};

struct fh {
    /* The module sets these two. */
    const struct fh_type *type;
    uint64_t inode;

    struct fs *fs;
    uint64_t id;
    struct cursor_hold *cursor_hold; /* NULL unless it serves `isrfs consume`. */
    bool polled; /* See poller.h. */
    struct charge charge; /* To the user who opened it. */
    struct ledger_change change;
    UT_hash_handle hh; /* In `fs->file_handles`. */
};

/* Replies to OPEN or OPENDIR, or with `entry` to CREATE. It takes over `fh`: RELEASE closes that,
 * or this does if the reply fails. The request must have reserved a descriptor. */
void fh_reply_open(struct request *request, struct fh *fh, struct fuse_file_info *info,
                   const struct fuse_entry_param *entry);

/* Call it whenever what `code` covers changes. It is saved before the next reply. */
void fh_save(struct fh *fh);

/* Restoring takes two steps. The first fills in a zeroed struct through `code`, and returns false
 * if that fails. The module then finds again what it pointed to, and adds it. */
bool fh_decode(struct fs *fs, struct fh *fh, const struct fh_type *type, uint64_t id,
               struct codec *codec);
void fh_add(struct fh *fh);

/* Takes it out of the table and the ledger, and closes it. */
void fh_close(struct fh *fh);

/* NULL if there is none. */
struct fh *fh_find(const struct fs *fs, uint64_t id);

/* resume.c has turned away the requests whose handles are gone. */
struct fh *fh_of(fuse_req_t fuse, const struct fuse_file_info *info);
