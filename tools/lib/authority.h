/* A cluster's certificate authority, and the certificates that it signs, for bootstrap.c and `isrfs
 * renew`. Keys are P-256. */
#pragma once

#include "replication/net/identity.h"

#define AUTHORITY_KEY_FILE "ca.key"

struct credential {
    X509 *certificate;
    EVP_PKEY *key;
};

/* In seconds since 1970. */
struct validity {
    int64_t from_s;
    int64_t until_s;
};

/* Ten years, from a day ago: a host whose clock is behind still accepts it. */
struct validity authority_validity(int64_t now_s);

int authority_create(const char *cluster_id, struct validity validity, struct credential *out,
                     struct problem *problem);

/* Replaces the authority's certificate by one with the same key and name. On a problem it frees
 * the authority. */
int authority_extend(struct credential *authority, const char *cluster_id, struct validity validity,
                     struct problem *problem);

/* Makes a key and a certificate for one node. */
int authority_issue(const struct credential *authority, const char *cluster_id, node_number node,
                    struct validity validity, struct credential *out, struct problem *problem);

/* The same for a client. Its certificate is good only for dialing. */
int authority_issue_client(const struct credential *authority, const struct cluster *cluster,
                           client_id id, struct validity validity, struct credential *out,
                           struct problem *problem);

/* These append PEM text. */
void credential_format_certificate(struct buffer *text, const struct credential *credential);
void credential_format_key(struct buffer *text, const struct credential *credential);

void credential_free(struct credential *credential);
