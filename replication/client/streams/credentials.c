#include "replication/client/streams/credentials.h"

#include <sys/stat.h>

#include "replication/base/memory.h"

struct credentials credentials_copy(const struct credentials *who)
{
    struct credentials copy = *who;
    copy.groups = memory_copy(who->groups, who->group_count * sizeof *who->groups);
    return copy;
}

bool credentials_grant(const struct credentials *who, const struct attributes *attributes,
                       uint32_t access)
{
    if (who->uid == 0 || who->uid == attributes->uid)
        return who->uid == 0 || attributes->mode & access << 6;
    for (size_t i = 0; i < who->group_count; i++) {
        if (who->groups[i] == attributes->gid)
            return attributes->mode & access << 3;
    }
    return attributes->mode & access;
}

bool credentials_may_read(const struct credentials *who, const struct attributes *opened,
                          const struct attributes *file)
{
    /* The kernel would allow this one too, perhaps for a capability that we cannot see. */
    if (opened && file->mode == opened->mode && file->uid == opened->uid &&
        file->gid == opened->gid)
        return true;
    return credentials_grant(who, file, S_IROTH);
}

void credentials_code(struct codec *codec, struct credentials *who)
{
    struct slice groups = {(const uint8_t *)who->groups, who->group_count * sizeof *who->groups};
    codec_u32(codec, &who->uid);
    codec_slice(codec, &groups, MIB);
    if (codec_decoding(codec) && groups.size > 0) {
        who->groups = memory_copy(groups.data, groups.size);
        who->group_count = groups.size / sizeof *who->groups;
    }
}
