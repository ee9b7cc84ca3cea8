/* For `isrfs node add` and `replace`: adds a node to a running cluster and writes its directory.
 * Either both happen, or neither. */
#pragma once

#include "tools/lib/member_list.h"

struct add_node_options {
    const char *path; /* The directory that `isrfs init` made. */
    const char *mount_point;
    const char *address; /* NULL for that of the node replaced. */
    node_number replaced; /* Or 0. */
    bool witness;
    struct slice settings; /* Node settings as `key=value` lines. */
};

/* On success the new node is the last in `joined`. */
int add_node_run(const struct add_node_options *options, struct roster *joined, node_id *id,
                 struct problem *problem);
