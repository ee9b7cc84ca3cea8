/* New files and directories that are kept together or not at all. Only the owner can read what is
 * made. After a failure, further calls do nothing. */
#pragma once

#include <signal.h>

#include "replication/base/memory.h"
#include "replication/base/problem.h"

struct draft {
    struct drafted *made; /* Newest first. */
    struct problem problem; /* Its code is 0 until something fails. */
    sigset_t signals_before;
};

/* Signals wait until draft_end(), so that Ctrl-C leaves no half. */
void draft_begin(struct draft *draft);

/* Makes a directory, which must not exist. */
void draft_directory(struct draft *draft, const char *path);

/* Makes a directory and its parents, as far as they are missing. */
void draft_ensure_directory(struct draft *draft, const char *path);

/* Makes a file, which must not exist. It wipes and frees the content, which may be a key. */
void draft_file(struct draft *draft, const char *directory, const char *name,
                struct buffer *content);

/* Likewise a file that takes the place of any old one, once all of the draft is durable. It
 * belongs to the directory's owner, who may be running a node from it. */
void draft_replacement(struct draft *draft, const char *directory, const char *name,
                       struct buffer *content);

/* Makes everything durable, or on any failure removes it all and returns the first problem. */
int draft_end(struct draft *draft, struct problem *problem);
