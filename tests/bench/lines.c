#include "tests/bench/lines.h"

#include <string.h>

enum { WRITER_DIGITS = 3, LABEL_BYTES = 12, LABELS = 8 };

void line_make(char *line, size_t writer, uint64_t sequence)
{
    static const char ending[] = {'.', '.', '.', '\n'};
    uint64_t label = writer * 1000000000 + sequence;
    for (size_t i = LABEL_BYTES; i-- > 0; label /= 10)
        line[i] = (char)('0' + label % 10);
    for (size_t i = 1; i < LABELS; i++)
        memcpy(line + i * LABEL_BYTES, line, LABEL_BYTES);
    memcpy(line + LABELS * LABEL_BYTES, ending, sizeof ending);
}

static bool take_line(struct checker *checker)
{
    size_t writer = 0;
    for (size_t i = 0; i < WRITER_DIGITS; i++)
        writer = writer * 10 + (size_t)(checker->line[i] - '0');
    if (writer >= WRITERS_MAX)
        return false;
    char expected[LINE_BYTES];
    line_make(expected, writer, checker->found[writer]++);
    return memcmp(checker->line, expected, LINE_BYTES) == 0;
}

void checker_feed(struct checker *checker, struct slice bytes)
{
    for (size_t done = 0; done < bytes.size && !checker->damaged;) {
        size_t size = MIN(bytes.size - done, LINE_BYTES - checker->filled);
        memcpy(checker->line + checker->filled, bytes.data + done, size);
        done += size;
        checker->filled = (checker->filled + size) % LINE_BYTES;
        if (checker->filled == 0)
            checker->damaged = !take_line(checker);
    }
}

bool checker_passes(const struct checker *checker, const uint64_t sent[WRITERS_MAX])
{
    return !checker->damaged && checker->filled == 0 &&
           memcmp(checker->found, sent, sizeof checker->found) == 0;
}
