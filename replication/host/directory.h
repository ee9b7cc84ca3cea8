/* A node directory, as `isrfs init` writes it: isrfs.conf, cluster.json, and the
 * node's certificate and key. */
#pragma once

#include "replication/base/cluster.h"

#define SETTINGS_FILE "isrfs.conf"
#define ADDRESS_FILE "address"

struct node_directory {
    node_id self; /* 0 for a client's. */
    node_number number;
    char address[ADDRESS_BYTES_MAX + 1]; /* The latest at which it knows itself to be. */
    char former_address[ADDRESS_BYTES_MAX + 1]; /* Where it listened when it was moved, or empty. */
    struct cluster cluster;
    struct node_settings settings; /* With `listen` filled in, and an absolute `data_dir`. */
};

/* Reads only isrfs.conf, on top of `settings`. */
int node_directory_read_settings(const char *directory, struct node_settings *settings,
                                 struct problem *problem);

/* Reads it, with `overrides` on top of isrfs.conf. It takes no lock and writes nothing. Relative
 * paths start from the node directory in isrfs.conf, and from the working one in `overrides`. */
int node_directory_read(const char *path, struct slice overrides, struct node_directory *out,
                        struct problem *problem);

/* For a node that was moved, so that its next start listens there. `former` may be empty. */
int node_directory_write_address(const char *path, node_number self, const char *address,
                                 const char *former, struct problem *problem);
