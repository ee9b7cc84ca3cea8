#include "replication/base/sha256.h"

#include <openssl/evp.h>

#include "replication/base/memory.h"

struct sha256 {
    EVP_MD_CTX *context;
};

/* TLS needs SHA-256 too, so OpenSSL can fail only for lack of memory: see memory.h. */
static void require(bool succeeded)
{
    if (!succeeded)
        abort();
}

struct sha256 *sha256_begin(void)
{
    struct sha256 *sha256 = memory_zeroed(sizeof *sha256);
    sha256->context = EVP_MD_CTX_new();
    require(sha256->context && EVP_DigestInit_ex(sha256->context, EVP_sha256(), NULL));
    return sha256;
}

void sha256_add(struct sha256 *sha256, struct slice bytes)
{
    require(EVP_DigestUpdate(sha256->context, bytes.data, bytes.size));
}

void sha256_end(struct sha256 *sha256, uint8_t digest[static SHA256_BYTES])
{
    require(EVP_DigestFinal_ex(sha256->context, digest, NULL));
    EVP_MD_CTX_free(sha256->context);
    free(sha256);
}
