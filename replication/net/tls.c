#include "replication/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <time.h>

#include "replication/base/text.h"

/* AES-128-GCM is the fastest of these wherever the processor has AES instructions. */
#define CIPHER_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
#define SAME_INIT "every node's directory must come from the same run of 'isrfs init'"

enum { CHAIN_BYTES_MAX = 8 * KIB };

struct tls {
    SSL_CTX *context;
    struct identity self;
    X509 *authority;
};

static bool is_shut_out(const struct tls_peer *peer)
{
    const struct identity *identity = &peer->identity;
    uint32_t latest = peer->numbers.laps[identity->node];
    return identity->lap < latest ||
           (identity->lap == latest && nodeset_has(peer->shut_out, identity->node));
}

static int verify_peer(int trusted, X509_STORE_CTX *store)
{
    if (!trusted || X509_STORE_CTX_get_error_depth(store) > 0)
        return trusted;

    SSL *session = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct tls_peer *peer = SSL_get_app_data(session);
    if (!identity_read(X509_STORE_CTX_get0_cert(store), &peer->identity) ||
        strcmp(peer->identity.cluster_id, peer->cluster_id) != 0)
        X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
    else if (is_shut_out(peer))
        X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REVOKED);
    else if (peer->identity.client ? !SSL_is_server(session)
                                   : !nodeset_has(peer->allowed, peer->identity.node))
        X509_STORE_CTX_set_error(store, X509_V_ERR_HOSTNAME_MISMATCH);
    else
        return 1;
    return 0;
}

static const char *take_error(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "no reason given";
}

static bool configure(struct tls *tls, X509 *certificate, EVP_PKEY *key)
{
    SSL_CTX *context = tls->context = SSL_CTX_new(TLS_method());
    if (!context)
        return false;
    SSL_CTX_set_app_data(context, tls);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, verify_peer);
    SSL_CTX_set_verify_depth(context, 0);
    SSL_CTX_set_max_cert_list(context, CHAIN_BYTES_MAX);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);

    /* Without resumption, every connection shows a certificate that is valid now. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return SSL_CTX_set_num_tickets(context, 0) &&
           SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_ciphersuites(context, CIPHER_SUITES) &&
           X509_STORE_add_cert(SSL_CTX_get_cert_store(context), tls->authority) &&
           SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key);
}

/* Dates are left to the handshakes: a node whose clock is wrong still serves what it holds. */
static const char *mismatch(struct tls *tls, X509 *certificate, EVP_PKEY *key,
                            const char *cluster_id, node_number self)
{
    if (!identity_read(certificate, &tls->self) || strcmp(tls->self.cluster_id, cluster_id) != 0)
        return "is not of this cluster";
    if (identity_number(&tls->self) != self)
        return self ? "belongs to another node" : "is not a client's";
    if (X509_verify(certificate, X509_get0_pubkey(tls->authority)) != 1)
        return "was not signed by " AUTHORITY_CERTIFICATE_FILE;
    if (X509_check_private_key(certificate, key) != 1)
        return "does not match " NODE_KEY_FILE;
    return NULL;
}

int tls_open(const char *directory, const char *cluster_id, node_number self, struct tls **out,
             struct problem *problem)
{
    struct tls *tls = memory_zeroed(sizeof *tls);
    tls->authority = identity_load_certificate(directory, AUTHORITY_CERTIFICATE_FILE, problem);
    X509 *certificate = tls->authority
                            ? identity_load_certificate(directory, NODE_CERTIFICATE_FILE, problem)
                            : NULL;
    EVP_PKEY *key = certificate ? identity_load_key(directory, NODE_KEY_FILE, problem) : NULL;
    const char *fault = key ? mismatch(tls, certificate, key, cluster_id, self) : NULL;

    int rc = key ? 0 : problem->code;
    if (fault) {
        ERR_clear_error();
        problem_set(problem, -EKEYREJECTED, "%s/" NODE_CERTIFICATE_FILE " %s", directory, fault);
        rc = problem_remedy(problem, "copy this node's certificates and key again from the "
                                     "directory that 'isrfs init' or 'isrfs renew' wrote");
    } else if (key && !configure(tls, certificate, key)) {
        problem_set(problem, -ENOTSUP, "OpenSSL cannot set up TLS 1.3: %s", take_error());
        rc = problem_remedy(problem, "check this host's openssl.cnf");
    }
    EVP_PKEY_free(key);
    X509_free(certificate);
    if (rc < 0)
        tls_close(tls);
    else
        *out = tls;
    return rc;
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    SSL_CTX_free(tls->context);
    X509_free(tls->authority);
    free(tls);
}

static bool in_date(const X509 *certificate)
{
    return X509_cmp_timeframe(NULL, X509_get0_notBefore(certificate),
                              X509_get0_notAfter(certificate)) == 0;
}

static int check_successor(const struct tls *tls, const struct tls *next, const char *directory,
                           struct problem *problem)
{
    if (EVP_PKEY_eq(X509_get0_pubkey(tls->authority), X509_get0_pubkey(next->authority)) != 1) {
        problem_set(problem, -EKEYREJECTED,
                    "%s/" AUTHORITY_CERTIFICATE_FILE " is another authority's", directory);
        return problem_remedy(problem, "copy the three files that 'isrfs renew' lists");
    }
    if (next->self.client != tls->self.client) {
        problem_set(problem, -EKEYREJECTED, "%s/" NODE_CERTIFICATE_FILE " is another client's",
                    directory);
        return problem_remedy(problem, "mount again to change to that client");
    }
    if (in_date(next->authority) && in_date(SSL_CTX_get0_certificate(next->context)))
        return 0;
    problem_set(problem, -EKEYEXPIRED, "%s/%s has expired, or is not yet valid", directory,
                in_date(next->authority) ? NODE_CERTIFICATE_FILE : AUTHORITY_CERTIFICATE_FILE);
    return problem_remedy(problem, "check the clock, and copy the files that 'isrfs renew' lists");
}

int tls_reload(struct tls *tls, const char *directory, struct problem *problem)
{
    struct tls *next = NULL;
    int rc = tls_open(directory, tls->self.cluster_id, identity_number(&tls->self), &next, problem);
    if (rc == 0)
        rc = check_successor(tls, next, directory, problem);
    if (rc == 0) {
        /* Sessions keep their context alive, and old and new contexts both lead back to `tls`. */
        struct tls old = *tls;
        *tls = *next;
        *next = old;
        SSL_CTX_set_app_data(tls->context, tls);
    }
    ERR_clear_error();
    tls_close(next);
    return rc;
}

const struct identity *tls_identity(const struct tls *tls)
{
    return &tls->self;
}

int64_t tls_expiry_s(const struct tls *tls)
{
    return MIN(tls->self.expiry_s, identity_expiry_s(tls->authority));
}

SSL *tls_session(const struct tls *tls, bool dialing, struct tls_peer *peer)
{
    SSL *session = SSL_new(tls->context);
    assert(session);
    memcpy(peer->cluster_id, tls->self.cluster_id, sizeof peer->cluster_id);
    SSL_set_app_data(session, peer);
    if (dialing)
        SSL_set_connect_state(session);
    else
        SSL_set_accept_state(session);
    return session;
}

static void explain_verify_result(const SSL *session, long verify_result, const char *who,
                                  struct problem *problem)
{
    const struct tls_peer *peer = SSL_get_app_data(session);
    const struct tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(session));
    if (verify_result == X509_V_ERR_CERT_HAS_EXPIRED &&
        identity_expiry_s(tls->authority) <= time(NULL)) {
        problem_set(problem, -EKEYEXPIRED,
                    "%s cannot be trusted: this node's " AUTHORITY_CERTIFICATE_FILE " has expired",
                    who);
        problem_remedy(problem, RENEWAL_REMEDY);
    } else if (verify_result == X509_V_ERR_CERT_HAS_EXPIRED) {
        problem_set(problem, -EKEYEXPIRED, "%s has a certificate that has expired", who);
        problem_remedy(problem, "if this host's clock is right, " RENEWAL_REMEDY);
    } else if (verify_result == X509_V_ERR_CERT_NOT_YET_VALID) {
        problem_set(problem, -EKEYEXPIRED, "%s has a certificate that is not yet valid", who);
        problem_remedy(problem, "set this host's clock");
    } else if (verify_result == X509_V_ERR_CERT_REVOKED) {
        problem_set(problem, -EPERM, "%s has the certificate of node %u, which was removed", who,
                    identity_number(&peer->identity));
        problem_remedy(problem, "stop that node, and delete its directory");
    } else if (verify_result == X509_V_ERR_HOSTNAME_MISMATCH) {
        problem_set(problem, -ENXIO, "%s has the certificate of node %u, %s", who,
                    identity_number(&peer->identity),
                    SSL_is_server(session) ? "which is not a peer of this one" : "the wrong node");
        problem_remedy(problem, "mount each node directory once, at the address that 'isrfs init' "
                                "gave it");
    } else {
        problem_set(problem, -EKEYREJECTED, "%s has a certificate that is not this cluster's (%s)",
                    who, X509_verify_cert_error_string(verify_result));
        problem_remedy(problem, SAME_INIT);
    }
}

static void explain_alert(const SSL *session, int alert, const char *who, struct problem *problem)
{
    const struct tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(session));
    if (alert == SSL_AD_CERTIFICATE_EXPIRED) {
        problem_set(
            problem, -EKEYREVOKED, "%s says that this %s's certificate, good until %s, has expired",
            who, tls->self.client ? "client" : "node", text_time(tls->self.expiry_s * 1000).text);
        problem_remedy(problem, "%s",
                       tls->self.expiry_s <= time(NULL)
                           ? RENEWAL_REMEDY
                           : "check that host's clock, and its " AUTHORITY_CERTIFICATE_FILE);
    } else if (alert == SSL_AD_CERTIFICATE_REVOKED) {
        problem_set(problem, TLS_DISOWNED, "%s says that this node was removed", who);
        problem_remedy(problem, "check .cluster/nodes on another node");
    } else {
        problem_set(problem, -EACCES, "%s turned this node away (TLS alert: %s)", who,
                    SSL_alert_desc_string_long(alert));
        problem_remedy(problem, "%s",
                       alert == SSL_AD_UNKNOWN_CA ? SAME_INIT : "its own log says why");
    }
}

void tls_explain(const SSL *session, const char *who, struct problem *problem)
{
    unsigned long error = ERR_peek_error();
    int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
    const char *text = take_error();
    long verify_result = SSL_get_verify_result(session);

    if (verify_result != X509_V_OK) {
        explain_verify_result(session, verify_result, who, problem);
    } else if (reason >= SSL_AD_REASON_OFFSET) {
        explain_alert(session, reason - SSL_AD_REASON_OFFSET, who, problem);
    } else if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) {
        problem_set(problem, -ENOKEY, "%s showed no certificate", who);
        problem_remedy(problem, "only this cluster's nodes can use this port");
    } else if (SSL_get0_peer_certificate(session)) {
        problem_set(problem, -EBADMSG, "what %s sent was damaged on the way (%s)", who, text);
        problem_remedy(problem, "if this recurs, check the network and both hosts' memory");
    } else {
        problem_set(problem, -EPROTOTYPE, "%s does not speak TLS 1.3 (%s)", who, text);
        problem_remedy(problem, "%s",
                       SSL_is_server(session) ? "only this cluster's nodes can use this port"
                                              : "check which program has that port");
    }
}
