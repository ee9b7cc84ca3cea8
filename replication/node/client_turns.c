#include "replication/node/client_turns.h"

#include <utlist.h>

#include "replication/log/state.h"
#include "replication/runtime/runtime.h"

enum {
    /* Work is counted in bytes that pass either way, and a frame counts for some besides. So a turn
     * takes 256 short frames of one name, or 1 MiB. */
    TURN_WORK = MIB,
    FRAME_WORK = 4 * KIB,

    /* A partition whose HW stands still holds up the name's others no longer than this. */
    STRETCH_MS_MAX = 1000,
    STRETCH_BYTES_MAX = 256 * KIB,

    /* What a batch counts for besides its lines. This keeps the stretches few. */
    BATCH_BYTES = 512,

    COLD_READS_MAX = 32, /* Of one log. */
};

/* Batches of one name that have gone into one log, one after another. */
struct stretch {
    struct stretch *prev, *next;
    uint32_t partition;
    uint64_t end;
    uint64_t began_ms;
    size_t bytes;
};

struct client_share {
    client_id client;
    uint64_t turn; /* When `work` was last brought up to date. */
    uint64_t work; /* What goes beyond a turn's is taken off the next ones. */
    struct stretch *window; /* Oldest first. */
    size_t window_bytes;
    size_t parked_bytes;
    uint64_t cold_ms; /* When a read last had to wait for the disk. */
    struct client_link *paused; /* Longest first. */
    struct client_share *prev, *next; /* In `waiting`, while any link is paused. */
    UT_hash_handle hh;
};

static struct client_share *share_of(struct client_turns *turns, client_id client)
{
    struct client_share *share;
    HASH_FIND(hh, turns->shares, &client, sizeof client, share);
    if (!share) {
        share = memory_zeroed(sizeof *share);
        share->client = client;
        HASH_ADD(hh, turns->shares, client, sizeof client, share);
    }
    share->work -= MIN(share->work, (turns->turn - share->turn) * TURN_WORK);
    share->turn = turns->turn;
    return share;
}

/* The window */

/* NULL unless this node leads the partition. */
static const struct log_state *led_log(const struct runtime *runtime, uint32_t partition)
{
    const struct local_partition *local = local_partition_find(runtime, partition);
    return local && local->partition.leader ? log_state(local->partition.log) : NULL;
}

static bool is_over(const struct runtime *runtime, const struct stretch *stretch)
{
    const struct log_state *log = led_log(runtime, stretch->partition);
    return !log || log->hw >= stretch->end ||
           runtime_now(runtime) >= stretch->began_ms + STRETCH_MS_MAX;
}

static void drop_stretch(struct client_share *share, struct stretch *stretch)
{
    share->window_bytes -= stretch->bytes;
    DL_DELETE(share->window, stretch);
    free(stretch);
}

static void review_window(struct client_share *share, const struct runtime *runtime)
{
    struct stretch *stretch;
    struct stretch *next;
    DL_FOREACH_SAFE(share->window, stretch, next) {
        if (is_over(runtime, stretch))
            drop_stretch(share, stretch);
    }
}

static bool is_full(const struct client_share *share)
{
    return share->window_bytes >= CLIENT_WINDOW_BYTES;
}

void client_turns_on_produce(struct client_turns *turns, const struct runtime *runtime,
                             const struct message *message)
{
    const struct log_state *log = led_log(runtime, message->partition);
    if (!log)
        return;
    struct client_share *share = share_of(turns, message->client);
    if (share->window && is_over(runtime, share->window))
        drop_stretch(share, share->window);

    assert(!share->window || share->window->prev);
    struct stretch *last = share->window ? share->window->prev : NULL;
    if (!last || last->partition != message->partition || last->bytes >= STRETCH_BYTES_MAX) {
        last = memory_zeroed(sizeof *last);
        last->partition = message->partition;
        last->began_ms = runtime_now(runtime);
        DL_APPEND(share->window, last);
    }
    last->end = log->leo;
    last->bytes += BATCH_BYTES + message->payload.size;
    share->window_bytes += BATCH_BYTES + message->payload.size;
}

/* Links */

static bool has_parked_enough(const struct client_share *share)
{
    return share->parked_bytes >= CLIENT_WINDOW_BYTES;
}

void client_turns_count_parked(struct client_turns *turns, struct client_link *link)
{
    if (link->inbox.parked_bytes == link->counted_parked_bytes)
        return;
    struct client_share *share = share_of(turns, link->client);
    share->parked_bytes += link->inbox.parked_bytes - link->counted_parked_bytes;
    link->counted_parked_bytes = link->inbox.parked_bytes;
}

/* One that was resumed in vain keeps its place. */
static void note_paused(struct client_turns *turns, struct client_share *share,
                        struct client_link *link)
{
    if (!share->paused)
        DL_APPEND(turns->waiting, share);
    if (!link->paused_prev)
        DL_APPEND2(share->paused, link, paused_prev, paused_next);
}

static void note_served(struct client_turns *turns, struct client_share *share,
                        struct client_link *link)
{
    if (!link->paused_prev)
        return;
    assert(share->paused && turns->waiting);
    DL_DELETE2(share->paused, link, paused_prev, paused_next);
    link->paused_prev = NULL;
    if (!share->paused)
        DL_DELETE(turns->waiting, share);
}

static bool reads_behind_many(const struct runtime *runtime, const struct message *message)
{
    if (message->type != MESSAGE_READ && message->type != MESSAGE_CONSUMER_FETCH)
        return false;
    const struct local_partition *local = local_partition_find(runtime, message->partition);
    return local && local->partition.log && local->partition.log->prefetch_count >= COLD_READS_MAX;
}

/* What a reply will cost is not known yet, so the link's next frame pays for it. */
bool client_turns_admit(struct client_turns *turns, const struct runtime *runtime,
                        struct client_link *link, const struct message *message,
                        struct link_state state)
{
    struct client_share *share = share_of(turns, link->client);
    bool appends = message->type == MESSAGE_PRODUCE || message->type == MESSAGE_PIECE;
    bool cold = reads_behind_many(runtime, message);
    if (cold)
        share->cold_ms = runtime_now(runtime);
    if (share->work >= TURN_WORK || (appends && is_full(share)) || has_parked_enough(share) ||
        cold) {
        note_paused(turns, share, link);
        return false;
    }
    note_served(turns, share, link);
    uint64_t passed_bytes = MAX(state.sent_bytes + state.received_bytes, link->paid_bytes);
    share->work += FRAME_WORK + passed_bytes - link->paid_bytes;
    link->paid_bytes = passed_bytes;
    return true;
}

void client_turns_on_link_down(struct client_turns *turns, struct client_link *link)
{
    struct client_share *share = share_of(turns, link->client);
    share->parked_bytes -= link->counted_parked_bytes;
    note_served(turns, share, link);
}

static void resume_links(const struct client_share *share, struct network *network)
{
    const struct client_link *link = share->paused;
    for (uint64_t work = share->work; link && work < TURN_WORK; work += FRAME_WORK) {
        network->resume(network, link->peer, LANE_DATA);
        link = link->paused_next;
    }
}

uint64_t client_turns_step(struct client_turns *turns, const struct runtime *runtime)
{
    uint64_t deadline = NEVER;
    turns->turn++;
    for (const struct client_share *each = turns->waiting; each; each = each->next) {
        struct client_share *share = share_of(turns, each->client);
        if (is_full(share))
            review_window(share, runtime);
        if (!is_full(share) && !has_parked_enough(share) && share->cold_ms < runtime_now(runtime))
            resume_links(share, runtime->options.network);
        deadline = MIN(deadline, runtime_now(runtime) + (share->work < TURN_WORK));
    }
    return deadline;
}

static void drop_share(struct client_turns *turns, struct client_share *share)
{
    while (share->window)
        drop_stretch(share, share->window);
    assert(turns->shares);
    HASH_DELETE(hh, turns->shares, share);
    free(share);
}

void client_turns_review(struct client_turns *turns, const struct runtime *runtime)
{
    struct client_share *share;
    struct client_share *next;
    HASH_ITER(hh, turns->shares, share, next) {
        review_window(share, runtime);
        if (!share->window && !share->paused && !share->parked_bytes)
            drop_share(turns, share);
    }
}

void client_turns_free(struct client_turns *turns)
{
    while (turns->shares)
        drop_share(turns, turns->shares);
}
