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
struct status_poll {
    struct node *node;
    struct call *call;
    uint64_t deadline_ms; /* No question is begun after this. */
    struct buffer ids; /* Of those still to be asked about, each a uint32_t. */
    size_t pending;
    struct question {
        struct rpc request;
        struct status_poll *poll;
    } questions[];
};

static bool worth_asking(const struct local *local)
{
    return local && !local->partition.leader && !local->size_cache.unanswered;
}

static struct local *take_next(struct status_poll *poll)
{
    struct node *node = poll->node;
    while (poll->ids.size && !node->closing && node_now(node) < poll->deadline_ms) {
        uint32_t id;
        poll->ids.size -= sizeof id;
        memcpy(&id, poll->ids.data + poll->ids.size, sizeof id);
        struct local *local = local_find(node, id);
        if (worth_asking(local))
            return local;
    }
    return NULL;
}

static void end_if_idle(struct status_poll *poll)
{
    if (poll->pending > 0)
        return;
    struct call *call = poll->call;
    buffer_free(&poll->ids);
    free(poll);
    call_finish(call, 0);
}

static void ask_next(struct question *question);

static void on_status(struct rpc *request, const struct message *reply)
{
    if (reply && reply->reply.error == ERROR_NONE)
        size_cache_on_status(request->local, reply->payload);
    struct question *question = CONTAINER_OF(request, struct question, request);
    question->poll->pending--;
    ask_next(question);
    end_if_idle(question->poll);
}

static void ask_next(struct question *question)
{
    struct local *local = take_next(question->poll);
    if (!local)
        return;
    question->poll->pending++;
    question->request = (struct rpc){
        .local = local,
        .message = {.type = MESSAGE_STATUS, .request = {0}},
        .deadline_ms = node_now(local->node) + STATUS_TIMEOUT_MS,
        .outage_timeout_ms = STATUS_TIMEOUT_MS,
        .done = on_status,
    };
    rpc_start(&question->request);
}

/* Takes over `ids`. */
static void begin(struct node *node, struct buffer ids, struct call *call)
{
    size_t count = MIN(ids.size / sizeof(uint32_t), QUESTIONS_MAX);
    struct status_poll *poll = memory_zeroed(sizeof *poll + count * sizeof(struct question));
    poll->node = node;
    poll->call = call;
    poll->deadline_ms = node_now(node) + COMMAND_TIMEOUT_MS;
    poll->ids = ids;
    for (size_t i = 0; i < count; i++) {
        poll->questions[i].poll = poll;
        ask_next(&poll->questions[i]);
    }
    end_if_idle(poll);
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
    else if (local->size_cache.leader)
        status->leader = *local->size_cache.leader;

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
