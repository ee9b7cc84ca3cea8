#include "replication/client/appender_send.h"

#include <utlist.h>

#include "replication/client/appender_failure.h"
#include "replication/client/appender_queue.h"
#include "replication/client/client_partition.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/partition/partition.h"

enum {
    /* Under acks=close, writes below this size gather for this long. Those that are records by
     * themselves cannot share a batch, but they share the sends and the acknowledgements. */
    LINGER_BYTES_MAX = 256 * KIB,
    LINGER_MS = 2,
};

bool appender_writes_wait(const struct appender *appender)
{
    uint64_t acks = partition_setting(appender->producer->partition, SETTING_ACKS);
    return acks != ACKS_CLOSE && acks != ACKS_LOCAL;
}

bool appender_writes_spool(const struct appender *appender)
{
    return partition_setting(appender->producer->partition, SETTING_ACKS) == ACKS_LOCAL &&
           !appender->fencing_token;
}

static struct client *client_of(const struct appender *appender)
{
    return local_partition_of(appender->producer->partition)->client->client;
}

bool appender_waits_for_spool(const struct appender *appender)
{
    return !spool_may_be_bypassed(client_of(appender), appender->producer->partition->id,
                                  appender->chain);
}

bool appender_has_room(const struct appender *appender)
{
    const struct producer *producer = appender->producer;
    bool limited = !appender_writes_wait(appender) || producer->timed_out_count;
    return !(limited && producer_queue_full(producer)) &&
           !producer_share_full(producer, appender->partial_line.user);
}

/* The batch that the next `size` bytes go into. */
static struct producer_batch *open_batch(struct appender *appender, size_t size, bool one_record)
{
    struct producer *producer = appender->producer;
    bool lingers = !appender_writes_wait(appender);
    size_t size_max = producer_batch_bytes_max(producer);
    struct producer_batch *last = appender->batches ? appender_newest_batch(appender) : NULL;
    if (lingers && !one_record && last && !last->one_record && last->linger_ms && !last->sequence) {
        if (!batch_ends_mid_line(last) && last->bytes.size + size <= size_max &&
            last->fencing_token == appender->fencing_token)
            return last;
        last->linger_ms = 0;
    }

    bool flush_now = appender->syncs_each && appender->last_ticket == appender->synced_ticket;
    struct producer_batch *batch = memory_resize(NULL, sizeof *batch);
    *batch = (struct producer_batch){
        .appender = appender,
        .appender_serial = appender->serial,
        .user = appender->partial_line.user,
        .chain = appender->chain,
        .ticket = ++appender->last_ticket,
        .fencing_token = appender->fencing_token,
        .kept_size = appender->partial_line.kept.size,
        .one_record = one_record,
        .await_commit = partition_setting(producer->partition, SETTING_ACKS) != ACKS_LEADER,
        .flush_now = flush_now,
        .linger_ms =
            lingers && size < LINGER_BYTES_MAX ? partition_now(producer->partition) + LINGER_MS : 0,
    };

    /* A writer who has filled one batch will fill the next, and growing it would copy it. */
    if (batch->linger_ms && !one_record && last && last->bytes.size > size_max / 2)
        batch->bytes = (struct buffer){memory_resize(NULL, size_max), 0, size_max};
    DL_APPEND2(appender->batches, batch, earlier, later);
    producer_enqueue(producer, batch);
    return batch;
}

/* Accepts the newest batch, and the appender's earlier ones too, as from before a change of `acks`:
 * if one of them timed out, later lines would land without it. The walk ends, since the oldest
 * batch links back to the newest, which was accepted first. */
static void accept_batches(struct appender *appender)
{
    struct producer_batch *batch = appender_newest_batch(appender);
    for (; !batch->accepted; batch = batch->earlier)
        producer_accept(appender->producer, batch);
}

int appender_spool(struct appender *appender, struct slice bytes, bool one_record,
                   struct problem *problem)
{
    struct spool_write write = {
        .partition = appender->producer->partition->id,
        .chain = appender->chain,
        .user = appender->partial_line.user,
        .one_record = one_record,
        .start = buffer_slice(&appender->partial_line.kept),
        .rest = bytes,
    };
    if (spool_append(client_of(appender), &write, problem) < 0)
        return problem->code;
    partial_line_clear(&appender->partial_line);
    if (appender->batches)
        accept_batches(appender);
    return 0;
}

void appender_enqueue(struct appender *appender, struct slice bytes, bool one_record)
{
    struct producer *producer = appender->producer;
    size_t size = appender->partial_line.kept.size + bytes.size;
    struct producer_batch *batch = open_batch(appender, size, one_record);
    producer_fill(producer, batch, buffer_slice(&appender->partial_line.kept));
    producer_fill(producer, batch, bytes);
    appender->queued_bytes += size;
    partial_line_clear(&appender->partial_line);
    if (!appender_writes_wait(appender))
        accept_batches(appender);
}

int appender_check_usable(const struct appender *appender, struct problem *problem)
{
    const struct producer *producer = appender->producer;
    if (!rotation_chain_live(producer->partition->host->metadata, appender->chain))
        return appender_explain_removal(problem);
    if (producer->closed)
        return producer_admit(producer, problem);
    if (appender->failure == -EIO)
        return appender_explain_lost_lock(problem);
    return appender->failure ? appender_explain_removal(problem) : 0;
}

void appender_send_held(struct appender *appender)
{
    struct partial_line *partial_line = &appender->partial_line;
    if (partial_line->held.size == 0)
        return;
    struct buffer held = partial_line_take_held(partial_line);
    struct slice bytes = buffer_slice(&held);
    struct problem problem;
    if (appender_check_usable(appender, &problem) < 0) {
        partial_line_save_broken(partial_line, bytes);
    } else {
        struct cut cut = partial_line_cut(partial_line, bytes);
        if (cut.sent) {
            appender_enqueue(appender, (struct slice){bytes.data + cut.skipped, cut.sent},
                             cut.one_record);
            accept_batches(appender);
        }
        partial_line_end_write(partial_line, bytes, cut);
    }
    buffer_free(&held);
}

int appender_explain_unreported(const struct appender *appender, struct problem *problem)
{
    problem_set(problem, appender->unreported,
                "an earlier write on this descriptor failed, and its writer could not be told");
    return problem_remedy(problem, "see which lines are in the file, and write the others again");
}
