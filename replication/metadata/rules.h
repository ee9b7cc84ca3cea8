/* What a client may do, and where: a list of PATTERN:RIGHT[,RIGHT]..., with a space between two.
 * `isrfs client` checks it, and client_table.c keeps it. */
#pragma once

#include "replication/base/memory.h"
#include "replication/base/problem.h"

enum right {
    RIGHT_APPEND = 1 << 0,
    RIGHT_READ = 1 << 1,
    RIGHT_MANAGE = 1 << 2,
    RIGHTS_ANY = RIGHT_APPEND | RIGHT_READ | RIGHT_MANAGE,
};

enum { RULES_MAX = 64, RULES_BYTES_MAX = 4 * KIB };

/* Zeroed, they allow nothing. */
struct rules {
    char *text;
    struct rule {
        char *pattern;
        uint32_t rights;
    } * list;
    size_t count;
};

/* Returns 0, or -EINVAL with the rules left empty. */
int rules_parse(struct slice text, struct rules *rules, struct problem *problem);
void rules_free(struct rules *rules);

/* The rights of all the rules that match a partition's name. */
uint32_t rules_rights(const struct rules *rules, const char *partition);

/* The same for all partitions together. */
uint32_t rules_all_rights(const struct rules *rules);
