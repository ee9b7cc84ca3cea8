#include "replication/base/storage_version.h"

#include <string.h>

/* Release 1.0.0 kept no tokens. Its last start comes first in the chain, and stays there. */
static bool begins_with_release_1(const struct storage_chain *chain)
{
    return chain->count > 0 && chain->incarnations[0].token == 0;
}

static nodeset witnesses_after(const struct storage_chain *chain, uint32_t number)
{
    nodeset witnesses = 0;
    for (uint32_t i = 0; i < chain->count; i++)
        witnesses |= chain->incarnations[i].number > number ? chain->witnesses[i] : 0;
    return witnesses;
}

bool storage_chain_contains(const struct storage_chain *chain,
                            const struct storage_version *version)
{
    const struct incarnation *known = &version->incarnation;
    if (version->storage_id != chain->storage_id)
        return version->storage_id == 0;
    if (known->token == 0)
        return known->number <= (begins_with_release_1(chain) ? chain->incarnations[0].number : 0);
    if (known->token == chain->token)
        return true;

    for (uint32_t i = 0; i < chain->count; i++) {
        const struct incarnation *own = &chain->incarnations[i];
        if (own->number == known->number)
            return own->token == known->token && own->revision >= known->revision;
    }

    /* A start is dropped only if its witnesses are named by a later one. */
    return known->number <= chain->dropped_number &&
           (!version->witness ||
            nodeset_has(witnesses_after(chain, known->number), version->witness));
}

struct storage_version storage_chain_latest(const struct storage_chain *chain)
{
    struct storage_version version = {.storage_id = chain->storage_id};
    if (chain->count > 0)
        version.incarnation = chain->incarnations[chain->count - 1];
    return version;
}

/* The oldest start that is no peer's last. The later half of the chain is always kept. */
static uint32_t choose_drop(const struct storage_chain *chain)
{
    uint32_t first = begins_with_release_1(chain);
    for (uint32_t i = first; i < STORAGE_CHAIN_MAX / 2; i++) {
        if (!(chain->witnesses[i] & ~witnesses_after(chain, chain->incarnations[i].number)))
            return i;
    }
    return first;
}

static void drop(struct storage_chain *chain, uint32_t at)
{
    uint32_t number = chain->incarnations[at].number;
    chain->witnesses[at + 1] |= chain->witnesses[at] & ~witnesses_after(chain, number);
    chain->dropped_number = MAX(chain->dropped_number, number);
    size_t later = --chain->count - at;
    memmove(&chain->incarnations[at], &chain->incarnations[at + 1],
            later * sizeof *chain->incarnations);
    memmove(&chain->witnesses[at], &chain->witnesses[at + 1], later * sizeof *chain->witnesses);
}

void storage_chain_advance(struct storage_chain *chain, uint32_t number, nodeset witnesses)
{
    struct incarnation *all = chain->incarnations;
    if (chain->count == 0 || all[chain->count - 1].token != chain->token) {
        if (chain->count == STORAGE_CHAIN_MAX)
            drop(chain, choose_drop(chain));
        chain->witnesses[chain->count] = 0;
        all[chain->count++] = (struct incarnation){.number = number, .token = chain->token};
    }
    all[chain->count - 1].revision++;
    chain->witnesses[chain->count - 1] |= witnesses;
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

void incarnation_code(struct codec *codec, struct incarnation *incarnation)
{
    codec_u32(codec, &incarnation->number);
    codec_u64(codec, &incarnation->token);
    codec_u64(codec, &incarnation->revision);
}

void storage_version_code(struct codec *codec, struct storage_version *version)
{
    codec_u64(codec, &version->storage_id);
    incarnation_code(codec, &version->incarnation);
    codec_node(codec, &version->witness);
}

void storage_chain_code(struct codec *codec, struct storage_chain *chain)
{
    codec_u64(codec, &chain->storage_id);
    codec_u64(codec, &chain->token);
    codec_small(codec, &chain->count, STORAGE_CHAIN_MAX);
    for (uint32_t i = 0; i < chain->count; i++) {
        incarnation_code(codec, &chain->incarnations[i]);
        codec_u64(codec, &chain->witnesses[i]);
    }
    codec_u32(codec, &chain->dropped_number);
}
