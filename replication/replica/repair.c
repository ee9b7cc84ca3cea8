/* Mends committed data that has been damaged on this disk, with a copy from another replica.
 *
 * The replica is suspect, and stays out of the protocol while a peer may yet have the bytes. If
 * none has, it rejoins as it is: the rest of its log is as good as any. It goes on asking now and
 * then, and at once when a replica returns. */
#include <utlist.h>

#include "replication/node/internal.h"

enum {
    INJURIES_MAX = 16,
    ROUNDS_BEFORE_REJOINING = 5,
    RETRY_MS_MIN = 100,
    RETRY_MS_MAX = 10000,
    COPY_TIMEOUT_MS = 5000,
};

struct injury {
    struct injury *prev, *next;
    struct local *local;
    struct damage damage;
    uint32_t rounds; /* Times that every linked replica has been asked in vain. */
    bool hopeless;
    bool promising; /* Readers wait for this round: it is the first, or one of them began it. */
    nodeset linked, in_sync; /* The replicas that have been so since this round began. */
    nodeset untried; /* In this round. */
    nodeset lacking;
    uint64_t round_ended_ms;
    uint64_t retry_ms;
    bool asking;
    struct request request;
};

static void drop(struct injury *injury)
{
    if (injury->asking)
        request_cancel(&injury->request);
    DL_DELETE(injury->local->injuries, injury);
    injury->local->node->injury_count--;
    local_wake(injury->local);
    free(injury);
}

void repair_forget(struct local *local)
{
    struct injury *injury;
    struct injury *next;
    DL_FOREACH_SAFE(local->injuries, injury, next)
        drop(injury);
}

static bool same_damage(const struct damage *left, const struct damage *right)
{
    if (left->kind != right->kind)
        return false;
    if (left->kind == DAMAGE_ENTRY)
        return left->offset == right->offset;
    return left->file == right->file && left->position < right->position + right->length &&
           right->position < left->position + left->length;
}

static void report(const struct injury *injury, const char *state, const char *remedy)
{
    const struct damage *damage = &injury->damage;
    struct problem problem;
    if (damage->kind == DAMAGE_BLOCK)
        problem_set(&problem, -EIO, "this node's copy of %u bytes from position %llu %s",
                    damage->length, (unsigned long long)damage->position, state);
    else
        problem_set(&problem, -EIO, "this node's journal entry for offset %llu %s",
                    (unsigned long long)damage->offset, state);
    problem_remedy(&problem, "%s", remedy);
    errors_report(injury->local, damage->kind == DAMAGE_BLOCK ? damage->file : 0, &problem);
}

/* Nobody need sit out the back-off: a replica may have come back meanwhile. The least pause keeps
 * two damaged replicas from setting each other off. */
static void meet_again(struct injury *injury)
{
    if (!injury->hopeless || node_now(injury->local->node) < injury->round_ended_ms + RETRY_MS_MIN)
        return;
    injury->promising = true;
    injury->retry_ms = 0;
    local_wake(injury->local);
}

void repair_begin(struct local *local, const struct damage *damage)
{
    if (damage->kind == DAMAGE_TAIL) {
        struct problem problem;
        problem_set(&problem, -EIO, "this node's copy of records above HW is damaged");
        problem_remedy(&problem, "they are cut off, and copied again from the leader");
        keeper_break(local, &problem);
        return;
    }

    size_t count = 0;
    struct injury *injury;
    DL_FOREACH(local->injuries, injury) {
        if (same_damage(&injury->damage, damage)) {
            meet_again(injury);
            return;
        }
        count++;
    }
    if (count == INJURIES_MAX)
        drop(local->injuries);

    injury = memory_zeroed(sizeof *injury);
    injury->local = local;
    injury->damage = *damage;
    injury->promising = true;
    DL_APPEND(local->injuries, injury);
    local->node->injury_count++;
    report(injury, "is damaged", "it is being fetched from another replica; check this disk");
    keeper_suspect(local);
}

void repair_hurry(struct local *local)
{
    struct injury *injury;
    DL_FOREACH(local->injuries, injury)
        injury->round_ended_ms = 0;
}

static nodeset linked_replicas(const struct local *local)
{
    const struct partition_host *host = &local->node->host;
    return leadership_replicas(&local->partition.leadership) & host->linked &
           ~nodeset_of(host->self);
}

/* A replica that has come back, or caught up, since the last round began may have a good copy. */
static bool has_new_source(const struct injury *injury)
{
    nodeset linked = linked_replicas(injury->local);
    nodeset in_sync = linked & injury->local->partition.leadership.isr;
    return (linked & ~injury->linked) || (in_sync & ~injury->in_sync);
}

bool repair_promising(const struct local *local)
{
    const struct injury *injury;
    DL_FOREACH(local->injuries, injury) {
        if (injury->promising || has_new_source(injury))
            return true;
    }
    return false;
}

bool repair_pending(const struct local *local)
{
    const struct injury *injury;
    DL_SEARCH_SCALAR(local->injuries, injury, hopeless, false);
    return injury;
}

static int mend(const struct injury *injury, const struct message *reply)
{
    struct log *log = injury->local->partition.log;
    if (injury->damage.kind == DAMAGE_BLOCK)
        return log_repair_block(log, &injury->damage, reply->payload, reply->reply.agrees);

    struct batch batch;
    struct codec codec = codec_decoder(reply->payload);
    message_code_batch(&codec, &batch);
    if (!codec_complete(&codec) || batch.base_offset != injury->damage.offset)
        return -EBADMSG;
    return log_repair_entry(log, &batch);
}

static void end_round(struct injury *injury)
{
    const struct local *local = injury->local;
    nodeset peers = leadership_replicas(&local->partition.leadership) &
                    local->node->metadata->live & ~nodeset_of(local->node->host.self);
    uint64_t delay_ms = (uint64_t)RETRY_MS_MIN << MIN(injury->rounds, 10);
    injury->round_ended_ms = node_now(local->node);
    injury->retry_ms = injury->round_ended_ms + MIN(delay_ms, RETRY_MS_MAX);
    injury->rounds++;
    injury->promising = false;

    if (!injury->hopeless &&
        (!(peers & ~injury->lacking) || injury->rounds >= ROUNDS_BEFORE_REJOINING)) {
        injury->hopeless = true;
        report(injury, "is damaged, and no replica that answers has a good copy",
               "bring back the other replicas; or copy out what can be read and remove the file, "
               "which lets followers catch up");
    }
    local_wake(injury->local);
}

static void on_reply(struct request *request, const struct message *reply);

static void ask_next(struct injury *injury)
{
    struct partition *partition = &injury->local->partition;
    node_id peer = nodeset_first(injury->untried);
    if (!peer) {
        end_round(injury);
        return;
    }

    const struct damage *damage = &injury->damage;
    bool block = damage->kind == DAMAGE_BLOCK;
    injury->untried &= ~nodeset_of(peer);
    injury->asking = true;
    injury->request = (struct request){
        .local = injury->local,
        .peer = peer,
        .message =
            {
                .type = block ? MESSAGE_COPY_BLOCK : MESSAGE_COPY_ENTRY,
                .request =
                    {
                        .file = block ? damage->file : 0,
                        .position = block ? damage->position : damage->offset,
                        .size = block ? damage->length : 0,
                        .point = partition_point(partition, log_state(partition->log)->hw),
                    },
            },
        .deadline_ms = node_now(injury->local->node) + COPY_TIMEOUT_MS,
        .patience_ms = PATIENCE_MS,
        .done = on_reply,
    };
    request_start(&injury->request);
}

static void on_reply(struct request *request, const struct message *reply)
{
    struct injury *injury = CONTAINER_OF(request, struct injury, request);
    injury->asking = false;
    if (injury->local->node->closing)
        return;

    int rc = reply && reply->reply.verdict == VERDICT_DONE ? mend(injury, reply) : -ENODATA;
    if (rc == -EAGAIN) {
        injury->retry_ms = node_now(injury->local->node) + RETRY_MS_MIN;
        local_wake(injury->local);
        return;
    }
    if (rc == 0) {
        report(injury, "was damaged, and has been repaired", "check this disk");
        drop(injury);
        return;
    }
    if (reply)
        injury->lacking |= nodeset_of(request->peer);
    ask_next(injury);
}

static void begin_round(struct injury *injury)
{
    injury->promising |= has_new_source(injury);
    injury->linked = injury->untried = linked_replicas(injury->local);
    injury->in_sync = injury->linked & injury->local->partition.leadership.isr;
    injury->lacking = 0;
    ask_next(injury);
}

uint64_t repair_step(struct local *local)
{
    const struct node *node = local->node;
    uint64_t deadline = NEVER;
    struct injury *injury;
    struct injury *next;
    DL_FOREACH_SAFE(local->injuries, injury, next) {
        if (injury->damage.kind == DAMAGE_BLOCK &&
            !metadata_file(node->metadata, injury->damage.file)) {
            drop(injury);
            continue;
        }
        injury->linked &= linked_replicas(local);
        injury->in_sync &= local->partition.leadership.isr;
        if (!injury->asking && (node_now(node) >= injury->retry_ms || has_new_source(injury)))
            begin_round(injury);
        if (!injury->asking)
            deadline = MIN(deadline, injury->retry_ms);
    }
    return deadline;
}
