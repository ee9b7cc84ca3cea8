/* The lines that the workloads write, and the check of what is read back. */
#pragma once

#include "replication/base/base.h"

enum { LINE_BYTES = 100, WRITERS_MAX = 500 };

/* Three digits of writer and nine of sequence, eight times over, then "...\n". The repeats keep a
 * splice of two lines from passing for a line. */
void line_make(char *line, size_t writer, uint64_t sequence);

/* Starts zeroed. */
struct checker {
    uint64_t found[WRITERS_MAX]; /* Each writer's lines so far. */
    bool damaged; /* A line was torn, doubled, skipped or out of order. */
    char line[LINE_BYTES];
    size_t filled;
};

void checker_feed(struct checker *checker, struct slice bytes);

/* Whether the bytes were exactly the first sent[writer] lines of each writer. */
bool checker_passes(const struct checker *checker, const uint64_t sent[WRITERS_MAX]);
