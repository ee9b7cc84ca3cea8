/* A command is its format version, type, origin, incarnation, slot, serial, time, client and
 * lap, followed by the fields that its type uses, in the order of code_fields(), and a uid. */
#include "replication/metadata/command.h"

#include "replication/metadata/manifest.h"
#include "replication/metadata/rules.h"

enum { COMMAND_FORMAT = 2 };

enum field {
    PARTITION = 1 << 0,
    NAME = 1 << 1,
    NEW_NAME = 1 << 2,
    ATTRIBUTES = 1 << 3,
    ATTRIBUTE_CHANGE = 1 << 4,
    PATCH = 1 << 5,
    REPLICAS = 1 << 6,
    NODE = 1 << 7,
    NODE_STATE = 1 << 8,
    FULL = 1 << 9,
    UNCLEAN = 1 << 10,
    PARTITION_EPOCH = 1 << 11,
    ISR = 1 << 12,
    REGISTRATION = 1 << 13,
    FILE_ID = 1 << 14,
    FILE_END = 1 << 15,
    EXPIRY = 1 << 16,
    LOCK = 1 << 17,
    POINT = 1 << 18,
    ADMISSION = 1 << 19,
    STORAGE = 1 << 20,
    LOST = 1 << 21,
    SHARE = 1 << 22,
    TARGET = 1 << 23,
    RULES = 1 << 24,
    ROOM = 1 << 25,
    LAP = 1 << 26,
};

static const uint32_t fields_of[COMMAND_TYPE_COUNT] = {
    [COMMAND_CREATE_PARTITION] = NAME | ATTRIBUTES | PATCH | REPLICAS | SHARE,
    [COMMAND_REMOVE_PARTITION] = NAME,
    [COMMAND_CONFIGURE] = PARTITION | PATCH,
    [COMMAND_CREATE_FILE] = PARTITION | NAME | ATTRIBUTES | SHARE,
    [COMMAND_REMOVE_FILE] = PARTITION | NAME,
    [COMMAND_RENAME_FILE] = PARTITION | NAME | NEW_NAME,
    [COMMAND_SET_ATTRIBUTES] = PARTITION | ATTRIBUTES | ATTRIBUTE_CHANGE,
    [COMMAND_REASSIGN] = PARTITION | REPLICAS,
    [COMMAND_PREFER_LEADER] = PARTITION | NODE,
    [COMMAND_REGISTER] = REGISTRATION,
    [COMMAND_SET_NODE_STATE] = NODE | NODE_STATE,
    [COMMAND_SET_EXPIRY] = EXPIRY,
    [COMMAND_SET_FULL] = FULL,
    [COMMAND_DRAIN] = PARTITION,
    [COMMAND_ALTER_ISR] = PARTITION | PARTITION_EPOCH | ISR,
    [COMMAND_HAND_OVER] = PARTITION | PARTITION_EPOCH | NODE,
    [COMMAND_ELECT_RECOVERED] = PARTITION | PARTITION_EPOCH | NODE | UNCLEAN | POINT,
    [COMMAND_FINISH_MOVE] = PARTITION | PARTITION_EPOCH,
    [COMMAND_SUSPECT] = PARTITION,
    [COMMAND_ROTATE_FILE] = PARTITION | PARTITION_EPOCH | FILE_ID | FILE_END,
    [COMMAND_EXPIRE_FILE] = PARTITION | PARTITION_EPOCH | FILE_ID,
    [COMMAND_LOCK] = FILE_ID | LOCK | SHARE,
    [COMMAND_CREATE_CURSOR] = PARTITION | NAME | FILE_ID | ATTRIBUTES | SHARE,
    [COMMAND_MOVE_CURSOR] = PARTITION | NAME | PARTITION_EPOCH | POINT,
    [COMMAND_SET_CURSOR] = PARTITION | NAME | POINT,
    [COMMAND_REMOVE_CURSOR] = PARTITION | NAME,
    [COMMAND_ADD_NODE] = NODE | LAP | ADMISSION,
    [COMMAND_REMOVE_NODE] = NODE | LAP,
    [COMMAND_MOVE_NODE] = NODE | LAP | ADMISSION,
    [COMMAND_RECORD_STORAGE] = NODE | STORAGE,
    [COMMAND_EXPEL_NODE] = NODE,
    [COMMAND_RECOVER] = LOST,
    [COMMAND_END_REMOVED_FILE] = PARTITION | PARTITION_EPOCH | FILE_ID | FILE_END,
    [COMMAND_END_GRACE] = NODE | PARTITION_EPOCH,
    [COMMAND_ADD_CLIENT] = NAME | TARGET | RULES | EXPIRY,
    [COMMAND_SET_CLIENT] = NAME | RULES,
    [COMMAND_REMOVE_CLIENT] = NAME,
    [COMMAND_END_SESSION] = TARGET,
    [COMMAND_IMPORT] = PARTITION | NAME | FILE_ID,
    [COMMAND_ADD_REPLICA] = PARTITION | PARTITION_EPOCH | NODE | ROOM,
};

void command_code_attributes(struct codec *codec, struct attributes *attributes)
{
    codec_u32(codec, &attributes->mode);
    codec_u32(codec, &attributes->uid);
    codec_u32(codec, &attributes->gid);
    codec_i64(codec, &attributes->atime_ns);
    codec_i64(codec, &attributes->mtime_ns);
    codec_i64(codec, &attributes->ctime_ns);
}

void command_code_outcome(struct codec *codec, struct outcome *outcome)
{
    codec_u64(codec, &outcome->serial);
    codec_small(codec, &outcome->refusal, REFUSAL_COUNT - 1);
    codec_u64(codec, &outcome->id);
}

void command_code_patch(struct codec *codec, struct settings_patch *patch)
{
    codec_u32(codec, &patch->given);
    codec_require(codec, patch->given >> SETTING_COUNT == 0);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (patch->given & 1U << setting) {
            codec_u64(codec, &patch->value[setting]);
            codec_require(codec, settings_valid(setting, patch->value[setting]));
        }
    }
    if (codec->version == 1)
        settings_upgrade_format_1(patch);
}

static void code_registration(struct codec *codec, struct command *command)
{
    if (codec->version >= 2) {
        codec_u64(codec, &command->mount_id);
        codec_u32(codec, &command->lock_grace_ms);
    }
    codec_u64(codec, &command->storage_id);
    codec_i64(codec, &command->certificate_expiry_s);
    codec_bool(codec, &command->rebooted);
    codec_slice(codec, &command->exceptions, PARTITIONS_MAX * sizeof(uint32_t));
    codec_require(codec, command->exceptions.size % sizeof(uint32_t) == 0);
}

static void code_file_end(struct codec *codec, struct command *command)
{
    codec_u64(codec, &command->size);
    codec_u64(codec, &command->offset);
    if (codec->version >= 2) {
        codec_i64(codec, &command->margin_ms);
        codec_require(codec, command->margin_ms >= 0 && command->margin_ms <= INT64_MAX / 1000);
    }
}

static void code_room(struct codec *codec, struct command *command)
{
    codec_node(codec, &command->replaced);
    codec_u64(codec, &command->size);
    codec_u64(codec, &command->room_bytes);
}

static void code_fields(struct codec *codec, struct command *command, uint32_t fields)
{
    if (fields & PARTITION)
        codec_u32(codec, &command->partition);
    if (fields & NAME)
        codec_string(codec, command->name, sizeof command->name);
    if (fields & NEW_NAME)
        codec_string(codec, command->new_name, sizeof command->new_name);
    if (fields & NEW_NAME && codec->version >= 2)
        codec_bool(codec, &command->replace);
    if (fields & ATTRIBUTES)
        command_code_attributes(codec, &command->attributes);
    if (fields & ATTRIBUTE_CHANGE) {
        codec_u64(codec, &command->file);
        codec_u32(codec, &command->changed);
        codec_u64(codec, &command->size);
    }
    if (fields & PATCH)
        command_code_patch(codec, &command->patch);
    if (fields & REPLICAS) {
        codec_small(codec, &command->replica_count, REPLICAS_MAX);
        for (uint32_t i = 0; i < MIN(command->replica_count, REPLICAS_MAX); i++)
            codec_node(codec, &command->replicas[i]);
    }
    if (fields & NODE)
        codec_node(codec, &command->node);
    if (fields & LAP && codec->version >= 2)
        node_lap_code(codec, &command->lap);
    if (fields & NODE_STATE) {
        codec_u32(codec, &command->node_incarnation);
        codec_small(codec, &command->state, NODE_LIVE);
    }
    if (fields & NODE_STATE && codec->version >= 2)
        codec_bool(codec, &command->restarting);
    if (fields & EXPIRY)
        codec_i64(codec, &command->certificate_expiry_s);
    if (fields & FULL)
        codec_bool(codec, &command->full);
    if (fields & UNCLEAN)
        codec_bool(codec, &command->unclean);
    if (fields & PARTITION_EPOCH)
        codec_u64(codec, &command->partition_epoch);
    if (fields & ISR)
        codec_u64(codec, &command->isr);
    if (fields & FILE_ID)
        codec_u64(codec, &command->file);
    if (fields & FILE_END)
        code_file_end(codec, command);
    if (fields & LOCK) {
        codec_small(codec, &command->lock_mode, LOCK_EXCLUSIVE);
        codec_bool(codec, &command->queue);
    }
    if (fields & POINT) {
        codec_u64(codec, &command->offset);
        codec_i32(codec, &command->epoch);
    }
    if (fields & ADMISSION) {
        codec_string(codec, command->address, sizeof command->address);
        codec_node(codec, &command->replaced);
        codec_bool(codec, &command->witness);
    }
    if (fields & ROOM)
        code_room(codec, command);
    if (fields & STORAGE)
        codec_u64(codec, &command->storage_id);
    if (fields & TARGET)
        codec_u32(codec, &command->target);
    if (fields & RULES)
        codec_slice(codec, &command->rules, RULES_BYTES_MAX);
    if (fields & LOST)
        codec_u64(codec, &command->lost);
    if (fields & SHARE && codec->version >= 2)
        codec_u64(codec, &command->share_holder);
    if (fields & REGISTRATION)
        code_registration(codec, command);
}

static void code_command(struct codec *codec, struct command *command)
{
    codec_small(codec, &command->type, COMMAND_TYPE_COUNT - 1);
    codec_node(codec, &command->origin);
    codec_u32(codec, &command->incarnation);
    if (codec->version == 1)
        codec_small(codec, &command->slot, COMMAND_SLOTS_FORMAT_1 - 1);
    else
        codec_u32(codec, &command->slot);
    codec_require(codec, command->slot < COMMAND_SLOTS);
    codec_u64(codec, &command->serial);
    codec_i64(codec, &command->time_ns);
    if (codec->version >= 2) {
        codec_u32(codec, &command->client);
        node_lap_code(codec, &command->origin_lap);
    }
    if (command->client || command->type == COMMAND_END_SESSION) {
        codec_u64(codec, &command->mount_id);
        codec_u64(codec, &command->session_token);
    }
    code_fields(codec, command, fields_of[command->type]);
    if (command->type == COMMAND_CREATE_CURSOR && codec->version >= 2)
        codec_string(codec, command->new_name, sizeof command->new_name);
    if (command->type == COMMAND_IMPORT)
        codec_slice(codec, &command->import_step, IMPORT_STEP_BYTES_MAX);
    if (command->type == COMMAND_REASSIGN && codec->version >= 2)
        codec_bool(codec, &command->balancing);
    if (command->type == COMMAND_END_SESSION)
        codec_slice(codec, &command->producers, ENDED_PRODUCERS_BYTES_MAX);
    if (codec->version >= 2)
        codec_u32(codec, &command->uid);
}

void command_encode(const struct command *command, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    codec_version(&codec, COMMAND_FORMAT);
    code_command(&codec, (struct command *)command);
}

int command_decode(struct slice input, struct command *command)
{
    *command = (struct command){0};
    struct codec codec = codec_decoder(input);
    if (!codec_version(&codec, COMMAND_FORMAT))
        return -EPROTONOSUPPORT;

    command->format_1 = codec.version == 1;
    code_command(&codec, command);
    return codec_complete(&codec) ? 0 : -EPROTO;
}
