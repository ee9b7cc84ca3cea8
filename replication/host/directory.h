/* A node directory, as `isrfs init` writes it: isrfs.conf, cluster.json, and the
 * node's certificate and key. */
#pragma once

#include "replication/base/cluster.h"

#define SETTINGS_FILE "isrfs.conf"

struct node_directory {
    node_id self; /* 0 for a client's. */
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
