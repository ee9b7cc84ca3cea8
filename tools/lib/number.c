#include "tools/lib/number.h"

#include <stdlib.h>
#include <string.h>

enum { DIGITS_MAX = 9 };

bool number_parse(const char *text, uint32_t lowest, uint32_t highest, uint32_t *number)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > DIGITS_MAX || text[digits] || (text[0] == '0' && digits > 1))
        return false;
    *number = (uint32_t)strtoul(text, NULL, 10);
    return *number >= lowest && *number <= highest;
}
