#include "fs/budgets.h"

static const struct budget_limit limits[BUDGET_KIND_COUNT] = {
    [BUDGET_REQUESTS] =
        {
            .total = 131072,
            .code = -ENOMEM,
            .what = "waiting calls on this mount",
            .remedy = "end some of the processes that wait",
        },
    [BUDGET_DESCRIPTORS] =
        {
            .total = 131072,
            .code = -ENFILE,
            .what = "open descriptors on this mount",
            .remedy = "close some",
        },
    [BUDGET_INODES] =
        {
            .total = 131072,
            .code = -ENOMEM,
            .what = "names of streams and virtual files that are in use on this mount",
            .remedy = "close some",
        },
    [BUDGET_LOCKS] =
        {
            .total = 65536,
            .holder_max = 16384,
            .code = -ENOLCK,
            .what = "locks on this mount",
            .remedy = "release some, or lock fewer and larger ranges",
        },
    [BUDGET_WRITES] =
        {
            .total = (uint64_t)512 * MIB,
            .code = -ENOBUFS,
            .what = "bytes of waiting writes on this mount",
            .remedy = "write to fewer files at a time, or wait until the outage ends",
        },
    [BUDGET_BUFFERS] =
        {
            .total = (uint64_t)256 * MIB,
            .code = -ENOMEM,
            .what = "bytes for listings, virtual files and other copies on this mount",
            .remedy = "close some directories, virtual files or .from files",
        },
};

void budgets_init(struct budget budgets[static BUDGET_KIND_COUNT])
{
    for (enum budget_kind kind = 0; kind < BUDGET_KIND_COUNT; kind++)
        budgets[kind] = (struct budget){.limit = &limits[kind]};
}

void budgets_free(struct budget budgets[static BUDGET_KIND_COUNT])
{
    for (enum budget_kind kind = 0; kind < BUDGET_KIND_COUNT; kind++)
        budget_free(&budgets[kind]);
}
