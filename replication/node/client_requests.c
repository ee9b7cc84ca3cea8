#include "replication/node/client_requests.h"

#include "replication/metadata/cursor_table.h"
#include "replication/metadata/rights.h"
#include "replication/metadata/rotation_chain.h"
#include "replication/node/dispatch.h"
#include "replication/node/node.h"
#include "replication/node/subscriptions.h"
#include "replication/runtime/clocks.h"
#include "replication/wire/fetch_result.h"

/* A dead host keeps its locks, and its place among the sessions, no longer than this. */
enum { LOCK_GRACE_MS_MAX = 10 * 60 * 1000 };

/* A new file counts as so many commands. Each node looks at every link as it applies a command, and
 * that counts as one more for each so many. */
enum { FILE_WORK = 5, WORK_LINKS = 500 };

bool client_requests_allowed(enum message_type type)
{
    return dispatch_rights(type) != 0;
}

/* Requests */

/* An id that has yet to be given out may go to any partition while the request waits. */
static bool is_foreign(const struct metadata *metadata, const struct meta_partition *partition,
                       uint64_t id)
{
    const struct meta_file *file = metadata_file(metadata, id);
    file = file ? file : rotation_chain_newest(metadata, id);
    return id >= metadata->next_file_id || (file && file->partition != partition);
}

static enum error_code check_fetch(const struct metadata *metadata, client_id client,
                                   const struct meta_partition *partition, struct slice payload)
{
    struct fetch_request fetch;
    if (fetch_request_decode(payload, &fetch) < 0)
        return ERROR_LACKING;
    const struct meta_cursor *cursor = cursor_table_find(metadata, fetch.filter.cursor);
    if (fetch.filter.cursor >= metadata->next_file_id ||
        (cursor && (cursor->client != client || cursor->partition != partition)))
        return ERROR_DENIED;
    return is_foreign(metadata, partition, fetch.filter.id) ? ERROR_NO_FILE : ERROR_NONE;
}

/* A partition that the client may not see is answered for as one that does not exist. */
static enum error_code check_request(const struct metadata *metadata, client_id client,
                                     const struct message *message)
{
    const struct meta_partition *partition = metadata_partition(metadata, message->partition);
    uint32_t rights = rights_on(client_table_find(metadata, client), partition);
    if (!rights)
        return ERROR_RETRY;
    if (!(rights & dispatch_rights(message->type)))
        return ERROR_DENIED;
    if (message->type == MESSAGE_CONSUMER_FETCH && message->payload.size > 0)
        return check_fetch(metadata, client, partition, message->payload);
    bool names_file = message->type == MESSAGE_STAT || message->type == MESSAGE_READ;
    return names_file && is_foreign(metadata, partition, message->request.file) ? ERROR_NO_FILE
                                                                                : ERROR_NONE;
}

void client_requests_on_request(struct node *node, struct client_link *link,
                                const struct message *message)
{
    enum error_code error = check_request(node->runtime.metadata, link->client, message);
    if (error != ERROR_NONE) {
        if (message->type != MESSAGE_WATCH)
            partition_refuse(&node->runtime.host, link->peer, message, error);
        return;
    }
    struct message stamped = *message;
    stamped.client = link->client;
    stamped.mount_id = link->mount_id;
    link->has_requested = true;
    dispatch_message(node, link->peer, &stamped);
    if (stamped.type == MESSAGE_PRODUCE)
        client_turns_on_produce(&node->gateway.turns, &node->runtime, &stamped);
}

/* Commands */

/* Other mounts put a cursor's place into their own requests, so it must be fit for those. */
static bool is_well_formed(const struct command *command)
{
    return !command->format_1 && rights_may_propose(command->type) &&
           command->slot < SESSION_SLOTS && command->offset <= UINT64_MAX / 4 &&
           command->epoch >= NO_EPOCH;
}

/* Nothing that says who sent it, or when, is taken from the client. */
static void stamp(const struct runtime *runtime, const struct client_link *link,
                  struct command *command)
{
    command->origin = command->origin_lap = 0;
    command->client = command->target = link->client;
    command->mount_id = link->mount_id;
    command->time_ns = clocks_time_ns(runtime);
    command->share_holder = shares_holder(link->client, 0);
    command->certificate_expiry_s = link->certificate_expiry_s;
    command->lock_grace_ms = MIN(command->lock_grace_ms, LOCK_GRACE_MS_MAX);
    if (command->type == COMMAND_REGISTER)
        command->exceptions = (struct slice){0};
}

static uint64_t work_of(const struct runtime *runtime, const struct command *command)
{
    return (command->type == COMMAND_CREATE_FILE ? FILE_WORK : 1) +
           HASH_COUNT(runtime->client_links.all) / WORK_LINKS;
}

void client_requests_on_command(struct node *node, struct client_link *link, struct slice bytes)
{
    struct runtime *runtime = &node->runtime;
    struct command command;
    if (!link->mount_id || command_decode(bytes, &command) < 0 || !is_well_formed(&command)) {
        client_links_drop(runtime, link, "sent a command that no client may send");
        return;
    }

    /* One that is left out here is sent again. */
    const struct meta_client *client = client_table_find(runtime->metadata, link->client);
    if (!client || !runtime->controller ||
        !budget_allows(&node->gateway.work, link->memory.holder, 1))
        return;
    budget_add(&node->gateway.work, link->memory.holder, work_of(runtime, &command));
    if (command.type == COMMAND_REGISTER && !client_table_has_room(runtime->metadata, client) &&
        !client_table_session(runtime->metadata, link->client, link->mount_id)) {
        subscriptions_refuse(node, link, REFUSAL_SESSION_LIMIT);
        return;
    }

    struct buffer stamped = {0};
    stamp(runtime, link, &command);
    command_encode(&command, &stamped);
    outbox_send(runtime, runtime->controller,
                &(struct message){.type = MESSAGE_PROPOSE, .payload = buffer_slice(&stamped)});
    buffer_free(&stamped);
}
