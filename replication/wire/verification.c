#include "replication/wire/verification.h"

void verification_code(struct codec *codec, struct verification *verification)
{
    codec_u64(codec, &verification->file);
    codec_u64(codec, &verification->position);
    codec_bool(codec, &verification->finished);
    codec_u64(codec, &verification->bytes_left);
    codec_u64(codec, &verification->records);
    codec_u64(codec, &verification->bytes);
    codec_u64(codec, &verification->mended);
    codec_u64(codec, &verification->unmended);
    codec_raw(codec, verification->digest, sizeof verification->digest);
}
