#include "replication/quorum/quorum_follower.h"

#include "replication/quorum/raft_guards.h"

enum { FETCH_RETRY_MS = 2 * QUORUM_HEARTBEAT_MS };

static bool holds(const struct quorum_log *log, struct quorum_position position)
{
    return quorum_log_term(log, position.index) == position.term;
}

/* Whether we have committed an entry of another term there. */
static bool contradicts(const struct raft_driver *driver, struct quorum_position position)
{
    uint64_t term = quorum_log_term(&driver->store.log, position.index);
    return position.index <= driver->commit && term != 0 && term != position.term;
}

static void deliver(struct quorum_follower *follower, node_id peer,
                    const struct quorum_message *message)
{
    driver_receive(follower->driver, peer, message);
    quorum_election_follow(follower->election, peer);
}

/* What our snapshot covers is committed, so the leader has it too. The library would take those
 * entries for missing ones: it would reject them, or add them to the end of its log. */
static struct quorum_append skip_snapshot(struct quorum_append append,
                                          struct quorum_position snapshot)
{
    if (append.previous.index < snapshot.index) {
        uint64_t covered = snapshot.index - append.previous.index;
        append = quorum_append_skip(append, (uint32_t)MIN(covered, append.count));
        append.previous = snapshot;
    }
    return append;
}

static int on_append(struct quorum_follower *follower, node_id peer, struct quorum_message message)
{
    struct raft_driver *driver = follower->driver;
    const struct quorum_log *log = &driver->store.log;
    for (uint32_t i = 0; i <= message.append.count; i++) {
        if (contradicts(driver, quorum_append_skip(message.append, i).previous))
            return -EPROTO;
    }

    struct quorum_append rest = skip_snapshot(message.append, log->snapshot.last);
    for (uint32_t from = 0;; from = 1) {
        message.append = rest;
        message.append.count = guard_entries_before_change(&rest, from);
        deliver(follower, peer, &message);
        rest = quorum_append_skip(rest, message.append.count);
        if (rest.count == 0 || driver->failed || !holds(log, rest.previous))
            return 0;

        /* A change of members is next, so the one before it is committed. The library must hear
         * that first: it is what it will go back to if the new one is overwritten. */
        struct quorum_members members;
        uint64_t settled = quorum_log_members(log, rest.previous.index, &members);
        driver->commit = MAX(driver->commit, settled);
        driver_apply(driver);
    }
}

void quorum_follower_forget(struct quorum_follower *follower)
{
    buffer_free(&follower->fetch.state);
    follower->fetch = (struct quorum_fetch){0};
}

/* Adds the chunk if it is the next one. Returns whether the snapshot is now whole. */
static bool collect(struct quorum_follower *follower, const struct quorum_message *message)
{
    struct quorum_fetch *fetch = &follower->fetch;
    const struct quorum_snapshot *chunk = &message->chunk.snapshot;
    if (fetch->term == message->term && fetch->index > chunk->last.index)
        return false;
    if (fetch->term != message->term || fetch->index != chunk->last.index ||
        fetch->total_bytes != message->chunk.total_bytes) {
        quorum_follower_forget(follower);
        fetch->term = message->term;
        fetch->index = chunk->last.index;
        fetch->total_bytes = message->chunk.total_bytes;
    }
    if (message->chunk.offset >= fetch->state.size && chunk->state.size > 0) {
        size_t end = message->chunk.offset + chunk->state.size;
        bool more_is_coming = end < fetch->total_bytes && end % QUORUM_REQUEST_BYTES != 0;
        fetch->retry_ms = more_is_coming ? follower->driver->now_ms + FETCH_RETRY_MS : 0;
    }
    if (message->chunk.offset == fetch->state.size)
        buffer_append(&fetch->state, chunk->state.data, chunk->state.size);
    return fetch->state.size == fetch->total_bytes;
}

static int on_chunk(struct quorum_follower *follower, node_id peer, struct quorum_message message)
{
    struct raft_driver *driver = follower->driver;
    const struct quorum_log *log = &driver->store.log;
    struct quorum_fetch *fetch = &follower->fetch;
    struct quorum_position last = message.chunk.snapshot.last;
    if (contradicts(driver, last))
        return -EPROTO;

    if (last.index <= log->snapshot.last.index || holds(log, last)) {
        deliver(follower, peer, &message);
    } else if (collect(follower, &message)) {
        message.chunk.snapshot.state = buffer_slice(&fetch->state);
        deliver(follower, peer, &message);
        quorum_follower_forget(follower);
    } else {
        /* To the library it is a heartbeat, whose reply tells the leader that we are alive. */
        deliver(follower, peer,
                &(struct quorum_message){.kind = QUORUM_APPEND, .term = message.term});

        /* Only an offer makes it ask again. If a repeated chunk did, each would bring the next. */
        bool offer = message.chunk.snapshot.state.size == 0;
        if (!fetch->retry_ms || (offer && driver->now_ms >= fetch->retry_ms)) {
            fetch->retry_ms = driver->now_ms + FETCH_RETRY_MS;
            driver_send(driver, peer,
                        &(struct quorum_message){
                            .kind = QUORUM_CHUNK_REQUEST,
                            .term = message.term,
                            .chunk_request = {fetch->index, (uint32_t)fetch->state.size}});
        }
    }
    return 0;
}

int quorum_follower_receive(struct quorum_follower *follower, node_id peer,
                            const struct quorum_message *message)
{
    struct raft_driver *driver = follower->driver;
    if (message->term < driver_term(driver)) {
        driver_receive(driver, peer, message); /* It only answers with our term. */
        return 0;
    }
    if (message->term == driver_term(driver) && driver_leads(driver))
        return -EPROTO;
    if (message->kind == QUORUM_APPEND)
        return on_append(follower, peer, *message);
    return on_chunk(follower, peer, *message);
}
