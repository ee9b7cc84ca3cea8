#include "fs/inode_budget.h"

#include "fs/inode_alias.h"
#include "fs/kernel_version.h"
#include "fs/streams/stream_names.h"

enum {
    LOOKUP_INODES_MAX = 2, /* A stream name and its alias. */

    /* A pass looks at every inode, so they are kept apart. A request waits for several, since
     * others may use up the room, and a START goes only in the pass after its last FILE. */
    PRUNE_INTERVAL_MS = 500,
    RETRY_MS = 50,
    RETRIES_MAX = 3 * PRUNE_INTERVAL_MS / RETRY_MS,
};

/* The unused inodes of any user are in the way of the others. */
static void prune(struct fs *fs)
{
    if (session_now_ms() < fs->next_prune_ms)
        return;
    struct buffer numbers = {0};
    for (const struct inode_alias *each = fs->aliases; each; each = each->hh.next) {
        if (each->opens == 0)
            buffer_append(&numbers, &each->number, sizeof each->number);
    }
    for (const struct stream_name *each = fs->stream_names; each; each = each->by_number.next)
        buffer_append(&numbers, &each->number, sizeof each->number);
    kernel_prune(fs->options.device, (const uint64_t *)(void *)numbers.data,
                 numbers.size / sizeof(uint64_t));
    buffer_free(&numbers);
    fs->next_prune_ms = session_now_ms() + PRUNE_INTERVAL_MS;
}

static void attempt(struct request *request)
{
    struct problem problem;
    if (!kernel_can_prune() || budget_admit(&request->fs->budgets[BUDGET_INODES], request->user,
                                            LOOKUP_INODES_MAX, &problem) == 0) {
        request->resume(request);
    } else if (request->attempts++ < RETRIES_MAX) {
        prune(request->fs);
        request_pause(request, RETRY_MS, attempt);
    } else {
        request_refuse_with(request, request->name, &problem);
    }
}

void inode_budget_await(struct request *request, request_step *step)
{
    request->resume = step;
    attempt(request);
}
