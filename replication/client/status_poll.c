/* What people are shown of a partition's offsets, and the asking of its leader for them. */
#include <string.h>

#include "replication/node/internal.h"
#include "replication/partition/leader.h"

enum {
    STATUS_TIMEOUT_MS = 400,

    /* Enough to hide a round trip, and few enough to keep the node's list of requests short. */
    QUESTIONS_MAX = 64,
};

/* Asks the leaders of some partitions, a few at a time. */
struct canvass {
    struct node *node;
    struct call *call;
    uint64_t deadline_ms; /* No question is begun after this. */
    struct buffer ids; /* Of those still to be asked about, each a uint32_t. */
    size_t pending;
    struct question {
        struct request request;
        struct canvass *canvass;
    } questions[];
};

static bool worth_asking(const struct local *local)
{
    return local && !local->partition.leader && !local->sight.unanswered;
}

static struct local *take_next(struct canvass *canvass)
{
    struct node *node = canvass->node;
    while (canvass->ids.size && !node->closing && node_now(node) < canvass->deadline_ms) {
        uint32_t id;
        canvass->ids.size -= sizeof id;
        memcpy(&id, canvass->ids.data + canvass->ids.size, sizeof id);
        struct local *local = local_find(node, id);
        if (worth_asking(local))
            return local;
    }
    return NULL;
}

static void end_if_idle(struct canvass *canvass)
{
    if (canvass->pending > 0)
        return;
    struct call *call = canvass->call;
    buffer_free(&canvass->ids);
    free(canvass);
    call_finish(call, 0);
}

static void ask_next(struct question *question);

static void on_status(struct request *request, const struct message *reply)
{
    if (reply && reply->reply.verdict == VERDICT_DONE)
        sight_on_status(request->local, reply->payload);
    struct question *question = CONTAINER_OF(request, struct question, request);
    question->canvass->pending--;
    ask_next(question);
    end_if_idle(question->canvass);
}

static void ask_next(struct question *question)
{
    struct local *local = take_next(question->canvass);
    if (!local)
        return;
    question->canvass->pending++;
    question->request = (struct request){
        .local = local,
        .message = {.type = MESSAGE_STATUS, .request = {0}},
        .deadline_ms = node_now(local->node) + STATUS_TIMEOUT_MS,
        .patience_ms = STATUS_TIMEOUT_MS,
        .done = on_status,
    };
    request_start(&question->request);
}

/* Takes over `ids`. */
static void begin(struct node *node, struct buffer ids, struct call *call)
{
    size_t count = MIN(ids.size / sizeof(uint32_t), QUESTIONS_MAX);
    struct canvass *canvass = memory_zeroed(sizeof *canvass + count * sizeof(struct question));
    canvass->node = node;
    canvass->call = call;
    canvass->deadline_ms = node_now(node) + COMMAND_TIMEOUT_MS;
    canvass->ids = ids;
    for (size_t i = 0; i < count; i++) {
        canvass->questions[i].canvass = canvass;
        ask_next(&canvass->questions[i]);
    }
    end_if_idle(canvass);
}

void node_refresh_status(struct node *node, uint32_t partition, struct call *call)
{
    if (!local_find(node, partition)) {
        call_finish(call, -ENOENT);
        return;
    }
    struct buffer ids = {0};
    buffer_append(&ids, &partition, sizeof partition);
    begin(node, ids, call);
}

void node_refresh_statuses(struct node *node, struct call *call)
{
    nodeset up = node_up(node);
    struct buffer ids = {0};
    for (const struct local *local = node->locals; local; local = local->hh.next) {
        if (nodeset_has(up, local->partition.leadership.leader))
            buffer_append(&ids, &local->partition.id, sizeof local->partition.id);
    }
    begin(node, ids, call);
}

int node_status(const struct node *node, uint32_t partition, struct partition_status *status)
{
    static const struct epoch_cache no_epochs;
    const struct local *local = local_find(node, partition);
    if (!local)
        return -ENOENT;

    *status = (struct partition_status){.replica = local->replica, .epochs = &no_epochs};
    if (local->partition.leader)
        leader_status(local->partition.leader, &status->leader);
    else if (local->sight.leader)
        status->leader = *local->sight.leader;

    const struct log *log = local->partition.log;
    if (log) {
        status->leo = log_state(log)->leo;
        status->hw = log_state(log)->hw;
        status->epochs = log_epochs(log);
    } else if (!local->replica) {
        status->leo = status->leader.leo;
        status->hw = status->leader.hw;
    }
    return 0;
}
