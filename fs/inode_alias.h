/* Node ids for files whose bytes are generated on demand: the virtual files, and a file's .from.
 *
 * Each descriptor of such a file needs a size and a page cache of its own. But the kernel keeps one
 * of each for a node id, and fstat() does not tell us which descriptor it is about. So every LOOKUP
 * of such a name returns a new node id, an alias of the real inode:
 *
 *     LOOKUP    makes the alias, without content
 *     GETATTR   generates the content; one precedes every stat() and open()
 *     OPEN      freezes the content until the last RELEASE
 *     FORGET    frees the alias
 *
 * The kernel forgets only when it is short of memory or the name is used again. So of the aliases
 * that are not open, only the latest keep their content, for the OPEN that may follow.
 *
 * Programs never see an alias: st_ino is its target's, and so is `request->inode`. */
#pragma once

#include "fs/session.h"

/* Embedded in what virtual.c or from_file.c generates. */
struct alias_content {
    uint64_t size;
    int64_t mtime_ns;
    struct charge memory; /* To the user for whom it was generated. */
    void (*free)(struct alias_content *content);
};

struct inode_alias {
    uint64_t number;
    struct inode target;
    struct alias_content *content; /* Or NULL. It is fixed while `opens` is above 0. */
    uint32_t opens;
    bool forgotten; /* FORGET has overtaken a RELEASE, so the last close frees it. */
    struct charge charge; /* To the user who looked it up. */
    UT_hash_handle hh;
    struct inode_alias *prev, *next; /* Among the idle, which have content and are not open. */
};

/* Makes room for content that is being generated for `user` to take so many bytes in all. Returns 0
 * or -ENOMEM. */
int alias_content_reserve(struct fs *fs, struct alias_content *content, uid_t user, size_t bytes,
                          struct problem *problem);

/* `content` may be NULL. */
void alias_content_free(struct alias_content *content);

/* An alias of a stream takes over one of the lookups of its stream_name. */
struct inode_alias *inode_alias_create(struct fs *fs, uid_t user, struct inode target);

/* NULL unless `number` is an alias. */
struct inode_alias *inode_alias_find(const struct fs *fs, uint64_t number);

/* Takes over `content`, and frees what it replaces. The alias must not be open. */
void inode_alias_set_content(struct fs *fs, struct inode_alias *alias,
                             struct alias_content *content);

/* Returns 0 or -ESTALE. Each success needs an inode_alias_close(). */
int inode_alias_open(struct fs *fs, struct inode_alias *alias);
void inode_alias_close(struct fs *fs, struct inode_alias *alias);

/* The kernel has forgotten it, or never heard of it. */
void inode_alias_forget(struct fs *fs, struct inode_alias *alias);
void inode_alias_free_all(struct fs *fs);

/* Restarts. The content of an open alias is saved with each of its file handles. */

bool inode_alias_restore(struct fs *fs, uint64_t number, struct codec *codec);
void alias_content_code(struct codec *codec, struct alias_content *content);

/* Opens a restored alias, and takes over the decoded content. NULL if there is no such alias. */
struct inode_alias *inode_alias_reopen(struct fs *fs, uint64_t number,
                                       struct alias_content *content);
