/* A cluster as `isrfs init` founded it. Every node directory holds it in cluster.json, and the
 * metadata starts from it. */
#pragma once

#include "replication/base/client_id.h"
#include "replication/base/roster.h"
#include "replication/base/settings.h"

enum { CLUSTER_ID_BYTES = 32, CLUSTER_HOME_BYTES_MAX = 96 };

#define RENEWAL_REMEDY "run 'isrfs renew DIR', copy the files that it lists, and send SIGHUP"

struct cluster {
    char id[CLUSTER_ID_BYTES + 1]; /* Random, in hexadecimal. */
    int64_t founded_ns;
    uint32_t node_count; /* The ids are 1 to this. The first VOTERS_MAX vote. */
    char address[NODES_MAX + 1][ADDRESS_BYTES_MAX + 1]; /* By node id. */
    struct settings_patch defaults;

    /* Where `isrfs init` wrote it, for the commands that errors suggest. May be empty. */
    char home[CLUSTER_HOME_BYTES_MAX + 1];

    /* Only in the directory of a node that was added later, and perhaps of a client: the members as
     * of then. */
    struct roster joined;

    char client[CLIENT_NAME_BYTES_MAX + 1]; /* Its name, in a client's directory. Else empty. */
};

/* Of the node whose directory it is from. */
static inline uint32_t cluster_lap(const struct cluster *cluster, node_id self)
{
    return cluster->joined.numbers.laps[self];
}

/* The members, as far as cluster.json knows them. */
void cluster_roster(const struct cluster *cluster, struct roster *roster);
