#include "replication/quorum/raft_guards.h"

#include "replication/quorum/raft_convert.h"

uint32_t guard_entries_before_change(const struct quorum_append *append, uint32_t from)
{
    uint32_t count = from;
    while (count < append->count && append->entries[count].kind != QUORUM_ENTRY_MEMBERS)
        count++;
    return count;
}

int guard_step_vote_request(struct raft *raft, struct raft_event *event, bool leaderless,
                            struct raft_update *update)
{
    event->receive.message->request_vote.disrupt_leader |= leaderless;
    if (raft_state(raft) != RAFT_FOLLOWER)
        return raft_step(raft, event, update);

    /* It is the candidate's list of voters that counts, and we are on it, or it would not ask. */
    struct raft_configuration actual = raft->configuration;
    struct raft_server self = {.id = raft->id, .address = raft->address, .role = RAFT_VOTER};
    raft->configuration = (struct raft_configuration){.servers = &self, .n = 1};
    int status = raft_step(raft, event, update);
    raft->configuration = actual;
    return status;
}

struct quorum_message guard_snapshot_chunk(const struct quorum_snapshot *snapshot, uint64_t term,
                                           uint32_t offset, size_t bytes_max)
{
    struct slice state = snapshot->state;
    assert(snapshot->last.index != 0 && offset <= state.size);
    struct quorum_message message = {
        .kind = QUORUM_CHUNK,
        .term = term,
        .chunk = {.snapshot = *snapshot, .offset = offset, .total_bytes = (uint32_t)state.size},
    };
    message.chunk.snapshot.state =
        (struct slice){state.data + offset, MIN(state.size - offset, bytes_max)};
    return message;
}

void guard_stale_replies(uint64_t request_term, struct raft_update *update)
{
    for (unsigned i = 0; i < update->messages.n; i++) {
        struct raft_message *reply = &update->messages.batch[i];
        if (reply->type == RAFT_APPEND_ENTRIES_RESULT &&
            reply->append_entries_result.term > request_term)
            reply->append_entries_result.last_log_index = 0;
    }
}

bool guard_needs_barrier(const struct quorum_log *log, uint64_t term)
{
    return quorum_log_last(log).term != term;
}

bool guard_leader_is_ready(const struct quorum_log *log, uint64_t term, uint64_t applied)
{
    return quorum_log_term(log, applied) == term;
}

nodeset guard_being_demoted(const struct raft *raft)
{
    if (raft->configuration_uncommitted_index == 0)
        return 0;
    return convert_configuration(&raft->configuration_committed).voters &
           ~convert_configuration(&raft->configuration).voters;
}
