#include "tests/sim/describe.h"

#include <inttypes.h>
#include <string.h>

#include "replication/base/text.h"
#include "tests/sim/oracle.h"

static const char *const message_names[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_HEARTBEAT] = "HEARTBEAT",
    [MESSAGE_RAFT] = "RAFT",
    [MESSAGE_PROPOSE] = "PROPOSE",
    [MESSAGE_FETCH] = "FETCH",
    [MESSAGE_DIVERGED] = "DIVERGED",
    [MESSAGE_SESSION_END] = "SESSION_END",
    [MESSAGE_APPEND] = "APPEND",
    [MESSAGE_ACK] = "ACK",
    [MESSAGE_PRODUCE] = "PRODUCE",
    [MESSAGE_PRODUCED] = "PRODUCED",
    [MESSAGE_STAT] = "STAT",
    [MESSAGE_READ] = "READ",
    [MESSAGE_SYNC] = "SYNC",
    [MESSAGE_STATUS] = "STATUS",
    [MESSAGE_LOG_INFO] = "LOG_INFO",
    [MESSAGE_COPY_BLOCK] = "COPY_BLOCK",
    [MESSAGE_COPY_ENTRY] = "COPY_ENTRY",
    [MESSAGE_VERIFY] = "VERIFY",
    [MESSAGE_CONSUMER_FETCH] = "CONSUMER_FETCH",
    [MESSAGE_REPLY] = "REPLY",
    [MESSAGE_WATCH] = "WATCH",
    [MESSAGE_WATCH_REPLY] = "WATCH_REPLY",
    [MESSAGE_PIECE] = "PIECE",
    [MESSAGE_PROBE] = "PROBE",
    [MESSAGE_MARK] = "MARK",
    [MESSAGE_ECHO] = "ECHO",
    [MESSAGE_POLL] = "POLL",
    [MESSAGE_POLLED] = "POLLED",
    [MESSAGE_VIEW] = "VIEW",
    [MESSAGE_DESCRIBE] = "DESCRIBE",
    [MESSAGE_IMPORT] = "IMPORT",
    [MESSAGE_FORWARD_CONTROL] = "FORWARD_CONTROL",
    [MESSAGE_FORWARD_DATA] = "FORWARD_DATA",
};

static const char *const error_names[ERROR_CODE_COUNT] = {
    [ERROR_DENIED] = "denied",       [ERROR_NONE] = "done",
    [ERROR_RETRY] = "retry",         [ERROR_FULL] = "full",
    [ERROR_QUOTA] = "quota",         [ERROR_NO_FILE] = "no file",
    [ERROR_NOT_FRESH] = "not fresh", [ERROR_FRESH_SOON] = "fresh soon",
    [ERROR_LACKING] = "lacking",     [ERROR_ROTATING] = "rotating",
    [ERROR_LOCK_LOST] = "lock lost", [ERROR_UNKNOWN_PRODUCER] = "unknown producer",
};

const char *describe_command_type(enum command_type type)
{
    static const char *const names[COMMAND_TYPE_COUNT] = {
        [COMMAND_CREATE_PARTITION] = "CREATE_PARTITION",
        [COMMAND_REMOVE_PARTITION] = "REMOVE_PARTITION",
        [COMMAND_CONFIGURE] = "CONFIGURE",
        [COMMAND_CREATE_FILE] = "CREATE_FILE",
        [COMMAND_REMOVE_FILE] = "REMOVE_FILE",
        [COMMAND_RENAME_FILE] = "RENAME_FILE",
        [COMMAND_SET_ATTRIBUTES] = "SET_ATTRIBUTES",
        [COMMAND_REASSIGN] = "REASSIGN",
        [COMMAND_PREFER_LEADER] = "PREFER_LEADER",
        [COMMAND_REGISTER] = "REGISTER",
        [COMMAND_SET_NODE_STATE] = "SET_NODE_STATE",
        [COMMAND_SET_EXPIRY] = "SET_EXPIRY",
        [COMMAND_SET_FULL] = "SET_FULL",
        [COMMAND_DRAIN] = "DRAIN",
        [COMMAND_ADD_REPLICA] = "ADD_REPLICA",
        [COMMAND_ALTER_ISR] = "ALTER_ISR",
        [COMMAND_HAND_OVER] = "HAND_OVER",
        [COMMAND_ELECT_RECOVERED] = "ELECT_RECOVERED",
        [COMMAND_FINISH_MOVE] = "FINISH_MOVE",
        [COMMAND_SUSPECT] = "SUSPECT",
        [COMMAND_ROTATE_FILE] = "ROTATE_FILE",
        [COMMAND_EXPIRE_FILE] = "EXPIRE_FILE",
        [COMMAND_LOCK] = "LOCK",
        [COMMAND_CREATE_CURSOR] = "CREATE_CURSOR",
        [COMMAND_MOVE_CURSOR] = "MOVE_CURSOR",
        [COMMAND_SET_CURSOR] = "SET_CURSOR",
        [COMMAND_REMOVE_CURSOR] = "REMOVE_CURSOR",
        [COMMAND_ADD_NODE] = "ADD_NODE",
        [COMMAND_REMOVE_NODE] = "REMOVE_NODE",
        [COMMAND_MOVE_NODE] = "MOVE_NODE",
        [COMMAND_RECORD_STORAGE] = "RECORD_STORAGE",
        [COMMAND_EXPEL_NODE] = "EXPEL_NODE",
        [COMMAND_RECOVER] = "RECOVER",
        [COMMAND_END_REMOVED_FILE] = "END_REMOVED_FILE",
        [COMMAND_END_GRACE] = "END_GRACE",
        [COMMAND_ADD_CLIENT] = "ADD_CLIENT",
        [COMMAND_SET_CLIENT] = "SET_CLIENT",
        [COMMAND_REMOVE_CLIENT] = "REMOVE_CLIENT",
        [COMMAND_END_SESSION] = "END_SESSION",
        [COMMAND_IMPORT] = "IMPORT",
    };
    return names[type];
}

static const char *partition_name(const struct world *world, uint32_t partition_id)
{
    const struct partition_model *partition = oracle_partition(world->oracle, partition_id);
    return partition ? partition->name : "-";
}

static void format_session(struct buffer *text, const struct message *message)
{
    const struct session_message *session = &message->session;
    buffer_format(text, " stream %" PRIu64, session->id);
    if (message->type == MESSAGE_FETCH)
        buffer_format(text, " last e%d", session->last_epoch);
    if (message->type == MESSAGE_FETCH || message->type == MESSAGE_ACK)
        buffer_format(text, " leo %" PRIu64 " held %" PRIu64 " flushed %" PRIu64,
                      session->position.leo, session->position.counted, session->position.flushed);
    if (message->type == MESSAGE_DIVERGED)
        buffer_format(text, " e%d ends at %" PRIu64, session->divergence.epoch,
                      session->divergence.end);
    if (message->type == MESSAGE_APPEND)
        buffer_format(text, " hw %" PRIu64 " flush to %" PRIu64, session->hw, session->flush_to);
    if (message->type == MESSAGE_APPEND && session->has_batch)
        buffer_format(text, " e%d[%" PRIu64 ",%" PRIu64 ")", session->batch.epoch,
                      session->batch.base_offset, batch_end(&session->batch));
}

static void format_produce(struct buffer *text, const struct message *message)
{
    const struct produce_message *produce = &message->produce;
    buffer_format(text, " sequence %" PRIx64 "/%" PRIu64 " point e%d@%" PRIu64, produce->producer,
                  produce->sequence, produce->point.epoch, produce->point.end);
    if (message->type == MESSAGE_PRODUCE)
        buffer_format(text, " floor %" PRIu64 " chain %" PRIu64, produce->floor, produce->chain);
    else
        buffer_format(text, " %s%s", error_names[produce->error],
                      produce->earlier_lost ? ", earlier ones lost" : "");
}

static void format_exchange(struct buffer *text, const struct message *message)
{
    const struct request_message *request = &message->request;
    const struct reply_message *reply = &message->reply;
    if (message->type == MESSAGE_REPLY)
        buffer_format(text, " id %" PRIu64 " %s offset %" PRIu64 " size %" PRIu64, reply->id,
                      error_names[reply->error], reply->offset, reply->size);
    else
        buffer_format(text, " id %" PRIu64 " file %" PRIu64 " at %" PRIu64 " point e%d@%" PRIu64,
                      request->id, request->file, request->position, request->point.epoch,
                      request->point.end);
}

void describe_delivery(const struct world *world, const struct delivery *delivery)
{
    const struct message *message = delivery->message;
    if (!world->options.trace || message_lane(message->type) == LANE_CONTROL)
        return;
    struct buffer text = {0};
    if (message->type >= MESSAGE_PIECE)
        buffer_format(&text, " of %zu bytes", message->payload.size);
    else if (message->type <= MESSAGE_ACK)
        format_session(&text, message);
    else if (message->type <= MESSAGE_PRODUCED)
        format_produce(&text, message);
    else
        format_exchange(&text, message);
    if (message->payload.size > 0)
        buffer_format(&text, " +%zu bytes", message->payload.size);
    world_print(world, delivery->to, "<- n%u %s %s e%d%s", delivery->from,
                partition_name(world, message->partition), message_names[message->type],
                message->epoch, (char *)text.data);
    buffer_free(&text);
}

static void format_command(struct buffer *text, const struct command *command)
{
    static const char *const node_states[] = {"stopped", "fenced", "live"};
    static const char *const modes[] = {"none", "shared", "exclusive"};
    if (command->name[0])
        buffer_format(text, " %s", command->name);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (command->patch.given & 1U << setting) {
            buffer_format(text, " %s=", settings_name(setting));
            settings_format_value(text, setting, command->patch.value[setting]);
        }
    }
    if (command->rules.size)
        buffer_format(text, " %.*s", (int)command->rules.size, command->rules.data);
    if (command->node)
        buffer_format(text, " n%u", command->node);
    if (command->replaced)
        buffer_format(text, " for n%u", command->replaced);
    if (command->type == COMMAND_SET_NODE_STATE)
        buffer_format(text, " %s", node_states[command->state]);
    if (command->type == COMMAND_REGISTER)
        buffer_format(text, " %s, %zu exceptions", command->rebooted ? "rebooted" : "same boot",
                      command->exceptions.size / sizeof(uint32_t));
    if (command->type == COMMAND_SET_FULL)
        buffer_format(text, " %s", command->full ? "full" : "not full");
    if (command->type == COMMAND_LOCK)
        buffer_format(text, " %" PRIu64 " %s%s", command->file, modes[command->lock_mode],
                      command->queue ? ", queueing" : "");
    if (command->type == COMMAND_MOVE_CURSOR || command->type == COMMAND_SET_CURSOR)
        buffer_format(text, " to %" PRIu64, command->offset);
    if (command->type == COMMAND_ALTER_ISR)
        buffer_format(text, " %s", text_nodes(command->isr).text);
}

void describe_command(const struct world *world, uint64_t index, const struct command *command)
{
    if (!world->options.trace)
        return;
    struct buffer text = {0};
    buffer_format(&text, "%s %s", describe_command_type(command->type),
                  partition_name(world, command->partition));
    format_command(&text, command);

    const struct meta_node *origin = world->oracle->metadata->nodes[command->origin];
    const struct outcome *outcome = origin ? &origin->outcomes[command->slot] : NULL;
    struct problem problem;
    if (outcome && outcome->serial == command->serial && outcome->refusal != REFUSAL_NONE) {
        refusal_explain(outcome->refusal, &problem);
        buffer_format(&text, "; refused: %s", problem.cause);
    }
    world_print(world, 0, "entry %" PRIu64 " from %c%u.%u: %s", index, command->client ? 'c' : 'n',
                command->client ? command->client : command->origin, command->incarnation,
                (char *)text.data);
    buffer_free(&text);
}

void describe_leadership(const struct world *world, const struct meta_partition *partition)
{
    const struct leadership *now = &partition->leadership;
    TRACE(world, 0, "%s has leader n%u in e%d; replicas {%s} ISR {%s} ELR {%s} last known {%s}",
          partition->name, now->leader, now->leader_epoch,
          text_nodes(leadership_replicas(now)).text, text_nodes(now->isr).text,
          text_nodes(now->elr).text, text_nodes(now->last_known).text);
}

void describe_answer(const struct sim_client *client)
{
    const struct machine *machine = client->machine;
    if (client->rc < 0)
        TRACE(machine->world, machine->id, "client %u gets %s %s", client->number,
              strerrorname_np(-client->rc), client->problem.cause);
    else if (client->operation == OPERATION_READ || client->operation == OPERATION_STAT)
        TRACE(machine->world, machine->id, "client %u sees %" PRIu64 " bytes", client->number,
              client->operation == OPERATION_READ ? client->bytes.size : client->size);
    else
        TRACE(machine->world, machine->id, "client %u succeeds", client->number);
}
