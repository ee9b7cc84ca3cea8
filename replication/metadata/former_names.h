/* The names that a file has borne and lost. A mirror sees its source only now and then, and learns
 * from these which of its cursors a file belongs to. No I/O.
 *
 * Checksums stand for the names, so that a file's size in memory and in a snapshot is bounded. A
 * name that it bore while rotated counts as another, since that brings no successor with it. */
#pragma once

#include "replication/base/codec.h"

enum { FORMER_NAMES_MAX = 4 };

struct former_name {
    uint32_t sum;
    uint32_t rename; /* The last of the file's renames that took this name from it, from 1. */
};

/* The first few, and the latest. The rest is 0. */
struct former_names {
    struct former_name at[FORMER_NAMES_MAX];
};

void former_names_add(struct former_names *names, const char *name, bool rotated);

/* Whether the file has lost this name since its former names were `earlier`. */
bool former_names_since(const struct former_names *names, const struct former_names *earlier,
                        const char *name, bool rotated);

static inline bool former_names_any(const struct former_names *names)
{
    return names->at[0].sum != 0;
}

/* Only for names of which there are any. */
void former_names_code(struct codec *codec, struct former_names *names);
