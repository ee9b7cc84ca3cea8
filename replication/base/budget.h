/* A limit that several holders share: so many bytes, descriptors or locks in all. Whatever a user
 * can make a node hold is counted in one. The caller asks for room before it takes any, and then
 * decides whether a holder who gets none waits or fails.
 *
 * Nothing is ever taken back, so a holder must leave room for those who come later:
 *
 *     0                                          3/4           7/8           total
 *     | a holder may have twice what it leaves   | a 32nd of   | root alone  |
 *     | free of this part                        | what is left|             |
 *
 * So of 1,200, the first holder can get 600, the second 200 and the third 66. When that part is
 * used up, each further one still gets about 4, and the last 150 are root's. Root needs to leave
 * nothing free, but like everyone has half at most. */
#pragma once

#include "replication/base/memory.h"
#include "replication/base/problem.h"

/* A uid. Values beyond those are free for other kinds of holder. */
typedef uint64_t holder_id;
enum { HOLDER_ROOT = 0 };

struct budget_limit {
    uint64_t total;
    uint64_t holder_max; /* For any one holder, if that is less than half; or 0. */
    int code; /* The negative errno of a refusal. */
    const char *what; /* What is counted, such as "open descriptors on this mount". */
    const char *remedy;
};

/* It is empty when zeroed, but for `limit`. */
struct budget {
    const struct budget_limit *limit;
    uint64_t used;
    struct buffer shares; /* What each holder has, in order of holder. */
};

uint64_t budget_held(const struct budget *budget, holder_id holder);

/* The holder who has most. The budget must not be empty. */
holder_id budget_largest_holder(const struct budget *budget);

/* How much more the holder may have. */
uint64_t budget_room(const struct budget *budget, holder_id holder);

/* Whether that is at least `amount`. */
bool budget_allows(const struct budget *budget, holder_id holder, uint64_t amount);

/* The same, but returns 0 or the limit's errno. */
int budget_admit(const struct budget *budget, holder_id holder, uint64_t amount,
                 struct problem *problem);

/* Says that the holder has no room, and returns the limit's errno. */
int budget_explain(const struct budget *budget, holder_id holder, struct problem *problem);

/* These only count: asking for room comes first. */
void budget_add(struct budget *budget, holder_id holder, uint64_t amount);
void budget_remove(struct budget *budget, holder_id holder, uint64_t amount);

void budget_free(struct budget *budget);

/* What one thing counts for in a budget. Its owner embeds it, and sets it to 0 in the end. */
struct charge {
    struct budget *budget; /* May be NULL while `amount` is 0. */
    holder_id holder;
    uint64_t amount;
};

/* Only counts. */
void charge_set(struct charge *charge, uint64_t amount);

/* Asks for room first, if that is an increase. Returns 0 or the limit's errno. */
int charge_reserve(struct charge *charge, uint64_t amount, struct problem *problem);
