#include "replication/base/text.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

size_t text_character(struct slice bytes, uint32_t *point)
{
    static const uint32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

    assert(bytes.size > 0);
    uint8_t first = bytes.data[0];
    *point = first;
    if (first < 0x80)
        return 1;
    size_t size = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    if (first < 0xc0 || first >= 0xf8 || size > bytes.size)
        return 0;

    *point &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes.data[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes.data[i] & 0x3fU);
    }
    bool surrogate = *point >= 0xd800 && *point < 0xe000;
    return *point >= lowest[size] && *point <= 0x10ffff && !surrogate ? size : 0;
}

/* The length of the printable UTF-8 character at `text`, or 0. */
static size_t printable_size(const unsigned char *text)
{
    uint32_t point;
    size_t size = text_character((struct slice){text, strnlen((const char *)text, 4)}, &point);
    return text_is_control(point) || point == '\\' ? 0 : size;
}

struct escaped_text text_escape(const char *name)
{
    struct escaped_text out = {""};
    const unsigned char *next = (const unsigned char *)name;
    for (size_t size = 0; *next && size + 4 < sizeof out.text;) {
        size_t printable = printable_size(next);
        if (printable) {
            memcpy(out.text + size, next, printable);
            size += printable;
            next += printable;
        } else {
            size += (size_t)snprintf(out.text + size, 5, "\\x%02x", *next++);
        }
    }
    return out;
}

struct time_text text_time(int64_t unix_ms)
{
    struct time_text out = {""};
    uint64_t ms = (uint64_t)MAX(unix_ms, 0);
    time_t seconds = (time_t)(ms / 1000);
    struct tm parts;
    if (gmtime_r(&seconds, &parts)) {
        size_t size = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
        snprintf(out.text + size, sizeof out.text - size, ".%03uZ", (unsigned)(ms % 1000));
    }
    return out;
}

bool text_is_shell_word(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-";
    return !text[strspn(text, plain)];
}
