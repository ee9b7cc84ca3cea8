/* Who a certificate says its holder is: the subject "O=isrfs CLUSTER-ID, CN=node ID". */
#pragma once

#include <openssl/types.h>

#include "replication/base/cluster.h"

/* The files of a node directory that TLS uses. */
#define AUTHORITY_CERTIFICATE_FILE "ca.pem"
#define NODE_CERTIFICATE_FILE "node.pem"
#define NODE_KEY_FILE "node.key"

struct identity {
    char cluster_id[CLUSTER_ID_BYTES + 1];
    node_id node;
    int64_t expiry_s; /* Since 1970. */
};

/* Fills in an empty subject. Node 0 is the cluster's authority. Returns whether it could. */
bool identity_write(X509_NAME *subject, const char *cluster_id, node_id node);

/* Returns whether the certificate names a node. It does not check who signed it. */
bool identity_read(const X509 *certificate, struct identity *out);

/* Since 1970; 0 if the date is malformed. */
int64_t identity_expiry_s(const X509 *certificate);

/* These read a PEM file. The caller frees the result, which is NULL on a problem. */
X509 *identity_load_certificate(const char *directory, const char *name, struct problem *problem);
EVP_PKEY *identity_load_key(const char *directory, const char *name, struct problem *problem);
