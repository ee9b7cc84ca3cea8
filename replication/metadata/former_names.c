#include "replication/metadata/former_names.h"

#include <string.h>

#include "replication/base/checksum.h"

static uint32_t sum_of(const char *name)
{
    uint32_t sum = checksum(0, name, strlen(name));
    return sum ? sum : 1;
}

static uint32_t count_of(const struct former_names *names)
{
    uint32_t count = 0;
    while (count < FORMER_NAMES_MAX && names->sums[count])
        count++;
    return count;
}

void former_names_add(struct former_names *names, const char *name)
{
    if (!former_names_has(names, name))
        names->sums[MIN(count_of(names), FORMER_NAMES_MAX - 1)] = sum_of(name);
}

bool former_names_has(const struct former_names *names, const char *name)
{
    uint32_t sum = sum_of(name);
    for (size_t i = 0; i < FORMER_NAMES_MAX; i++) {
        if (names->sums[i] == sum)
            return true;
    }
    return false;
}

void former_names_code(struct codec *codec, struct former_names *names)
{
    uint32_t count = count_of(names);
    codec_small(codec, &count, FORMER_NAMES_MAX);
    codec_require(codec, count > 0);
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        codec_u32(codec, &names->sums[i]);
        codec_require(codec, names->sums[i] != 0);
    }
}
