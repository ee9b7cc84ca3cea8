#include "replication/base/settings_text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/memory.h"
#include "replication/base/text.h"

enum { QUOTED_BYTES_MAX = 120 };

struct reader {
    assignment_fn *assign;
    void *context;
    struct problem *problem;
    uint32_t number;
    const char *line;
};

/* Editors and web pages leave no-break spaces, and `cat a b` a byte-order mark in the middle. */
static size_t blank_size(const char *text)
{
    static const char *const blanks[] = {" ", "\t", "\f", "\v", "\xc2\xa0", "\xef\xbb\xbf"};
    for (size_t i = 0; i < COUNT_OF(blanks); i++) {
        if (strncmp(text, blanks[i], strlen(blanks[i])) == 0)
            return strlen(blanks[i]);
    }
    return 0;
}

static char *skip_blanks(char *text)
{
    for (size_t size; (size = blank_size(text)) != 0;)
        text += size;
    return text;
}

static bool starts_comment(const char *text)
{
    return *text == '#' || *text == ';';
}

/* Cuts off the blanks at both ends, and a comment that follows a blank. */
static char *trim(char *text)
{
    char *end = text;
    for (char *next; *(next = skip_blanks(end)) && (next == end || !starts_comment(next));)
        end = next + 1;
    *end = '\0';
    return skip_blanks(text);
}

/* Returns NULL if a quote is not closed, or if more than a comment follows it. */
static char *unquote(char *text)
{
    char *open = skip_blanks(text);
    if (*open != '"' && *open != '\'')
        return trim(text);

    char *close = strchr(open + 1, *open);
    if (!close)
        return NULL;
    *close = '\0';
    const char *rest = skip_blanks(close + 1);
    return !*rest || starts_comment(rest) ? open + 1 : NULL;
}

/* The = or : that ends the key. NULL if there is none, or if a ; comment starts before it. */
static const char *find_separator(const char *line)
{
    for (const char *at = line; *at; at++) {
        if (*at == '=' || *at == ':')
            return at;
        if (isspace((unsigned char)at[0]) && at[1] == ';')
            break;
    }
    return NULL;
}

static int read_assignment(const struct reader *reader, const char *separator)
{
    char *key = memory_format("%.*s", (int)(separator - reader->line), reader->line);
    char *value = memory_string(separator + 1);
    struct assignment assignment = {reader->number, trim(key), unquote(value)};
    int rc;
    if (assignment.value) {
        rc = reader->assign(reader->context, &assignment, reader->problem);
    } else {
        problem_set(reader->problem, -EINVAL, "the quotes do not enclose the value");
        rc = problem_remedy(reader->problem, "put one at each end, or none");
    }
    free(value);
    free(key);
    return rc;
}

static int read_line(const struct reader *reader)
{
    if (!reader->line[0] || starts_comment(reader->line))
        return 0;
    if (reader->line[0] == '[') {
        problem_set(reader->problem, -EINVAL, "settings have no sections");
        return problem_remedy(reader->problem, "remove this line");
    }
    const char *separator = find_separator(reader->line);
    if (separator)
        return read_assignment(reader, separator);
    problem_set(reader->problem, -EINVAL, "this is not a setting");
    return problem_remedy(reader->problem, "write key=value, or start a comment with #");
}

static void quote_line(const struct reader *reader, bool numbered)
{
    struct problem inner = *reader->problem;
    char head[QUOTED_BYTES_MAX + 1];
    bool cut = snprintf(head, sizeof head, "%s", reader->line) > QUOTED_BYTES_MAX;
    char place[32] = "";
    if (numbered)
        snprintf(place, sizeof place, "line %u, ", reader->number);
    problem_set(reader->problem, inner.code, "%s'%.200s%s': %s", place, text_escape(head).text,
                cut ? "..." : "", inner.cause);
    problem_remedy(reader->problem, "%s", inner.remedy);
}

static int check_encoding(struct slice text, struct problem *problem)
{
    const uint8_t *nul = text.size ? memchr(text.data, 0, text.size) : NULL;
    bool marked = text.size >= 2 &&
                  (memcmp(text.data, "\xff\xfe", 2) == 0 || memcmp(text.data, "\xfe\xff", 2) == 0);
    if (marked)
        problem_set(problem, -EINVAL, "the text is in UTF-16 or UTF-32");
    else if (nul)
        problem_set(problem, -EINVAL, "byte %td is NUL, so this is UTF-16, damaged, or not text",
                    nul - text.data + 1);
    return marked || nul ? problem_remedy(problem, "save it as plain text in UTF-8") : 0;
}

/* Ends the line at `line`, and returns the next. Lines end in LF, CR LF or CR. */
static char *split_line(char *line)
{
    char *end = line + strcspn(line, "\r\n");
    char *next = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return next;
}

int settings_text_read(struct slice text, assignment_fn *assign, void *context,
                       struct problem *problem)
{
    int rc = check_encoding(text, problem);
    if (rc < 0)
        return rc;

    struct buffer copy = {0};
    buffer_append(&copy, text.data, text.size);
    buffer_append(&copy, "", 1);

    struct reader reader = {.assign = assign, .context = context, .problem = problem};
    for (char *line = (char *)copy.data, *next; rc == 0 && *line; line = next) {
        next = split_line(line);
        reader.number++;
        reader.line = skip_blanks(line);
        rc = read_line(&reader);
        if (rc < 0)
            quote_line(&reader, reader.number > 1 || *next);
    }
    buffer_free(&copy);
    return rc;
}

/* Adds the digits at `*text` to `*value`, and returns 10 to the power of their count, or 0 if that
 * or the value overflows. */
static uint64_t read_digits(const char **text, uint64_t *value)
{
    uint64_t scale = 1;
    for (; isdigit((unsigned char)**text); ++*text) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, **text - '0', value) ||
            __builtin_mul_overflow(scale, 10, &scale))
            return 0;
    }
    return scale;
}

bool settings_text_ambiguous(const char *text)
{
    const char *unit = text + strspn(text, "0123456789.");
    return unit > text && strcmp(unit + blank_size(unit), "M") == 0;
}

bool settings_text_number(const char *text, const struct unit *units, uint64_t *out)
{
    uint64_t digits = 0;
    uint64_t divisor = 1;
    if (read_digits(&text, &digits) <= 1)
        return false;
    if (*text == '.') {
        text++;
        divisor = read_digits(&text, &digits);
        if (divisor <= 1)
            return false;
    }
    /* A bare 2.000 is two to some people, and two thousand to others. */
    if (!*text) {
        *out = digits;
        return divisor == 1;
    }
    text += blank_size(text);
    for (const struct unit *unit = units; unit && unit->name; unit++) {
        if (strcasecmp(text, unit->name) != 0)
            continue;
        if (__builtin_mul_overflow(digits, unit->factor, &digits) || digits % divisor != 0)
            return false;
        *out = digits / divisor;
        return true;
    }
    return false;
}
