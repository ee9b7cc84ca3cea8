/* The table of inodes under .from and .follow, which stream_lookup.c adds to. Any time or offset is
 * a valid START, so these cannot be computed like other inodes. They are numbered as they are
 * looked up, and kept until a while after the kernel forgets them. */
#pragma once

#include "fs/session.h"
#include "replication/client/streams/reader.h"

/* Where a START lies among the bytes of a FILE. */
struct stream_origin {
    uint64_t file; /* 0 until it has been searched for. */
    uint64_t position;
    bool found; /* If not, no record came at or after START, and this is where the file ended. */
    int32_t unclean_epoch; /* The partition's, at the time. */
};

/* A START directory, or a FILE in one. */
struct stream_name {
    uint64_t number;
    uint64_t lookups;
    char *path; /* From its partition. */
    struct start start;
    struct file_filter filter;
    struct attributes attributes; /* A FILE's as last seen, for fstat() once it is removed. */
    struct stream_origin origin; /* From from_file.c's last search. */

    uint64_t directory; /* Its number. */
    uint64_t alias; /* The number of its latest alias, or 0. */

    struct charge charge; /* To the user who first looked it up. */
    char *key;
    UT_hash_handle by_number, by_key;
    struct stream_name *prev, *next; /* Among the idle, which have no lookups. */
    struct stream_name *used_prev, *used_next; /* used_prev is NULL once it has been pruned. */
};

/* Finds or adds an entry of .from, .follow or a START, and counts one lookup of it. A name keeps
 * its inode number for as long as it selects the same records, so rotation does not change that. */
struct stream_name *stream_names_obtain(struct fs *fs, uid_t user, struct inode directory,
                                        const char *entry, struct start start,
                                        struct file_filter filter);

/* The path of such an entry from its partition. The caller frees it. */
char *stream_names_path(const struct fs *fs, struct inode directory, const char *entry);

/* FORGET. A number that is not in the table is ignored. */
void stream_names_forget(struct fs *fs, uint64_t number, uint64_t lookups);
void stream_names_free(struct fs *fs);

/* The kernel asks only about inodes that it has not forgotten, so there is one. */
struct stream_name *stream_names_find(const struct fs *fs, struct inode inode);

/* How to read a FILE, as root. The path lasts as long as the name. */
struct reader_options stream_names_options(const struct fs *fs, struct inode inode);

/* The mode, owner and times of a START or a FILE, given its partition's. */
struct attributes stream_names_attributes(const struct fs *fs, struct inode inode,
                                          struct attributes partition);

/* For resume.c. */
bool stream_names_restore(struct fs *fs, uint64_t number, struct codec *codec);
bool stream_names_has(const struct fs *fs, uint64_t number);
