/* Who reads a stream. The kernel checks only the file that is opened, so fetcher.c and
 * fs/streams/from_file.c ask here about the other files whose records they show. No I/O. */
#pragma once

#include "replication/base/codec.h"
#include "replication/metadata/metadata.h"

/* Zeroed, they are root's. */
struct credentials {
    uint32_t uid;
    const uint32_t *groups; /* The primary one too. */
    size_t group_count;
};

/* The caller frees the copy's groups. */
struct credentials credentials_copy(const struct credentials *who);

/* The caller frees the groups of decoded ones. */
void credentials_code(struct codec *codec, struct credentials *who);

/* Whether the mode gives them `access`, which is S_IROTH, S_IWOTH or S_IXOTH. */
bool credentials_grant(const struct credentials *who, const struct attributes *attributes,
                       uint32_t access);

/* `opened` is of a file that the kernel has let them read, or NULL. */
bool credentials_may_read(const struct credentials *who, const struct attributes *opened,
                          const struct attributes *file);
