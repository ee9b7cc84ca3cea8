/* Each live replica is asked for the end of its log, with MESSAGE_LOG_INFO. The command that elects
 * the winner carries the partition epoch from before they were asked, and is refused if that has
 * changed. That keeps the answers valid: logs do not change without a leader, and an election, a
 * restart or a suspect log each raise the partition epoch. */
#include "replication/controller/unclean_recovery.h"

#include "replication/controller/candidate.h"
#include "replication/controller/controller.h"
#include "replication/runtime/metadata_barrier.h"

enum { RECOVERIES_MAX = COMMAND_SLOTS, LOG_INFO_TIMEOUT_MS = 5000, RETRY_MS = 250 };

struct log_info {
    struct rpc rpc;
    struct unclean_recovery *recovery;
};

struct unclean_recovery {
    struct local_partition *local;
    struct call *call; /* The operator's, or NULL if the controller began it. */
    struct recovery_schedule *schedule; /* Set exactly if `call` is NULL. */
    node_id wanted;
    uint32_t uid;
    bool unclean_allowed;
    uint64_t partition_epoch;

    uint32_t pending; /* RPCs that have not ended. */
    struct log_info log_infos[ASSIGNED_MAX];
    size_t candidate_count;
    struct candidate candidates[ASSIGNED_MAX];

    const struct candidate *winner;
    bool unclean;
    struct call proposal;
};

/* `problem` is NULL on success. */
static void end(struct unclean_recovery *recovery, const struct problem *problem)
{
    struct local_partition *local = recovery->local;
    struct call *call = recovery->call;
    assert(recovery->pending == 0);
    if (!call) {
        assert(recovery->schedule->recovering &&
               recovery->schedule->controller->recovery_count > 0);
        recovery->schedule->recovering = false;
        recovery->schedule->due_ms = runtime_now(local->runtime) + RETRY_MS;
        recovery->schedule->controller->recovery_count--;
        local_partition_wake(local);
    } else if (problem) {
        errors_refuse(local, 0, problem, call);
    } else {
        call->id = recovery->winner->node;
        call->size = recovery->winner->leo;
        metadata_barrier_start(local->runtime, call);
    }

    for (size_t i = 0; i < recovery->candidate_count; i++)
        epoch_cache_free(&recovery->candidates[i].epochs);
    free(recovery);
    local_partition_release(local);
}

static void on_proposal_end(struct call *call, int rc)
{
    struct unclean_recovery *recovery = CONTAINER_OF(call, struct unclean_recovery, proposal);
    if (rc == 0 && recovery->unclean) {
        struct problem problem;
        problem_set(&problem, -EIO,
                    "unclean election: node %u leads, and committed records from offset %llu on "
                    "may be lost",
                    metadata_number(recovery->local->runtime->metadata, recovery->winner->node),
                    (unsigned long long)recovery->winner->leo);
        problem_remedy(&problem, "a replica that returns with them saves them in its lost+found");
        errors_report(recovery->local, 0, &problem);
    }
    end(recovery, rc < 0 ? call->problem : NULL);
}

static void choose(struct unclean_recovery *recovery)
{
    const struct leadership *leadership = &recovery->local->partition.leadership;
    if (!recovery->wanted)
        recovery->winner =
            candidate_recover(leadership, recovery->candidates, recovery->candidate_count);
    recovery->unclean = !recovery->winner;
    if (recovery->unclean && recovery->unclean_allowed)
        recovery->winner =
            candidate_highest(recovery->candidates, recovery->candidate_count,
                              recovery->wanted ? nodeset_of(recovery->wanted) : ~(nodeset)0);
}

static void propose_winner(struct unclean_recovery *recovery)
{
    struct local_partition *local = recovery->local;
    choose(recovery);
    if (!recovery->winner) {
        struct problem problem;
        problem_set(&problem, -EROFS, "%s up with a log that can be read",
                    recovery->wanted ? "that replica is not" : "no replica is");
        problem_remedy(&problem, "start one of the nodes in .state/ar");
        end(recovery, &problem);
        return;
    }

    const struct epoch_cache *epochs = &recovery->winner->epochs;
    struct command command = {
        .type = COMMAND_ELECT_RECOVERED,
        .uid = recovery->uid,
        .partition = local->partition.id,
        .partition_epoch = recovery->partition_epoch,
        .node = recovery->winner->node,
        .unclean = recovery->unclean,
        .offset = recovery->winner->hw,
        .epoch = epochs->count ? epochs->entries[epochs->count - 1].epoch : NO_EPOCH,
    };
    recovery->proposal = (struct call){.done = on_proposal_end};
    proposals_submit_bounded(local->runtime, &command, &recovery->proposal);
}

static void add_candidate(struct unclean_recovery *recovery, node_id id,
                          const struct message *reply)
{
    assert(recovery->candidate_count < ASSIGNED_MAX);
    struct candidate *candidate = &recovery->candidates[recovery->candidate_count++];
    *candidate =
        (struct candidate){.node = id, .leo = reply->reply.offset, .hw = reply->reply.size};
    struct codec codec = codec_decoder(reply->payload);
    while (codec.input.size && !codec.failed) {
        struct epoch_entry entry;
        codec_i32(&codec, &entry.epoch);
        codec_i64(&codec, &entry.offset);
        if (!codec.failed)
            codec_require(&codec,
                          !epoch_cache_assign(&candidate->epochs, entry.epoch, entry.offset));
    }
    if (codec.failed) {
        epoch_cache_free(&candidate->epochs);
        recovery->candidate_count--;
    }
}

static void on_reply(struct rpc *rpc, const struct message *reply)
{
    struct unclean_recovery *recovery = CONTAINER_OF(rpc, struct log_info, rpc)->recovery;
    if (reply && reply->reply.error == ERROR_NONE)
        add_candidate(recovery, rpc->peer, reply);
    assert(recovery->pending > 0);
    if (--recovery->pending == 0)
        propose_winner(recovery);
}

static void begin(struct local_partition *local, node_id wanted, uint32_t uid, bool unclean_allowed,
                  struct call *call, struct recovery_schedule *schedule)
{
    const struct leadership *leadership = &local->partition.leadership;
    struct unclean_recovery *recovery = memory_zeroed(sizeof *recovery);
    assert(!call != !schedule);
    recovery->local = local;
    recovery->call = call;
    recovery->schedule = schedule;
    recovery->wanted = wanted;
    recovery->uid = uid;
    recovery->unclean_allowed = unclean_allowed;
    recovery->partition_epoch = leadership->partition_epoch;
    local_partition_hold(local);

    NODESET_FOREACH(id, leadership_replicas(leadership) & local->runtime->metadata->live) {
        assert(recovery->pending < ASSIGNED_MAX);
        struct log_info *log_info = &recovery->log_infos[recovery->pending++];
        log_info->recovery = recovery;
        log_info->rpc = (struct rpc){
            .local = local,
            .peer = id,
            .message = {.type = MESSAGE_LOG_INFO, .request = {0}},
            .deadline_ms = runtime_now(local->runtime) + LOG_INFO_TIMEOUT_MS,
            .outage_timeout_ms = OUTAGE_TIMEOUT_MS,
            .done = on_reply,
        };
        rpc_start(&log_info->rpc);
    }
    if (recovery->pending == 0)
        propose_winner(recovery);
}

void unclean_recovery_force(struct local_partition *local, node_id wanted, uint32_t uid,
                            struct call *call)
{
    begin(local, wanted, uid, true, call, NULL);
}

uint64_t unclean_recovery_step(struct local_partition *local, struct recovery_schedule *schedule)
{
    struct runtime *runtime = local->runtime;
    const struct leadership *leadership = &local->partition.leadership;
    if (leadership->leader || schedule->recovering || !runtime_is_controller(runtime) ||
        !runtime->host.registered || runtime->phase != PHASE_RUNNING)
        return NEVER;

    nodeset live = leadership_replicas(leadership) & runtime->metadata->live;
    bool unclean_allowed = partition_setting(&local->partition, SETTING_UNCLEAN_ELECTION);
    bool recoverable = !leadership->elr && !(leadership->last_known & ~live);
    if (!live || !(recoverable || unclean_allowed))
        return NEVER;

    uint64_t now_ms = runtime_now(runtime);
    if (now_ms < schedule->due_ms)
        return schedule->due_ms;
    if (schedule->controller->recovery_count >= RECOVERIES_MAX)
        return now_ms + RETRY_MS;
    schedule->recovering = true;
    schedule->controller->recovery_count++;
    begin(local, 0, UID_NONE, unclean_allowed, NULL, schedule);
    return NEVER;
}
