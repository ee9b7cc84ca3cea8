#include "tools/lib/authority.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

enum { DAY_S = 24 * 60 * 60, LIFE_DAYS = 3653, SERIAL_BITS = 127 };

/* A list of these ends with a NULL value. */
struct extension {
    int kind;
    const char *value;
};

static const struct extension authority_extensions[] = {
    {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
    {NID_key_usage, "critical,keyCertSign,cRLSign"},
    {NID_subject_key_identifier, "hash"},
    {0},
};

static const struct extension node_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"}, {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "serverAuth,clientAuth"}, {NID_subject_key_identifier, "hash"},
    {NID_authority_key_identifier, "keyid"},      {0},
};

static const struct extension client_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"},
    {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "clientAuth"},
    {NID_subject_key_identifier, "hash"},
    {NID_authority_key_identifier, "keyid"},
    {0},
};

static struct identity identity_of(const char *cluster_id, node_number node)
{
    struct identity identity = {.node = node_id_of(node), .lap = node_lap_of(node)};
    snprintf(identity.cluster_id, sizeof identity.cluster_id, "%s", cluster_id);
    return identity;
}

struct validity authority_validity(int64_t now_s)
{
    return (struct validity){now_s - DAY_S, now_s + (int64_t)LIFE_DAYS * DAY_S};
}

static bool set_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool done = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return done;
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool done = true;
    for (; done && extensions->value; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->kind, extensions->value);
        done = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return done;
}

/* Makes a certificate for the key in `out`, which may be `issuer`. */
static int certify(const struct credential *issuer, struct identity subject,
                   struct validity validity, struct credential *out, struct problem *problem)
{
    X509 *certificate = out->certificate = X509_new();
    if (certificate && out->key && X509_set_version(certificate, X509_VERSION_3) &&
        set_serial(certificate) && identity_write(X509_get_subject_name(certificate), &subject) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
        ASN1_TIME_set(X509_getm_notBefore(certificate), (time_t)validity.from_s) &&
        ASN1_TIME_set(X509_getm_notAfter(certificate), (time_t)validity.until_s) &&
        X509_set_pubkey(certificate, out->key) &&
        add_extensions(certificate, issuer->certificate,
                       subject.node     ? node_extensions
                       : subject.client ? client_extensions
                                        : authority_extensions) &&
        X509_sign(certificate, issuer->key, EVP_sha256()) > 0)
        return 0;

    credential_free(out);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    problem_set(problem, -ENOTSUP, "OpenSSL cannot make a P-256 certificate: %s",
                reason ? reason : "no reason given");
    return problem_remedy(problem, "check this host's openssl.cnf");
}

static EVP_PKEY *make_key(void)
{
    return EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
}

int authority_create(const char *cluster_id, struct validity validity, struct credential *out,
                     struct problem *problem)
{
    out->key = make_key();
    return certify(out, identity_of(cluster_id, 0), validity, out, problem);
}

int authority_extend(struct credential *authority, const char *cluster_id, struct validity validity,
                     struct problem *problem)
{
    X509_free(authority->certificate);
    return certify(authority, identity_of(cluster_id, 0), validity, authority, problem);
}

int authority_issue(const struct credential *authority, const char *cluster_id, node_id node,
                    struct validity validity, struct credential *out, struct problem *problem)
{
    assert(node >= 1 && node <= NODE_NUMBER_MAX);
    out->key = make_key();
    return certify(authority, identity_of(cluster_id, node), validity, out, problem);
}

int authority_issue_client(const struct credential *authority, const struct cluster *cluster,
                           client_id id, struct validity validity, struct credential *out,
                           struct problem *problem)
{
    struct identity subject = identity_of(cluster->id, 0);
    subject.client = id;
    memcpy(subject.client_name, cluster->client, sizeof subject.client_name);
    out->key = make_key();
    return certify(authority, subject, validity, out, problem);
}

/* Writing to memory fails only for lack of it. */
static void take_text(struct buffer *text, BIO *stream, bool written)
{
    assert(written);
    char *data;
    long size = BIO_get_mem_data(stream, &data);
    buffer_append(text, data, (size_t)size);
    BIO_free(stream);
}

void credential_format_certificate(struct buffer *text, const struct credential *credential)
{
    BIO *stream = BIO_new(BIO_s_mem());
    take_text(text, stream, stream && PEM_write_bio_X509(stream, credential->certificate));
}

void credential_format_key(struct buffer *text, const struct credential *credential)
{
    BIO *stream = BIO_new(BIO_s_mem());
    take_text(text, stream,
              stream &&
                  PEM_write_bio_PrivateKey(stream, credential->key, NULL, NULL, 0, NULL, NULL));
}

void credential_free(struct credential *credential)
{
    X509_free(credential->certificate);
    EVP_PKEY_free(credential->key);
    *credential = (struct credential){0};
}
