/* New files and directories that are kept together or not at all, for the subcommands that write
 * keys. Only the owner can read what is made. After a failure, further calls do nothing. */
#pragma once

#include <signal.h>

#include "replication/base/memory.h"
#include "replication/base/problem.h"

struct staged_files {
    struct staged_path *made; /* Newest first. */
    struct problem problem; /* Its code is 0 until something fails. */
    sigset_t signals_before;
};

/* Signals are blocked until staged_files_end(), so that Ctrl-C leaves nothing half made. */
void staged_files_begin(struct staged_files *staged);

/* Makes a directory, which must not exist. */
void staged_files_directory(struct staged_files *staged, const char *path);

/* Makes a directory and its parents, as far as they are missing. */
void staged_files_ensure_directory(struct staged_files *staged, const char *path);

/* Makes a file, which must not exist. It wipes and frees the content, which may be a key. */
void staged_files_file(struct staged_files *staged, const char *directory, const char *name,
                       struct buffer *content);

/* The same for a file that replaces any old one, once all that is staged is durable. It belongs to
 * the directory's owner, who may be running a node from it. */
void staged_files_replacement(struct staged_files *staged, const char *directory, const char *name,
                              struct buffer *content);

/* Makes everything durable, or on any failure removes it all and returns the first problem. */
int staged_files_end(struct staged_files *staged, struct problem *problem);
