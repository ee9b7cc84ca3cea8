/* Finds what is wrong with a cluster, from one node's knowledge, for overview.c and metrics.c. No
 * I/O and no clock. */
#pragma once

#include "replication/client/cluster_status.h"

enum { FINDING_EXAMPLES_MAX = 3 };

/* One reason why the cluster is not healthy. Partitions with the same fault share a finding, so
 * there are at most a few for each node, however many partitions there are. */
struct finding {
    const char *kind; /* A fixed word, for scripts. */
    struct problem problem; /* Its code means nothing. */
    nodeset nodes; /* Those that need attention. */
    uint32_t partition_count;
    uint32_t example_count;
    const char *examples[FINDING_EXAMPLES_MAX]; /* Names of partitions, from the metadata. */
};

typedef void finding_fn(void *context, const struct finding *finding);

/* Passes each finding to `found`, which may be NULL, causes before their effects. Returns how many
 * there are. */
uint32_t health_assess(const struct metadata *metadata, const struct cluster_status *cluster,
                       finding_fn *found, void *context);

/* When the client's certificate expires: on a node the first of its mounts', and on a client this
 * host's own. 0 for one that is removed, as all others are to a client. */
int64_t health_client_expiry_s(const struct cluster_status *cluster,
                               const struct meta_client *client);
