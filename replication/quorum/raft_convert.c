#include "replication/quorum/raft_convert.h"

#include <stdio.h>

/* With a lower version, the library would count a pre-vote as a vote. */
enum { VOTE_VERSION = 2 };

/* Given valid input, these calls fail only for lack of memory. */
static void must(bool succeeded)
{
    if (!succeeded) {
        fputs("isrfs: out of memory\n", stderr);
        abort();
    }
}

struct convert_address convert_address(node_id id)
{
    struct convert_address address;
    snprintf(address.text, sizeof address.text, "%u", id);
    return address;
}

void *convert_token(void)
{
    void *token = raft_malloc(1);
    must(token != NULL);
    return token;
}

struct raft_configuration convert_members(struct quorum_members members)
{
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    NODESET_FOREACH(id, members.voters | members.standbys | members.spares) {
        int role = nodeset_has(members.standbys, id) ? RAFT_STANDBY : RAFT_SPARE;
        if (nodeset_has(members.voters, id))
            role = RAFT_VOTER;
        must(raft_configuration_add(&configuration, id, convert_address(id).text, role) == 0);
    }
    return configuration;
}

struct raft_snapshot_metadata convert_snapshot(const struct quorum_snapshot *snapshot)
{
    return (struct raft_snapshot_metadata){
        .index = snapshot->last.index,
        .term = snapshot->last.term,
        .configuration = convert_members(snapshot->members),
        .configuration_index = snapshot->members_index,
    };
}

struct quorum_members convert_configuration(const struct raft_configuration *configuration)
{
    struct quorum_members members = {0};
    for (unsigned i = 0; i < configuration->n; i++) {
        const struct raft_server *server = &configuration->servers[i];
        if (server->role == RAFT_VOTER)
            members.voters |= nodeset_of((node_id)server->id);
        else if (server->role == RAFT_STANDBY)
            members.standbys |= nodeset_of((node_id)server->id);
        else
            members.spares |= nodeset_of((node_id)server->id);
    }
    return members;
}

struct raft_entry *convert_entries(const struct quorum_entry *entries, size_t count, void *batch)
{
    struct raft_entry *converted = memory_zeroed(count * sizeof *converted);
    for (size_t i = 0; i < count; i++) {
        const struct quorum_entry *entry = &entries[i];
        converted[i] = (struct raft_entry){
            .term = entry->term,
            .type = entry->kind == QUORUM_ENTRY_COMMAND ? RAFT_COMMAND : RAFT_BARRIER,
            .buf = {(void *)entry->command.data, entry->command.size},
            .batch = batch,
        };
        if (entry->kind == QUORUM_ENTRY_MEMBERS) {
            struct raft_configuration configuration = convert_members(entry->members);
            converted[i].type = RAFT_CHANGE;
            must(raft_configuration_encode(&configuration, &converted[i].buf) == 0);
            raft_configuration_close(&configuration);
        }
    }
    return converted;
}

void convert_free_entries(struct raft_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (entries[i].type == RAFT_CHANGE)
            raft_free(entries[i].buf.base);
    }
    free(entries);
}

struct quorum_entry convert_raft_entry(const struct raft_entry *entry)
{
    struct quorum_entry converted = {.term = entry->term, .kind = QUORUM_ENTRY_BARRIER};
    if (entry->type == RAFT_COMMAND) {
        converted.kind = QUORUM_ENTRY_COMMAND;
        converted.command = (struct slice){entry->buf.base, entry->buf.len};
    } else if (entry->type == RAFT_CHANGE) {
        struct raft_configuration configuration;
        must(raft_configuration_decode(&entry->buf, &configuration) == 0);
        converted.kind = QUORUM_ENTRY_MEMBERS;
        converted.members = convert_configuration(&configuration);
        raft_configuration_close(&configuration);
    }
    return converted;
}

static struct raft_install_snapshot convert_chunk(const struct quorum_message *message)
{
    struct raft_snapshot_metadata metadata = convert_snapshot(&message->chunk.snapshot);
    return (struct raft_install_snapshot){
        .term = message->term,
        .last_index = metadata.index,
        .last_term = metadata.term,
        .conf = metadata.configuration,
        .conf_index = metadata.configuration_index,
        .data = {convert_token(), 1},
    };
}

struct raft_message convert_message(const struct quorum_message *message, node_id sender,
                                    const struct convert_address *address)
{
    struct raft_message out = {.server_id = sender, .server_address = address->text};
    switch ((enum quorum_message_kind)message->kind) {
    case QUORUM_APPEND:
        out.type = RAFT_APPEND_ENTRIES;
        out.append_entries = (struct raft_append_entries){
            .term = message->term,
            .prev_log_index = message->append.previous.index,
            .prev_log_term = message->append.previous.term,
            .leader_commit = message->append.commit,
        };
        break;
    case QUORUM_APPEND_REPLY:
        out.type = RAFT_APPEND_ENTRIES_RESULT;
        out.append_entries_result = (struct raft_append_entries_result){
            .term = message->term,
            .rejected = message->append_reply.rejected,
            .last_log_index = message->append_reply.last_index,
        };
        break;
    case QUORUM_VOTE:
        out.type = RAFT_REQUEST_VOTE;
        out.request_vote = (struct raft_request_vote){
            .version = VOTE_VERSION,
            .term = message->term,
            .candidate_id = sender,
            .last_log_index = message->vote.last.index,
            .last_log_term = message->vote.last.term,
            .disrupt_leader = message->vote.invited,
            .pre_vote = message->vote.pre_vote,
        };
        break;
    case QUORUM_VOTE_REPLY:
        out.type = RAFT_REQUEST_VOTE_RESULT;
        out.request_vote_result = (struct raft_request_vote_result){
            .version = VOTE_VERSION,
            .term = message->term,
            .vote_granted = message->vote_reply.granted,
            .pre_vote = message->vote_reply.pre_vote,
        };
        break;
    case QUORUM_CHUNK:
        out.type = RAFT_INSTALL_SNAPSHOT;
        out.install_snapshot = convert_chunk(message);
        break;
    case QUORUM_TIMEOUT_NOW:
        out.type = RAFT_TIMEOUT_NOW;
        out.timeout_now = (struct raft_timeout_now){
            .term = message->term,
            .last_log_index = message->timeout_now.last.index,
            .last_log_term = message->timeout_now.last.term,
        };
        break;
    case QUORUM_CHUNK_REQUEST:
        abort(); /* The library has no such message. */
    }
    return out;
}

struct quorum_message convert_raft_message(const struct raft_message *message)
{
    const struct raft_append_entries *append = &message->append_entries;
    const struct raft_append_entries_result *appended = &message->append_entries_result;
    const struct raft_request_vote *vote = &message->request_vote;
    const struct raft_request_vote_result *voted = &message->request_vote_result;

    switch (message->type) {
    case RAFT_APPEND_ENTRIES:
        return (struct quorum_message){
            .kind = QUORUM_APPEND,
            .term = append->term,
            .append = {.previous = {append->prev_log_term, append->prev_log_index},
                       .commit = append->leader_commit,
                       .count = append->n_entries},
        };
    case RAFT_APPEND_ENTRIES_RESULT:
        return (struct quorum_message){
            .kind = QUORUM_APPEND_REPLY,
            .term = appended->term,
            .append_reply = {appended->rejected, appended->last_log_index},
        };
    case RAFT_REQUEST_VOTE:
        return (struct quorum_message){
            .kind = QUORUM_VOTE,
            .term = vote->term,
            .vote = {.last = {vote->last_log_term, vote->last_log_index},
                     .pre_vote = vote->pre_vote,
                     .invited = vote->disrupt_leader},
        };
    case RAFT_REQUEST_VOTE_RESULT:
        return (struct quorum_message){
            .kind = QUORUM_VOTE_REPLY,
            .term = voted->term,
            .vote_reply = {.pre_vote = voted->pre_vote, .granted = voted->vote_granted},
        };
    default:
        /* We never ask the library to hand over the lead, so it sends nothing else. */
        assert(message->type == RAFT_INSTALL_SNAPSHOT);
        return (struct quorum_message){.kind = QUORUM_CHUNK,
                                       .term = message->install_snapshot.term};
    }
}
