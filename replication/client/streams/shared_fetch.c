/* Gets an excerpt for the readers at one place: from this node's log as far as that goes, and else
 * from whoever leads. While they wait both are tried, and the first to have something wins. */
#include <utlist.h>

#include "replication/node/internal.h"
#include "replication/partition/leader.h"

static bool same_query(const struct query *left, const struct query *right)
{
    return left->kind == right->kind && left->selection.id == right->selection.id &&
           left->selection.lineage == right->selection.lineage &&
           left->from.end == right->from.end && left->from.epoch == right->from.epoch;
}

/* A seek must see every commit before it, so it shares nothing. Records stay true, so a follower
 * that comes a moment late can still have those that the others got. But what a cursor selects
 * changes when it is set, or a file is renamed. */
static bool can_share(const struct inquiry *inquiry, const struct query *query)
{
    if (query_seeks(query) || query->selection.cursor || inquiry->query.selection.cursor ||
        !same_query(&inquiry->query, query))
        return false;
    return !inquiry->ended ||
           (excerpt_count(&inquiry->excerpt) > 0 && !inquiry->outdated &&
            inquiry->unclean_epoch == inquiry->local->partition.leadership.unclean_epoch);
}

/* Within a step this would keep the loop from turning, for as long as a walk finds nothing. */
static void wake(struct local *local)
{
    if (!local->streams.stepping)
        local_wake(local);
}

struct inquiry *inquiry_join(struct local *local, const struct query *query)
{
    struct streams *streams = &local->streams;
    struct inquiry *inquiry;
    DL_FOREACH(streams->inquiries, inquiry) {
        if (can_share(inquiry, query)) {
            inquiry->references++;
            return inquiry;
        }
    }

    inquiry = memory_zeroed(sizeof *inquiry);
    inquiry->query = *query;
    inquiry->local = local;
    inquiry->references = 1;
    inquiry->unclean_epoch = local->partition.leadership.unclean_epoch;
    inquiry->gathering = (struct gathering){.query = *query, .hint = streams->hint};
    DL_PREPEND(streams->inquiries, inquiry);
    streams->begun = true;
    wake(local);
    return inquiry;
}

static void stop_asking(struct inquiry *inquiry)
{
    struct request *request = &inquiry->request;
    if (!inquiry->asking)
        return;

    /* The leader would hold it until the file's next record, unless that has come already. */
    if (request->sent_to && excerpt_count(&inquiry->excerpt) == 0) {
        struct message withdrawal = request->message;
        withdrawal.payload = (struct slice){0};
        partition_send(&inquiry->local->partition, request->sent_to, &withdrawal);
    }
    inquiry->asking = false;
    request_cancel(request);
}

void inquiry_leave(struct inquiry *inquiry)
{
    if (--inquiry->references > 0)
        return;
    stop_asking(inquiry);
    DL_DELETE(inquiry->local->streams.inquiries, inquiry);
    excerpt_free(&inquiry->excerpt);
    buffer_free(&inquiry->payload);
    free(inquiry);
}

static void end(struct inquiry *inquiry, int rc)
{
    stop_asking(inquiry);
    inquiry->ended = inquiry->local->streams.ended = true;
    inquiry->rc = rc;
    wake(inquiry->local);
}

/* Asking the leader */

static void take_excerpt(struct inquiry *inquiry, struct slice payload)
{
    struct log_point *heard = &inquiry->local->streams.heard;
    int32_t unclean_epoch = inquiry->local->partition.leadership.unclean_epoch;
    int rc = excerpt_decode(payload, &inquiry->excerpt);
    if (rc == 0 && (heard->epoch != unclean_epoch || heard->end < inquiry->excerpt.hw))
        *heard = (struct log_point){unclean_epoch, inquiry->excerpt.hw};
    end(inquiry, rc < 0 ? -EBADMSG : 0);
}

static void on_reply(struct request *request, const struct message *reply)
{
    struct inquiry *inquiry = CONTAINER_OF(request, struct inquiry, request);
    inquiry->asking = false;
    local_wake(inquiry->local);
    if (!reply && !request->not_fresh)
        sight_on_silence(inquiry->local);

    if (!reply && query_seeks(&inquiry->query))
        inquiry->unconfirmed = true;
    else if (!reply)
        end(inquiry, -EIO);
    else if (inquiry->watching)
        inquiry->watched = true;
    else if (reply->reply.verdict == VERDICT_DONE)
        take_excerpt(inquiry, reply->payload);
    else
        end(inquiry, -EBADMSG);
}

static void ask(struct inquiry *inquiry, bool has_own)
{
    struct local *local = inquiry->local;
    struct query query = inquiry->query;
    inquiry->watching =
        query_waits(&query) && has_own && !inquiry->watched && partition_in_sync(&local->partition);
    if (inquiry->watching)
        query.kind = QUERY_WATCH;
    inquiry->payload.size = 0;
    query_encode(&query, &inquiry->payload);

    inquiry->asking = true;
    inquiry->request = reads_request(local, !has_own || !query_seeks(&query));
    inquiry->request.message.type = MESSAGE_QUERY;
    inquiry->request.message.payload = buffer_slice(&inquiry->payload);
    inquiry->request.done = on_reply;
    if (query_waits(&query))
        inquiry->request.deadline_ms = inquiry->request.patience_ms = NEVER;
    request_start(&inquiry->request);
}

/* This node's own log */

/* A replica that has not met the leader since an unclean election may hold what was taken back. */
static bool may_use_own(const struct inquiry *inquiry)
{
    const struct partition *partition = &inquiry->local->partition;
    return partition->log && !inquiry->spoilt &&
           (partition_in_sync(partition) ||
            epoch_cache_latest(log_epochs(partition->log)) >= partition->leadership.unclean_epoch);
}

static bool own_hw_is_fresh(const struct partition *partition)
{
    const struct log_state *state = log_state(partition->log);
    return partition->leader ? leader_fresh(partition->leader)
                             : partition_in_sync(partition) && state->hw == state->leo;
}

/* As gather(), but -ERANGE if only the leader can answer. */
static int try_own(struct inquiry *inquiry)
{
    struct partition *partition = &inquiry->local->partition;
    const struct query *query = &inquiry->query;
    if (query_seeks(query) && !inquiry->unconfirmed && !own_hw_is_fresh(partition))
        return -ERANGE;
    if (query->kind == QUERY_READ && query->from.end >= log_state(partition->log)->hw)
        return -ERANGE;

    int rc = gather(partition, &inquiry->gathering, &inquiry->excerpt);
    inquiry->local->streams.hint = inquiry->gathering.hint;
    inquiry->spoilt = rc == -EBADMSG;
    if (rc == 0 && inquiry->excerpt.kind == EXCERPT_TAKEN_BACK) {
        excerpt_free(&inquiry->excerpt);
        return -ERANGE;
    }
    return rc;
}

void inquiry_pursue(struct inquiry *inquiry)
{
    struct local *local = inquiry->local;
    if (inquiry->ended || pause_catching_up(local->node))
        return;
    if (selection_gone(local->node->metadata, inquiry->query.selection)) {
        end(inquiry, -ESTALE);
        return;
    }

    /* An outage costs one wait, not one for each stream. */
    bool has_own = may_use_own(inquiry);
    if (has_own && query_seeks(&inquiry->query) && local->sight.unanswered)
        inquiry->unconfirmed = true;

    int rc = has_own ? try_own(inquiry) : -ERANGE;
    bool will_be_woken = rc == -EAGAIN || (rc == -ENODATA && local->partition.leader);
    if (rc == 0)
        end(inquiry, 0);
    else if (inquiry->unconfirmed && !will_be_woken)
        end(inquiry, -EIO);
    else if (!inquiry->asking && !will_be_woken)
        ask(inquiry, query_seeks(&inquiry->query) ? has_own : rc == -ENODATA);
}

void inquiries_step(struct local *local)
{
    struct inquiry *inquiry;
    DL_FOREACH(local->streams.inquiries, inquiry)
        inquiry_pursue(inquiry);
}
