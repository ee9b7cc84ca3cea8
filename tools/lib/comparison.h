/* Compares the replicas of a partition by SHA-256, a stretch of offsets at a time, for verify.c. */
#pragma once

#include "replication/base/sha256.h"
#include "tools/lib/target.h"

struct stretch {
    json_int_t from, to;
    char digests[ASSIGNED_MAX][2 * SHA256_BYTES + 1]; /* Empty for a replica that ends before it. */
};

struct comparison {
    const struct target *target;
    const char *name;
    size_t count;
    struct compared_replica {
        json_int_t node;
        json_int_t hw; /* One that it has reached. */
    } replicas[ASSIGNED_MAX];

    struct stretch stretch; /* The latest. Zeroed at first. */
};

enum comparison_result { COMPARISON_SAME, COMPARISON_DIFFERENT, COMPARISON_OVER };

/* Compares the next stretch that at least two of the replicas hold. Returns an enum
 * comparison_result, or a negative errno. */
int comparison_next(struct comparison *comparison, struct problem *problem);
