/* A check of one replica's committed journal and bytes, made a stretch at a time.
 * client/verification.c asks for each stretch, and replica/scrub.c answers with this. */
#pragma once

#include "replication/base/codec.h"
#include "replication/base/sha256.h"

struct verification {
    /* Where the next stretch begins: an offset in the journal while `file` is 0, and then a
     * position in each file in order of id. A check begins with both at 0. */
    uint64_t file;
    uint64_t position;
    bool finished;
    uint64_t bytes_left;

    /* What the last stretch covered, and the damaged places in it. */
    uint64_t records;
    uint64_t bytes;
    uint64_t mended;
    uint64_t unmended;

    /* Unless this is 0, the request is for replica/replica_digest.c: the digest of the records from
     * the offset `position` up to this one. The answer's `position` says how far it reaches. */
    uint64_t digest_end;
    uint8_t digest[SHA256_BYTES];
};

void verification_code(struct codec *codec, struct verification *verification);
