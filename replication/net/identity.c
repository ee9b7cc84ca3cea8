#include "replication/net/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>
#include <string.h>
#include <time.h>

#include "replication/base/disk.h"

#define CLUSTER_PREFIX "isrfs "
#define NODE_PREFIX "node "
#define CLIENT_PREFIX "client "
#define COPY_AGAIN "copy it again from the directory that 'isrfs init' or 'isrfs renew' wrote"

enum { FIELD_BYTES_MAX = 64, PEM_BYTES_MAX = 64 * KIB };

static bool add_field(X509_NAME *subject, int field, const char *text)
{
    return X509_NAME_add_entry_by_NID(subject, field, MBSTRING_ASC, (const unsigned char *)text, -1,
                                      -1, 0);
}

bool identity_write(X509_NAME *subject, const struct identity *identity)
{
    char organization[FIELD_BYTES_MAX];
    char name[FIELD_BYTES_MAX] = "authority";
    snprintf(organization, sizeof organization, CLUSTER_PREFIX "%s", identity->cluster_id);
    if (identity->node)
        snprintf(name, sizeof name, NODE_PREFIX "%u", identity_number(identity));
    else if (identity->client)
        snprintf(name, sizeof name, CLIENT_PREFIX "%u %s", identity->client, identity->client_name);
    return add_field(subject, NID_organizationName, organization) &&
           add_field(subject, NID_commonName, name);
}

/* Returns what follows `prefix` in a field of the subject, or "". */
static const char *read_field(const X509 *certificate, int field, const char *prefix,
                              char text[static FIELD_BYTES_MAX])
{
    int size =
        X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), field, text, FIELD_BYTES_MAX);
    bool found =
        size > 0 && strlen(text) == (size_t)size && strncmp(text, prefix, strlen(prefix)) == 0;
    return found ? text + strlen(prefix) : "";
}

int64_t identity_expiry_s(const X509 *certificate)
{
    struct tm expiry;
    return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry) ? timegm(&expiry) : 0;
}

static bool read_node(const X509 *certificate, struct identity *out)
{
    char text[FIELD_BYTES_MAX];
    char *end;
    unsigned long node =
        strtoul(read_field(certificate, NID_commonName, NODE_PREFIX, text), &end, 10);
    if (*end || node < 1 || node > NODE_NUMBER_MAX)
        return false;
    out->node = node_id_of((node_number)node);
    out->lap = node_lap_of((node_number)node);
    return true;
}

static bool read_client(const X509 *certificate, struct identity *out)
{
    char text[FIELD_BYTES_MAX];
    char *end;
    unsigned long long id =
        strtoull(read_field(certificate, NID_commonName, CLIENT_PREFIX, text), &end, 10);
    if (*end != ' ' || id < CLIENT_ID_MIN || id > UINT32_MAX || !client_name_valid(end + 1))
        return false;
    out->client = (client_id)id;
    snprintf(out->client_name, sizeof out->client_name, "%s", end + 1);
    return true;
}

bool identity_read(const X509 *certificate, struct identity *out)
{
    char text[FIELD_BYTES_MAX];
    const char *id = read_field(certificate, NID_organizationName, CLUSTER_PREFIX, text);
    if (strlen(id) != CLUSTER_ID_BYTES || id[strspn(id, "0123456789abcdef")])
        return false;
    *out = (struct identity){.expiry_s = identity_expiry_s(certificate)};
    memcpy(out->cluster_id, id, sizeof out->cluster_id);
    return out->expiry_s != 0 && (read_node(certificate, out) || read_client(certificate, out));
}

/* Returns the file's content as a stream, or NULL. The memory is wiped when it is freed. */
static BIO *open_pem(const char *directory, const char *name, struct problem *problem)
{
    char *path = memory_format("%s/%s", directory, name);
    struct buffer content = {0};
    BIO *stream = NULL;
    int rc = disk_load(disk_posix(), path, PEM_BYTES_MAX, &content);
    if (rc < 0) {
        problem_set(problem, rc, "cannot read %s: %s", path, strerror(-rc));
        problem_remedy(problem, rc == -EACCES ? "run as the user who owns it" : COPY_AGAIN);
    } else {
        stream = BIO_new(BIO_s_mem());
        assert(stream);
        BIO_write(stream, content.data, (int)content.size);
    }
    if (content.data)
        OPENSSL_cleanse(content.data, content.size);
    buffer_free(&content);
    free(path);
    return stream;
}

static void explain_damage(const char *directory, const char *name, const char *kind,
                           struct problem *problem)
{
    ERR_clear_error();
    problem_set(problem, -EINVAL, "%s/%s does not hold %s in PEM form", directory, name, kind);
    problem_remedy(problem, COPY_AGAIN);
}

X509 *identity_load_certificate(const char *directory, const char *name, struct problem *problem)
{
    BIO *stream = open_pem(directory, name, problem);
    if (!stream)
        return NULL;
    X509 *certificate = PEM_read_bio_X509(stream, NULL, NULL, "");
    BIO_free(stream);
    if (!certificate)
        explain_damage(directory, name, "a certificate", problem);
    return certificate;
}

EVP_PKEY *identity_load_key(const char *directory, const char *name, struct problem *problem)
{
    BIO *stream = open_pem(directory, name, problem);
    if (!stream)
        return NULL;
    /* The empty passphrase keeps OpenSSL from asking for one at the terminal. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(stream, NULL, NULL, "");
    BIO_free(stream);
    if (!key)
        explain_damage(directory, name, "an unencrypted private key", problem);
    return key;
}
