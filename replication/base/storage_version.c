#include "replication/base/storage_version.h"

#include <string.h>

bool storage_chain_contains(const struct storage_chain *chain,
                            const struct storage_version *version)
{
    const struct incarnation *known = &version->incarnation;
    if (version->storage_id != chain->storage_id)
        return version->storage_id == 0;
    if (known->token == 0)
        return storage_chain_latest(chain).incarnation.number >= known->number;
    if (known->token == chain->token)
        return true;

    for (uint32_t i = 0; i < chain->count; i++) {
        const struct incarnation *own = &chain->incarnations[i];
        if (own->number == known->number)
            return own->token == known->token && own->revision >= known->revision;
    }

    /* A start that is older than the whole chain cannot be checked, so it is accepted. */
    return chain->count == STORAGE_CHAIN_MAX && known->number < chain->incarnations[0].number;
}

struct storage_version storage_chain_latest(const struct storage_chain *chain)
{
    struct storage_version version = {.storage_id = chain->storage_id};
    if (chain->count > 0)
        version.incarnation = chain->incarnations[chain->count - 1];
    return version;
}

void storage_chain_advance(struct storage_chain *chain, uint32_t number)
{
    struct incarnation *all = chain->incarnations;
    if (chain->count == 0 || all[chain->count - 1].token != chain->token) {
        if (chain->count == STORAGE_CHAIN_MAX)
            memmove(all, all + 1, --chain->count * sizeof *all);
        all[chain->count++] = (struct incarnation){.number = number, .token = chain->token};
    }
    all[chain->count - 1].revision++;
}

bool storage_version_supersedes(const struct storage_version *news,
                                const struct storage_version *known)
{
    const struct incarnation *later = &news->incarnation;
    const struct incarnation *earlier = &known->incarnation;

    /* Storage that was only seen on a link is replaced by any that has registered. */
    if (news->storage_id != known->storage_id)
        return known->storage_id == 0 || (earlier->number == 0 && later->number > 0);
    return later->number > earlier->number ||
           (later->token == earlier->token && later->revision > earlier->revision);
}

static void code_incarnation(struct codec *codec, struct incarnation *incarnation)
{
    codec_u32(codec, &incarnation->number);
    codec_u64(codec, &incarnation->token);
    codec_u64(codec, &incarnation->revision);
}

void storage_version_code(struct codec *codec, struct storage_version *version)
{
    codec_u64(codec, &version->storage_id);
    code_incarnation(codec, &version->incarnation);
}

void storage_chain_code(struct codec *codec, struct storage_chain *chain)
{
    codec_u64(codec, &chain->storage_id);
    codec_u64(codec, &chain->token);
    codec_small(codec, &chain->count, STORAGE_CHAIN_MAX);
    for (uint32_t i = 0; i < chain->count; i++)
        code_incarnation(codec, &chain->incarnations[i]);
}
