#include "tools/lib/duration.h"

#include <string.h>

#include "replication/base/memory.h"
#include "replication/base/settings_text.h"

#define YEAR_MS (UINT64_C(366) * 24 * 60 * 60 * 1000)

bool duration_parse(const char *text, uint64_t *ms)
{
    bool bare = !text[strspn(text, "0123456789.")];
    char *whole = memory_format("%s%s", text, bare ? "s" : "");
    bool valid = settings_text_number(whole, settings_durations, ms) && *ms <= YEAR_MS;
    free(whole);
    return valid && !settings_text_ambiguous(text);
}

const char *duration_advice(const char *text)
{
    return settings_text_ambiguous(text) ? ": the unit M is ambiguous; " AMBIGUOUS_TIME_REMEDY : "";
}
