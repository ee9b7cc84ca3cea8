/* Admits a client and writes its directory, for `isrfs client add`. */
#pragma once

#include "tools/lib/bootstrap.h"

struct add_client_options {
    const char *path; /* The directory that `isrfs init` made. */
    const char *name;
    const char *mount_point;
    const char *rules;
};

/* The name and the rules must be valid. If the cluster refuses, nothing is written. */
int add_client_run(const struct add_client_options *options, struct problem *problem);
