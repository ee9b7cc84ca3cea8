/* The leader's side of other nodes' streams. A query is held until it can be answered, so a node
 * hears of a commit at once if one of its readers waits for that file, and otherwise not at all.
 *
 * A vigil ends with its answer, its asker's withdrawal, their link, or the epoch. */
#include <utlist.h>

#include "replication/node/internal.h"
#include "replication/partition/leader.h"

struct vigil {
    struct vigil *prev, *next;
    node_id asker;
    uint64_t request_id;
    int32_t epoch;
    struct gathering gathering;
};

static void drop(struct local *local, struct vigil *vigil)
{
    DL_DELETE(local->streams.vigils, vigil);
    free(vigil);
}

void vigils_on_query(struct local *local, node_id from, const struct message *message)
{
    struct vigil *vigil;
    struct vigil *next;
    DL_FOREACH_SAFE(local->streams.vigils, vigil, next) {
        if (vigil->asker == from && vigil->request_id == message->request.id)
            drop(local, vigil);
    }

    struct query query;
    if (message->payload.size == 0)
        return;
    if (query_decode(message->payload, &query) < 0) {
        leader_refuse(local->partition.host, from, message, VERDICT_LACKING);
        return;
    }
    vigil = memory_resize(NULL, sizeof *vigil);
    *vigil = (struct vigil){
        .asker = from,
        .request_id = message->request.id,
        .epoch = message->epoch,
        .gathering = {.query = query, .hint = local->streams.hint},
    };
    DL_APPEND(local->streams.vigils, vigil);
    local_wake(local);
}

void vigils_forget(struct local *local, nodeset nodes)
{
    struct vigil *vigil;
    struct vigil *next;
    DL_FOREACH_SAFE(local->streams.vigils, vigil, next) {
        if (nodeset_has(nodes, vigil->asker))
            drop(local, vigil);
    }
}

/* `excerpt` may be NULL. */
static void answer(struct local *local, struct vigil *vigil, enum verdict verdict,
                   const struct excerpt *excerpt)
{
    struct buffer payload = {0};
    if (excerpt && vigil->gathering.query.kind != QUERY_WATCH)
        excerpt_encode(excerpt, &payload);

    /* HW goes ahead on the asker's stream, so that it can serve the bytes from its own log. */
    if (excerpt)
        stream_push_hw(local->partition.leader, vigil->asker);
    struct message reply = {
        .type = MESSAGE_REPLY,
        .reply = {.id = vigil->request_id, .verdict = verdict},
        .payload = buffer_slice(&payload),
    };
    partition_send(&local->partition, vigil->asker, &reply);
    buffer_free(&payload);
    drop(local, vigil);
}

static void attend(struct local *local, struct vigil *vigil)
{
    struct partition *partition = &local->partition;
    const struct query *query = &vigil->gathering.query;
    if (!partition->leader || vigil->epoch != partition->leader->epoch) {
        answer(local, vigil, VERDICT_RETRY, NULL);
        return;
    }

    if (pause_catching_up(local->node))
        return;

    /* Until its HW is fresh, a new leader can only pass on what lies below it. */
    bool below = !query_seeks(query) && query->from.end < log_state(partition->log)->hw &&
                 partition_holds(partition, query->from);
    if (!below && !leader_fresh(partition->leader)) {
        if (!query_waits(query))
            answer(local, vigil, VERDICT_NOT_FRESH, NULL);
        return;
    }
    bool bulky = query->kind == QUERY_READ || query->kind == QUERY_FOLLOW;
    if (bulky && partition->host->congested(partition, vigil->asker))
        return;

    struct excerpt excerpt = {0};
    bool mending = repair_promising(local);
    int rc = gather(partition, &vigil->gathering, &excerpt);
    local->streams.hint = vigil->gathering.hint;
    if (rc == 0)
        answer(local, vigil, VERDICT_DONE, &excerpt);
    else if (rc == -EBADMSG) /* As for a read: see read_committed(). */
        answer(local, vigil, mending || !keeper_sound(local) ? VERDICT_RETRY : VERDICT_LACKING,
               NULL);
    excerpt_free(&excerpt);
}

uint64_t vigils_step(struct local *local)
{
    struct vigil *vigil;
    struct vigil *next;
    DL_FOREACH_SAFE(local->streams.vigils, vigil, next)
        attend(local, vigil);
    return local->congested ? node_now(local->node) + CONGESTION_RECHECK_MS : NEVER;
}
