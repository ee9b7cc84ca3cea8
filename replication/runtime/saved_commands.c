#include "replication/runtime/saved_commands.h"

#include <string.h>
#include <utlist.h>

#include "replication/base/checksum.h"

struct saved_request {
    uint64_t unique;
    struct saved_command *commands; /* The unclaimed come first, in their old order. */
    bool orphaned; /* The last node left it, and it has not been repeated. */
    UT_hash_handle hh;
};

static void code(struct codec *codec, void *object)
{
    struct saved_command *record = object;
    codec_u64(codec, &record->unique);
    codec_u64(codec, &record->subject);
    codec_bool(codec, &record->kernel_notifies);
    codec_small(codec, &record->fate, FATE_UNKNOWN);
    codec_u32(codec, &record->slot);
    codec_require(codec, record->slot < COMMAND_SLOTS);
    codec_u64(codec, &record->outcome.serial);
    codec_small(codec, &record->outcome.refusal, REFUSAL_COUNT - 1);
    codec_u64(codec, &record->outcome.id);
    codec_u64(codec, &record->session_token);
}

static void set_fate(struct saved_command *record, enum command_fate fate)
{
    record->fate = fate;
    if (!record->forgotten)
        ledger_encode(record->saved->ledger, record->saved->kind, record->key, code, record);
}

/* Requests */

static struct saved_request *find_request(const struct saved_commands *saved, uint64_t unique)
{
    struct saved_request *request;
    HASH_FIND(hh, saved->requests, &unique, sizeof unique, request);
    return request;
}

static struct saved_request *obtain_request(struct saved_commands *saved, uint64_t unique)
{
    struct saved_request *request = find_request(saved, unique);
    if (!request) {
        request = memory_zeroed(sizeof *request);
        request->unique = unique;
        HASH_ADD(hh, saved->requests, unique, sizeof unique, request);
    }
    return request;
}

static void drop_request(struct saved_commands *saved, struct saved_request *request)
{
    struct saved_command *record;
    struct saved_command *next;
    DL_FOREACH_SAFE(request->commands, record, next) {
        ledger_remove(saved->ledger, saved->kind, record->key);
        record->forgotten = true;
        if (!record->held)
            free(record);
    }
    assert(saved->requests);
    HASH_DELETE(hh, saved->requests, request);
    free(request);
}

void saved_commands_open(struct saved_commands *saved, struct ledger *ledger, uint32_t kind)
{
    *saved = (struct saved_commands){.ledger = ledger, .kind = kind};
    const struct ledger_value *value;
    DL_FOREACH(ledger_loaded(ledger, kind), value) {
        struct saved_command record = {.saved = saved, .key = value->key, .unclaimed = true};
        struct codec codec = codec_decoder(value->bytes);
        code(&codec, &record);
        saved->last_key = MAX(saved->last_key, value->key);
        if (!codec_complete(&codec)) {
            ledger_remove(ledger, kind, value->key);
            continue;
        }

        /* A damaged ledger gives the mount a new id, and so loses the outcomes in the metadata. */
        if (ledger_damaged_bytes(ledger) && record.fate != FATE_APPLIED)
            record.fate = FATE_UNKNOWN;
        struct saved_request *request = obtain_request(saved, record.unique);
        struct saved_command *copy = memory_copy(&record, sizeof record);
        request->orphaned = true;
        DL_APPEND(request->commands, copy);
    }
}

void saved_commands_free(struct saved_commands *saved)
{
    saved->ledger = NULL;
    while (saved->requests)
        drop_request(saved, saved->requests);
}

void saved_commands_keep(struct saved_commands *saved, uint64_t unique)
{
    struct saved_request *request = find_request(saved, unique);
    if (request)
        request->orphaned = false;
}

void saved_commands_resumed(struct saved_commands *saved)
{
    struct saved_request *request;
    struct saved_request *next;
    HASH_ITER(hh, saved->requests, request, next) {
        if (request->orphaned)
            drop_request(saved, request);
    }
}

bool saved_commands_any(const struct saved_commands *saved, uint64_t unique)
{
    return find_request(saved, unique);
}

bool saved_commands_kernel_notifies(const struct saved_commands *saved,
                                    const struct command *applied)
{
    for (struct saved_request *request = saved->requests; request; request = request->hh.next) {
        const struct saved_command *first = request->commands; /* Such a call has only one. */
        if (first->fate == FATE_SENT && first->slot == applied->slot &&
            first->outcome.serial == applied->serial)
            return first->kernel_notifies;
    }
    return false;
}

void saved_commands_forget(struct saved_commands *saved, uint64_t unique)
{
    struct saved_request *request = find_request(saved, unique);
    if (request)
        drop_request(saved, request);
}

void saved_commands_settle(struct saved_commands *saved, const struct meta_node *own)
{
    for (struct saved_request *request = saved->requests; request; request = request->hh.next) {
        struct saved_command *record;
        DL_FOREACH(request->commands, record) {
            if (record->fate != FATE_SENT)
                continue;
            if (record->session_token && record->session_token != own->fencing_token)
                set_fate(record, FATE_UNKNOWN);
            else if (own->outcomes[record->slot].serial == record->outcome.serial)
                saved_command_applied(record, own->outcomes[record->slot]);
            else
                set_fate(record, FATE_UNSENT);
        }
    }
}

/* Commands */

/* The other fields may come out differently when a request is repeated. */
static uint64_t subject_of(const struct command *command)
{
    uint64_t ids[] = {command->type, command->partition, command->file};
    return (uint64_t)checksum(0, ids, sizeof ids) << 32 |
           checksum(0, command->name, strlen(command->name));
}

struct saved_command *saved_commands_hold(struct saved_commands *saved, uint64_t unique,
                                          const struct command *command)
{
    if (!unique || !saved->ledger)
        return NULL;
    struct saved_request *request = obtain_request(saved, unique);
    uint64_t subject = subject_of(command);
    struct saved_command *record = request->commands;
    while (record && record->unclaimed && record->subject != subject)
        record = record->next;

    if (record && record->unclaimed) {
        DL_DELETE(request->commands, record);
    } else {
        record = memory_resize(NULL, sizeof *record);
        *record = (struct saved_command){
            .saved = saved, .key = ++saved->last_key, .unique = unique, .subject = subject};
    }
    record->unclaimed = false;
    record->held = true;
    DL_APPEND(request->commands, record);
    return record;
}

void saved_command_sent(struct saved_command *record, const struct command *command)
{
    if (!record)
        return;
    record->slot = command->slot;
    record->session_token = command->session_token;
    record->kernel_notifies = command->kernel_notifies;
    record->outcome.serial = command->serial;
    set_fate(record, FATE_SENT);
}

void saved_command_applied(struct saved_command *record, struct outcome outcome)
{
    if (!record)
        return;
    record->outcome = outcome;
    set_fate(record, FATE_APPLIED);
}

void saved_command_release(struct saved_command *record)
{
    if (!record)
        return;
    if (record->fate == FATE_SENT)
        set_fate(record, FATE_UNKNOWN);
    record->held = false;
    if (record->forgotten)
        free(record);
}
