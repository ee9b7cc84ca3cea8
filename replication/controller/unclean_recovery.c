/* Elections in a partition that has no live ISR or ELR member. The live replicas are surveyed, and
 * the winner is proposed against the version of the partition that was surveyed. Their logs cannot
 * change without a leader, and any restart or suspicion changes that version. */
#include "replication/controller/candidate.h"
#include "replication/node/internal.h"

enum { REVIVALS_MAX = 64, SURVEY_TIMEOUT_MS = 5000, RETRY_MS = 250, QUEUE_MS = 20 };

struct survey {
    struct request request;
    struct revival *revival;
};

struct revival {
    struct local *local;
    struct call *call; /* NULL if the controller began it. */
    node_id wanted;
    bool unclean_allowed;
    uint64_t version;

    uint32_t pending;
    struct survey surveys[ASSIGNED_MAX];
    size_t survivor_count;
    struct survivor survivors[ASSIGNED_MAX];

    const struct survivor *winner;
    bool unclean;
    struct call proposal;
};

/* `problem` is NULL on success. */
static void end(struct revival *revival, const struct problem *problem)
{
    struct local *local = revival->local;
    struct call *call = revival->call;
    if (!call) {
        local->reviving = false;
        local->revival_due_ms = node_now(local->node) + RETRY_MS;
        local->node->revivals--;
        local_wake(local);
    } else if (problem) {
        errors_refuse(local, 0, problem, call);
    } else {
        call->id = revival->winner->node;
        call->size = revival->winner->leo;
        admin_await_spread(local->node, call);
    }

    for (size_t i = 0; i < revival->survivor_count; i++)
        epoch_cache_free(&revival->survivors[i].epochs);
    free(revival);
    local_release(local);
}

static void on_proposal_end(struct call *call, int rc)
{
    struct revival *revival = CONTAINER_OF(call, struct revival, proposal);
    if (rc == 0 && revival->unclean) {
        struct problem problem;
        problem_set(&problem, -EIO,
                    "unclean election: node %u leads, and committed records from offset %llu on "
                    "may be lost",
                    revival->winner->node, (unsigned long long)revival->winner->leo);
        problem_remedy(&problem, "a replica that returns with them saves them in its lost+found");
        errors_report(revival->local, 0, &problem);
    }
    end(revival, rc < 0 ? call->problem : NULL);
}

static void choose(struct revival *revival)
{
    const struct leadership *leadership = &revival->local->partition.leadership;
    if (!revival->wanted)
        revival->winner = survivor_recover(leadership, revival->survivors, revival->survivor_count);
    revival->unclean = !revival->winner;
    if (revival->unclean && revival->unclean_allowed)
        revival->winner =
            survivor_highest(revival->survivors, revival->survivor_count,
                             revival->wanted ? nodeset_of(revival->wanted) : ~(nodeset)0);
}

static void conclude(struct revival *revival)
{
    struct local *local = revival->local;
    choose(revival);
    if (!revival->winner) {
        struct problem problem;
        problem_set(&problem, -EROFS, "%s up with a log that can be read",
                    revival->wanted ? "that replica is not" : "no replica is");
        problem_remedy(&problem, "start one of the nodes in .state/ar");
        end(revival, &problem);
        return;
    }

    const struct epoch_cache *epochs = &revival->winner->epochs;
    struct command command = {
        .type = COMMAND_REVIVE,
        .partition = local->partition.id,
        .version = revival->version,
        .node = revival->winner->node,
        .unclean = revival->unclean,
        .offset = revival->winner->hw,
        .epoch = epochs->count ? epochs->entries[epochs->count - 1].epoch : NO_EPOCH,
    };
    revival->proposal = (struct call){.done = on_proposal_end};
    proposals_submit_bounded(local->node, &command, &revival->proposal);
}

static void add_survivor(struct revival *revival, node_id node, const struct message *reply)
{
    struct survivor *survivor = &revival->survivors[revival->survivor_count++];
    *survivor =
        (struct survivor){.node = node, .leo = reply->reply.offset, .hw = reply->reply.size};
    struct codec codec = codec_decoder(reply->payload);
    while (codec.input.size && !codec.failed) {
        struct epoch_entry entry;
        codec_i32(&codec, &entry.epoch);
        codec_i64(&codec, &entry.offset);
        if (!codec.failed)
            codec_require(&codec,
                          !epoch_cache_assign(&survivor->epochs, entry.epoch, entry.offset));
    }
    if (codec.failed) {
        epoch_cache_free(&survivor->epochs);
        revival->survivor_count--;
    }
}

static void on_reply(struct request *request, const struct message *reply)
{
    struct revival *revival = CONTAINER_OF(request, struct survey, request)->revival;
    if (reply && reply->reply.verdict == VERDICT_DONE)
        add_survivor(revival, request->peer, reply);
    if (--revival->pending == 0)
        conclude(revival);
}

static void begin(struct local *local, node_id wanted, bool unclean_allowed, struct call *call)
{
    const struct leadership *leadership = &local->partition.leadership;
    struct revival *revival = memory_zeroed(sizeof *revival);
    revival->local = local;
    revival->call = call;
    revival->wanted = wanted;
    revival->unclean_allowed = unclean_allowed;
    revival->version = leadership->version;
    local_hold(local);

    NODESET_FOREACH(id, leadership_replicas(leadership) & local->node->metadata->live) {
        struct survey *survey = &revival->surveys[revival->pending++];
        survey->revival = revival;
        survey->request = (struct request){
            .local = local,
            .peer = id,
            .message = {.type = MESSAGE_SURVEY, .request = {0}},
            .deadline_ms = node_now(local->node) + SURVEY_TIMEOUT_MS,
            .patience_ms = PATIENCE_MS,
            .done = on_reply,
        };
        request_start(&survey->request);
    }
    if (revival->pending == 0)
        conclude(revival);
}

void revival_force(struct local *local, node_id wanted, struct call *call)
{
    begin(local, wanted, true, call);
}

uint64_t revival_step(struct local *local)
{
    struct node *node = local->node;
    const struct leadership *leadership = &local->partition.leadership;
    if (leadership->leader || local->reviving || node->controller != node->host.self ||
        !node->host.registered || node->phase != PHASE_RUNNING)
        return NEVER;

    nodeset live = leadership_replicas(leadership) & node->metadata->live;
    bool unclean_allowed = partition_setting(&local->partition, SETTING_UNCLEAN_ELECTION);
    bool recoverable = !leadership->elr && !(leadership->last_known & ~live);
    if (!live || !(recoverable || unclean_allowed))
        return NEVER;

    uint64_t now_ms = node_now(node);
    if (now_ms < local->revival_due_ms)
        return local->revival_due_ms;
    if (node->revivals >= REVIVALS_MAX)
        return now_ms + QUEUE_MS;
    local->reviving = true;
    node->revivals++;
    begin(local, 0, unclean_allowed, NULL);
    return NEVER;
}
