#include "replication/client/streams/start.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#include "replication/base/text.h"
#include "replication/client/streams/framed_format.h"

/* What the wire allows, and the end of the year 9999. */
#define OFFSET_MAX (UINT64_MAX / 4)
#define SECONDS_MAX UINT64_C(253402300799)

/* Each take_ function moves `*text` past what it has read, and returns whether that was there. */

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool take_word(const char **text, const char *word)
{
    bool found = strncasecmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool take_number(const char **text, uint64_t max, uint64_t *value)
{
    const char *first = *text;
    for (*value = 0; is_digit(**text); ++*text) {
        uint64_t digit = (uint64_t)(**text - '0');
        if (*value > (max - digit) / 10)
            return false;
        *value = *value * 10 + digit;
    }
    return *text > first;
}

static bool take_digits(const char **text, int fewest, int most, int *value)
{
    int count = 0;
    for (*value = 0; count < most && is_digit(**text); count++)
        *value = *value * 10 + *(*text)++ - '0';
    return count >= fewest;
}

/* An optional fraction of a second. Times are kept in milliseconds, so the rest is dropped. */
static int take_milliseconds(const char **text)
{
    int ms = 0;
    if ((**text == '.' || **text == ',') && is_digit((*text)[1])) {
        ++*text;
        for (int worth = 100; is_digit(**text); worth /= 10)
            ms += (*(*text)++ - '0') * worth;
    }
    return ms;
}

/* 2026-03-01, 2026-3-1 or 20260301 */
static bool take_date(const char **text, struct tm *fields)
{
    bool found = take_digits(text, 4, 4, &fields->tm_year);
    if (take_word(text, "-"))
        found = found && take_digits(text, 1, 2, &fields->tm_mon) && take_word(text, "-") &&
                take_digits(text, 1, 2, &fields->tm_mday);
    else
        found = found && take_digits(text, 2, 2, &fields->tm_mon) &&
                take_digits(text, 2, 2, &fields->tm_mday);
    fields->tm_year -= 1900;
    fields->tm_mon -= 1;
    return found;
}

/* 9:30, 09:30:00.250 or 093000 */
static bool take_clock(const char **text, struct tm *fields, int *ms)
{
    if (!take_digits(text, 1, 2, &fields->tm_hour))
        return false;
    bool colons = take_word(text, ":");
    if (!take_digits(text, 2, 2, &fields->tm_min))
        return false;
    if (colons ? !take_word(text, ":") : !is_digit(**text))
        return true;
    bool found = take_digits(text, 2, 2, &fields->tm_sec);
    *ms = take_milliseconds(text);
    return found;
}

/* Z, UTC, +01, +0100 or +01:00, perhaps after a space. */
static bool take_zone(const char **text, int *east_s)
{
    take_word(text, " ");
    if (take_word(text, "Z") || take_word(text, "UTC") || take_word(text, "GMT"))
        return true;

    int sign = take_word(text, "+") ? 1 : take_word(text, "-") ? -1 : 0;
    int hours;
    int minutes = 0;
    if (!sign || !take_digits(text, 2, 2, &hours))
        return false;
    if ((take_word(text, ":") || **text) && !take_digits(text, 2, 2, &minutes))
        return false;
    *east_s = sign * (hours * 60 + minutes) * 60;
    return hours < 24 && minutes < 60;
}

/* timegm() would turn February 30 into March 2. */
static bool on_the_calendar(struct tm fields)
{
    struct tm day = {.tm_year = fields.tm_year, .tm_mon = fields.tm_mon, .tm_mday = fields.tm_mday};
    timegm(&day);
    return day.tm_mon == fields.tm_mon && day.tm_mday == fields.tm_mday && fields.tm_hour < 24 &&
           fields.tm_min < 60 && fields.tm_sec <= 60;
}

static bool parse_time(const char *text, int64_t *time_ms)
{
    struct tm fields = {.tm_isdst = -1};
    int ms = 0;
    if (!take_date(&text, &fields))
        return false;
    bool separated = *text && strchr("Tt _", *text) && is_digit(text[1]);
    text += separated;
    if (separated && !take_clock(&text, &fields, &ms))
        return false;

    /* After a bare date, "-12" is more likely an hour than a zone. */
    bool zoned = *text;
    int east_s = 0;
    if ((!separated && *text == '-') || (zoned && !take_zone(&text, &east_s)) || *text ||
        !on_the_calendar(fields))
        return false;
    *time_ms = (int64_t)(zoned ? timegm(&fields) - east_s : mktime(&fields)) * 1000 + ms;
    return true;
}

static bool parse_seconds(const char *text, int64_t *time_ms)
{
    uint64_t seconds;
    if (!take_word(&text, "@") || !take_number(&text, SECONDS_MAX, &seconds))
        return false;
    *time_ms = (int64_t)seconds * 1000 + take_milliseconds(&text);
    return !*text;
}

static bool parse_offset(const char *text, struct start *start)
{
    uint64_t offset;
    uint64_t epoch = 0;
    uint64_t cursor = 0;
    if (!take_number(&text, OFFSET_MAX, &offset))
        return false;
    bool has_epoch = start->framed && !take_word(&text, ",-1") && take_word(&text, ",");
    if (has_epoch && !take_number(&text, INT32_MAX, &epoch))
        return false;
    bool has_cursor = start->framed && take_word(&text, ",");
    if ((has_cursor && !take_number(&text, OFFSET_MAX, &cursor)) || *text)
        return false;
    start->cursor = cursor;
    start->offset = offset;
    start->epoch = has_epoch ? (int32_t)epoch : -1;
    return true;
}

int start_parse(const char *text, struct start *start, struct problem *problem)
{
    const char *rest = text;
    struct start parsed = {.epoch = -1, .framed = take_word(&rest, FRAMED_PREFIX)};
    if (strcasecmp(rest, "start") == 0) {
        parsed.kind = START_OLDEST;
    } else if (strcasecmp(rest, "end") == 0) {
        parsed.kind = START_END;
    } else if (parse_offset(rest, &parsed)) {
        parsed.kind = START_OFFSET;
    } else if (parse_seconds(rest, &parsed.time_ms) || parse_time(rest, &parsed.time_ms)) {
        parsed.kind = START_TIME;
    } else {
        problem_set(problem, -EINVAL, "'%s' is not an offset or a time", text_escape(text).text);
        return problem_remedy(problem, "use .from/START/FILE, where START is like 120, start, end, "
                                       "2026-03-01, 2026-03-01T12:00:00Z or @1772366400");
    }
    *start = parsed;
    return 0;
}
