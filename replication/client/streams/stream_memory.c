#include "replication/client/streams/stream_memory.h"

#include <utlist.h>

static const struct budget_limit limit = {.total = (uint64_t)128 * MIB};

struct holding_list {
    holder_id holder;
    struct holding *holdings; /* Never empty. The one that has gone unused for longest is first. */
    UT_hash_handle hh;
};

void stream_memory_init(struct stream_memory *memory)
{
    *memory = (struct stream_memory){.budget.limit = &limit};
}

void stream_memory_free(struct stream_memory *memory)
{
    assert(!memory->lists);
    budget_free(&memory->budget);
}

static struct holding_list *find_list(const struct stream_memory *memory, holder_id holder)
{
    struct holding_list *list;
    HASH_FIND(hh, memory->lists, &holder, sizeof holder, list);
    return list;
}

static void add(struct stream_memory *memory, struct holding *holding, size_t bytes)
{
    assert(holding->bytes == 0);
    if (bytes == 0)
        return;
    struct holding_list *list = find_list(memory, holding->holder);
    if (!list) {
        list = memory_zeroed(sizeof *list);
        list->holder = holding->holder;
        HASH_ADD(hh, memory->lists, holder, sizeof list->holder, list);
    }
    DL_APPEND(list->holdings, holding);
    budget_add(&memory->budget, holding->holder, bytes);
    holding->bytes = bytes;
}

static void take_out(struct stream_memory *memory, struct holding *holding)
{
    if (holding->bytes == 0)
        return;
    budget_remove(&memory->budget, holding->holder, holding->bytes);
    holding->bytes = 0;
    struct holding_list *list = find_list(memory, holding->holder);
    assert(list);
    DL_DELETE(list->holdings, holding);
    if (!list->holdings) {
        HASH_DELETE(hh, memory->lists, list);
        free(list);
    }
}

bool stream_memory_is_ample(const struct stream_memory *memory, const struct holding *holding,
                            size_t bytes)
{
    return budget_held(&memory->budget, holding->holder) - holding->bytes + bytes <=
           limit.total / 2;
}

void stream_memory_update(struct stream_memory *memory, struct holding *holding, size_t bytes)
{
    assert(bytes <= limit.total);
    take_out(memory, holding);
    while (memory->budget.used + bytes > limit.total) {
        const struct holding_list *list = find_list(memory, budget_largest_holder(&memory->budget));
        assert(list);
        struct holding *oldest = list->holdings;
        take_out(memory, oldest);
        add(memory, oldest, oldest->shrink(oldest));
    }
    add(memory, holding, bytes);
}
