/* Values as people read them. Each function returns a structure, so that a call can stand in a
 * list of printf arguments: printf("%s", text_escape(name).text). */
#pragma once

#include "replication/base/base.h"

struct escaped_text {
    char text[4 * FILE_NAME_BYTES_MAX + 1];
};

struct time_text {
    char text[32];
};

/* A name made safe to print: control characters, backslashes and bytes that are not UTF-8 become
 * \xNN. Text too long for the result is cut. */
struct escaped_text text_escape(const char *name);

/* The size of the UTF-8 character that `bytes` begin with, or 0 if they begin with none. */
size_t text_character(struct slice bytes, uint32_t *point);

/* Unicode's separators of lines and paragraphs count too, since some programs split at them. */
static inline bool text_is_control(uint32_t point)
{
    return point < ' ' || (point >= 0x7f && point < 0xa0) || point == 0x2028 || point == 0x2029;
}

/* "2026-03-01T12:00:00.000Z" */
struct time_text text_time(int64_t unix_ms);

/* Whether a shell reads it as it stands, without quotes. */
bool text_is_shell_word(const char *text);
