/* The words that `isrfs mount -o` takes. */
#pragma once

#include "replication/base/memory.h"
#include "replication/base/problem.h"

/* A zeroed one has no options. */
struct mount_options {
    struct buffer passed; /* Those that libfuse gets, with a comma before each. */
    bool allow_other;
    bool allow_root;
    uint64_t wait_ms; /* For the node's address. */
};

/* Adds a comma-separated list. Returns 0, or -EINVAL for an unknown word. */
int mount_options_add(struct mount_options *options, const char *list, struct problem *problem);

/* What mount_point_attach() takes. The caller frees it. */
char *mount_options_text(const struct mount_options *options, bool mounted_by_root);
