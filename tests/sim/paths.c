#include "tests/sim/paths.h"

#include "replication/wire/message.h"
#include "tests/sim/client.h"
#include "tests/sim/oracle.h"

const char *paths_text(enum path path)
{
#define PATH(name, text) text,
    static const char *const texts[] = {PATHS(PATH)};
#undef PATH
    return texts[path];
}

void paths_answer(const struct sim_client *client)
{
    struct world *world = client->machine->world;
    uint64_t *reached = world->reached;
    int rc = client->rc;
    if (client->operation == OPERATION_WRITE) {
        reached[PATH_WRITE_ACKNOWLEDGED] += rc == 0;
        reached[PATH_WRITE_PAST_REMOVAL] += rc == 0 &&
                                            oracle_file(world->oracle, client->file)->removed &&
                                            !oracle_file(world->oracle, client->file)->ended;
        reached[PATH_CLIENT_WRITES] += rc == 0 && client->machine->client;
        reached[PATH_WRITE_EACCES] += rc == -EACCES;
        reached[PATH_WRITE_EROFS] += rc == -EROFS;
        reached[PATH_WRITE_ETIMEDOUT] += rc == -ETIMEDOUT;
        reached[PATH_WRITE_ENOSPC] += rc == -ENOSPC;
        reached[PATH_WRITE_EDQUOT] += rc == -EDQUOT;
        reached[PATH_WRITE_ESTALE] += rc == -ESTALE;
        reached[PATH_WRITE_EINTR] += rc == -EINTR;
    } else if (client->operation == OPERATION_VERIFY) {
        reached[PATH_VERIFY_MENDED] += rc == 0 && client->verification.mended;
    } else if (client->operation == OPERATION_SYNC) {
        reached[PATH_SYNC_ACKNOWLEDGED] += rc == 0;
    } else if (client->operation == OPERATION_READ) {
        bool any = client->bytes.size > 0;
        reached[PATH_READ_ANSWERED] += any;
        reached[PATH_CLIENT_READS] += any && client->machine->client;
        reached[PATH_READ_REMOVED] += any && oracle_file(world->oracle, client->file)->removed;
        reached[PATH_READ_EIO] += rc == -EIO;
    }
}

void paths_message(struct world *world, const struct message *message)
{
    uint64_t *reached = world->reached;
    reached[PATH_DIVERGED] += message->type == MESSAGE_DIVERGED;
    reached[PATH_STREAM_END] += message->type == MESSAGE_SESSION_END;
    reached[PATH_READ_REMOTE] += message->type == MESSAGE_READ;
    if (message->type == MESSAGE_HEARTBEAT)
        reached[PATH_STALLED] += message->heartbeat.stalled;
    if (message->type == MESSAGE_REPLY)
        reached[PATH_NOT_FRESH] += message->reply.error == ERROR_NOT_FRESH;
    if (message->type == MESSAGE_PRODUCED) {
        reached[PATH_PRODUCE_RETRY] += message->produce.error == ERROR_RETRY;
        reached[PATH_EARLIER_LOST] += message->produce.earlier_lost;
    }
}

void paths_quorum_event(const struct machine *machine, const struct quorum_event *event)
{
    struct world *world = machine->world;
    world->reached[PATH_SNAPSHOT_RESTORED] += event->kind == QUORUM_RESTORE && machine->quorum;
    world->reached[PATH_QUORUM_WARNING] += event->kind == QUORUM_WARNING;
    if (event->kind == QUORUM_LEADER)
        TRACE(world, machine->id, "takes n%u to be the controller", event->peer);
}

void paths_command(struct world *world, const struct command *command)
{
    uint64_t *reached = world->reached;
    const struct meta_node *origin = world->oracle->metadata->nodes[command->origin];
    const struct outcome *outcome = origin ? &origin->outcomes[command->slot] : NULL;
    if (!outcome || outcome->serial != command->serial)
        return;
    bool done = outcome->refusal == REFUSAL_NONE;
    reached[PATH_SESSION_EXPIRED] += done && command->type == COMMAND_END_SESSION;
    reached[PATH_HAND_OVER] += done && command->type == COMMAND_HAND_OVER;
    reached[PATH_MOVE_FINISHED] += done && command->type == COMMAND_FINISH_MOVE;
    reached[PATH_SUSPECT] += done && command->type == COMMAND_SUSPECT;
    reached[PATH_NODE_ADDED] += done && command->type == COMMAND_ADD_NODE;
    reached[PATH_WITNESS_ADDED] += done && command->witness && !command->replaced;
    reached[PATH_NODE_REPLACED] += done && command->type == COMMAND_ADD_NODE && command->replaced;
    if (done && command->type == COMMAND_ADD_REPLICA)
        reached[command->replaced ? PATH_REPLICA_REPLACED : PATH_REPLICA_GAINED]++;
    reached[PATH_NODE_EXPELLED] += done && command->type == COMMAND_EXPEL_NODE;
    reached[PATH_DISK_FULL] += command->type == COMMAND_SET_FULL && command->full;
    if (command->type == COMMAND_ALTER_ISR) {
        const struct partition_model *partition =
            oracle_partition(world->oracle, command->partition);
        reached[PATH_PROPOSAL_REFUSED] += !done;
        reached[PATH_ISR_SHRINKS] += done && (partition->leadership.isr & ~command->isr);
    }
}

void paths_leadership(struct world *world, const struct leadership *before,
                      const struct leadership *after)
{
    world->reached[PATH_ISR_GROWS] += before->isr && (after->isr & ~before->isr);
    world->reached[PATH_LAST_KNOWN] += (after->last_known & ~before->last_known) != 0;
    world->reached[PATH_ELR_ELECTION] += nodeset_has(before->elr, after->leader);

    bool moving = before->target.count && after->target.count;
    nodeset gone = leadership_replicas(before) & ~leadership_replicas(after);
    world->reached[PATH_MOVE_CHANGED] +=
        moving && placement_set(&before->target) != placement_set(&after->target);
    world->reached[PATH_MOVE_LEADERLESS] += moving && before->leader && !after->leader;
    world->reached[PATH_DROP_KEPT] += (gone & ~after->dropped) != 0;
}
