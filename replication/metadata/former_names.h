/* The names that a file bore while it was live, and has lost since. A mirror sees its source only
 * now and then, and learns from these which of its cursors a file belongs to. No I/O.
 *
 * Checksums stand for the names, so that a file's size in memory and in a snapshot is bounded. */
#pragma once

#include "replication/base/codec.h"

enum { FORMER_NAMES_MAX = 4 };

/* The first few, and the latest. The rest is 0. */
struct former_names {
    uint32_t sums[FORMER_NAMES_MAX];
};

void former_names_add(struct former_names *names, const char *name);
bool former_names_has(const struct former_names *names, const char *name);

static inline bool former_names_any(const struct former_names *names)
{
    return names->sums[0] != 0;
}

/* Only for names of which there are any. */
void former_names_code(struct codec *codec, struct former_names *names);
