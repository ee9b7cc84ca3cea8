#include "replication/metadata/former_names.h"

#include <string.h>

#include "replication/base/checksum.h"

static uint32_t sum_of(const char *name, bool rotated)
{
    uint32_t sum = checksum(rotated, name, strlen(name));
    return sum ? sum : 1;
}

/* Where that checksum is, or would be put. */
static size_t place_of(const struct former_names *names, uint32_t sum)
{
    size_t place = 0;
    while (place < FORMER_NAMES_MAX - 1 && names->at[place].sum && names->at[place].sum != sum)
        place++;
    return place;
}

static uint32_t last_rename(const struct former_names *names, uint32_t sum)
{
    const struct former_name *found = &names->at[place_of(names, sum)];
    return found->sum == sum ? found->rename : 0;
}

void former_names_add(struct former_names *names, const char *name, bool rotated)
{
    uint32_t latest = 0;
    for (size_t i = 0; i < FORMER_NAMES_MAX; i++)
        latest = MAX(latest, names->at[i].rename);
    uint32_t sum = sum_of(name, rotated);
    names->at[place_of(names, sum)] = (struct former_name){sum, MIN(latest, UINT32_MAX - 1) + 1};
}

bool former_names_since(const struct former_names *names, const struct former_names *earlier,
                        const char *name, bool rotated)
{
    if (!former_names_any(names))
        return false;
    uint32_t sum = sum_of(name, rotated);
    return last_rename(names, sum) > last_rename(earlier, sum);
}

void former_names_code(struct codec *codec, struct former_names *names)
{
    uint32_t count = 0;
    while (count < FORMER_NAMES_MAX && names->at[count].sum)
        count++;
    codec_small(codec, &count, FORMER_NAMES_MAX);
    codec_require(codec, count > 0);
    for (uint32_t i = 0; i < count && !codec->failed; i++) {
        codec_u32(codec, &names->at[i].sum);
        codec_u32(codec, &names->at[i].rename);
        codec_require(codec, names->at[i].sum != 0);
    }
}
