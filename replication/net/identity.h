/* Who a certificate says its holder is: the subject "O=isrfs CLUSTER-ID, CN=node ID", or for a
 * client "CN=client ID NAME". */
#pragma once

#include <openssl/types.h>

#include "replication/base/client_id.h"
#include "replication/base/cluster.h"

/* The files of a node directory that TLS uses. */
#define AUTHORITY_CERTIFICATE_FILE "ca.pem"
#define NODE_CERTIFICATE_FILE "node.pem"
#define NODE_KEY_FILE "node.key"

struct identity {
    char cluster_id[CLUSTER_ID_BYTES + 1];
    node_id node; /* 0 for a client, and for the authority. */
    uint32_t lap;
    client_id client;
    char client_name[CLIENT_NAME_BYTES_MAX + 1];
    int64_t expiry_s; /* Since 1970. */
};

static inline node_number identity_number(const struct identity *identity)
{
    return node_number_at(identity->node, identity->lap);
}

/* Fills in an empty subject. With neither a node nor a client, it is the authority's. Returns
 * whether it could. */
bool identity_write(X509_NAME *subject, const struct identity *identity);

/* Returns whether the certificate names a node or a client. It does not check who signed it. */
bool identity_read(const X509 *certificate, struct identity *out);

/* Since 1970; 0 if the date is malformed. */
int64_t identity_expiry_s(const X509 *certificate);

/* These read a PEM file. The caller frees the result, which is NULL on a problem. */
X509 *identity_load_certificate(const char *directory, const char *name, struct problem *problem);
EVP_PKEY *identity_load_key(const char *directory, const char *name, struct problem *problem);
