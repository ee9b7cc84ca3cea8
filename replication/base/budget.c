#include "replication/base/budget.h"

#include <inttypes.h>
#include <string.h>

struct share {
    holder_id holder;
    uint64_t held; /* Never 0. */
};

static struct share *shares_of(const struct budget *budget)
{
    return (struct share *)(void *)budget->shares.data;
}

static size_t share_count(const struct budget *budget)
{
    return budget->shares.size / sizeof(struct share);
}

/* Sets `index` to where the holder's share is, or belongs. */
static bool find(const struct budget *budget, holder_id holder, size_t *index)
{
    size_t low = 0;
    for (size_t high = share_count(budget); low < high;) {
        size_t middle = (low + high) / 2;
        if (shares_of(budget)[middle].holder < holder)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    return low < share_count(budget) && shares_of(budget)[low].holder == holder;
}

uint64_t budget_held(const struct budget *budget, holder_id holder)
{
    size_t index;
    return find(budget, holder, &index) ? shares_of(budget)[index].held : 0;
}

holder_id budget_largest_holder(const struct budget *budget)
{
    assert(budget->used > 0);
    const struct share *largest = shares_of(budget);
    for (size_t i = 1; i < share_count(budget); i++) {
        if (shares_of(budget)[i].held > largest->held)
            largest = &shares_of(budget)[i];
    }
    return largest->holder;
}

static uint64_t left_below(uint64_t mark, uint64_t used)
{
    return mark - MIN(used, mark);
}

/* With 900 below the first mark, a holder who has none may take 600: twice the 300 that it leaves.
 * With 132 below the second, it may take 4: a 32nd of the 128 that it leaves. */
uint64_t budget_room(const struct budget *budget, holder_id holder)
{
    const struct budget_limit *limit = budget->limit;
    uint64_t total = limit->total;
    uint64_t held = budget_held(budget, holder);
    uint64_t room = left_below(total, budget->used);
    if (holder != HOLDER_ROOT) {
        uint64_t large = left_below(2 * left_below(total - total / 4, budget->used), held) / 3;
        uint64_t small = left_below(left_below(total - total / 8, budget->used), 32 * held) / 33;
        room = MAX(large, small);
    }
    return MIN(room, left_below(limit->holder_max ? limit->holder_max : total / 2, held));
}

bool budget_allows(const struct budget *budget, holder_id holder, uint64_t amount)
{
    return amount <= budget_room(budget, holder);
}

int budget_admit(const struct budget *budget, holder_id holder, uint64_t amount,
                 struct problem *problem)
{
    return budget_allows(budget, holder, amount) ? 0 : budget_explain(budget, holder, problem);
}

int budget_explain(const struct budget *budget, holder_id holder, struct problem *problem)
{
    const struct budget_limit *limit = budget->limit;
    problem_set(problem, limit->code,
                "user %" PRIu64 " has a full share of the %s: %" PRIu64 ", while others have "
                "%" PRIu64 " and the limit for all is %" PRIu64,
                holder, limit->what, budget_held(budget, holder),
                budget->used - budget_held(budget, holder), limit->total);
    return problem_remedy(problem, "%s", limit->remedy);
}

void budget_add(struct budget *budget, holder_id holder, uint64_t amount)
{
    if (amount == 0)
        return;
    size_t index;
    if (!find(budget, holder, &index)) {
        size_t later_count = share_count(budget) - index;
        buffer_extend(&budget->shares, sizeof(struct share));
        struct share *share = &shares_of(budget)[index];
        memmove(share + 1, share, later_count * sizeof *share);
        *share = (struct share){.holder = holder};
    }
    shares_of(budget)[index].held += amount;
    budget->used += amount;
}

void budget_remove(struct budget *budget, holder_id holder, uint64_t amount)
{
    if (amount == 0)
        return;
    size_t index;
    bool found = find(budget, holder, &index);
    assert(found && shares_of(budget)[index].held >= amount);
    struct share *share = &shares_of(budget)[index];
    share->held -= amount;
    budget->used -= amount;
    if (share->held == 0) {
        budget->shares.size -= sizeof *share;
        memmove(share, share + 1, (share_count(budget) - index) * sizeof *share);
    }
}

void budget_free(struct budget *budget)
{
    buffer_free(&budget->shares);
    budget->used = 0;
}

void charge_set(struct charge *charge, uint64_t amount)
{
    if (amount > charge->amount)
        budget_add(charge->budget, charge->holder, amount - charge->amount);
    else
        budget_remove(charge->budget, charge->holder, charge->amount - amount);
    charge->amount = amount;
}

int charge_reserve(struct charge *charge, uint64_t amount, struct problem *problem)
{
    if (amount > charge->amount &&
        budget_admit(charge->budget, charge->holder, amount - charge->amount, problem) < 0)
        return problem->code;
    charge_set(charge, amount);
    return 0;
}
