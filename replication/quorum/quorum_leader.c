#include "replication/quorum/quorum_leader.h"

#include <string.h>

#include "replication/quorum/quorum_change.h"
#include "replication/quorum/raft_guards.h"

enum {
    BATCH_BYTES = 4 * MIB, /* Proposals that reach this size do not wait for the next step. */
    INVITE_MS = 50, /* For a successor to stand, before the next is tried. */
    HOLD_MS = 200,
};

static void hear(struct quorum_leader *leader, node_id peer)
{
    leader->heard_ms[peer] = leader->driver->now_ms;
    leader->driver->silent &= ~nodeset_of(peer);
}

void quorum_leader_begin(struct quorum_leader *leader, struct raft_driver *driver)
{
    assert(driver_leads(driver) && !leader->driver);
    *leader = (struct quorum_leader){
        .driver = driver,
        .term = driver_term(driver),
        .heartbeat_ms = driver->now_ms + QUORUM_HEARTBEAT_MS,
    };
    for (node_id id = 1; id <= NODES_MAX; id++)
        hear(leader, id);
    memset(driver->sent_index, 0, sizeof driver->sent_index);
    if (guard_needs_barrier(&driver->store.log, leader->term))
        driver_submit(
            driver, &(struct quorum_entry){.term = leader->term, .kind = QUORUM_ENTRY_BARRIER}, 1);
}

void quorum_leader_end(struct quorum_leader *leader)
{
    if (leader->driver)
        leader->driver->silent = 0;
    quorum_log_free(&leader->proposals);
    *leader = (struct quorum_leader){0};
}

static void submit(struct quorum_leader *leader)
{
    uint64_t count = quorum_log_last(&leader->proposals).index;
    if (count > 0)
        driver_submit(leader->driver, quorum_log_entry(&leader->proposals, 1), count);
    quorum_log_free(&leader->proposals);
    leader->proposal_bytes = 0;
}

void quorum_leader_propose(struct quorum_leader *leader, struct slice command)
{
    struct quorum_entry entry = {
        .term = leader->term, .kind = QUORUM_ENTRY_COMMAND, .command = command};
    quorum_log_append(&leader->proposals, &entry);
    leader->proposal_bytes += sizeof entry + command.size;
    if (leader->proposal_bytes >= BATCH_BYTES)
        submit(leader);
}

void quorum_leader_plan(struct quorum_leader *leader, const struct quorum_plan *plan,
                        uint64_t index)
{
    if (quorum_log_term(&leader->driver->store.log, index) != leader->term)
        return;
    leader->plan = *plan;
    leader->plan_index = index;
}

/* Other voters that seem alive; if possible, those that are to stay voters. */
static nodeset successors(const struct quorum_leader *leader)
{
    const struct raft_driver *driver = leader->driver;
    nodeset alive = driver_members(driver).voters & ~driver->silent & ~nodeset_of(driver->self);
    return alive & leader->plan.voters ? alive & leader->plan.voters : alive;
}

void quorum_leader_retire(struct quorum_leader *leader)
{
    if (leader->retiring)
        return;
    submit(leader);
    leader->retiring = true;
    if (successors(leader))
        leader->hold_ms = leader->driver->now_ms + HOLD_MS + leader->driver->allowance_ms;
}

void quorum_leader_on_peer_gone(struct quorum_leader *leader, node_id peer)
{
    leader->driver->silent |= nodeset_of(peer);
}

void quorum_leader_on_peer_back(struct quorum_leader *leader, node_id peer)
{
    hear(leader, peer);
    leader->told_commit[peer] = leader->driver->sent_index[peer] = 0;
    leader->heartbeat_ms = 0;
}

/* Whether a follower keeps rejecting entries that it has acknowledged. It may run on a copy that is
 * too recent for anyone to tell from the real one. */
static bool has_lost_entries(struct quorum_leader *leader, node_id peer,
                             const struct quorum_message *reply)
{
    uint64_t now_ms = leader->driver->now_ms;
    if (reply->append_reply.rejected == 0 ||
        reply->append_reply.last_index >= driver_match(leader->driver, peer))
        leader->doubt_ms[peer] = 0;
    else if (!leader->doubt_ms[peer])
        leader->doubt_ms[peer] = now_ms + driver_election_ms(leader->driver);
    return leader->doubt_ms[peer] && now_ms >= leader->doubt_ms[peer];
}

static void on_append_reply(struct quorum_leader *leader, node_id peer, struct quorum_message reply)
{
    /* Only a new term makes the library forget what was matched. */
    if (reply.term == leader->term && has_lost_entries(leader, peer, &reply))
        reply.term++;

    /* A late rejection would make the library probe below what is known to match. From there it
     * never sends that follower another entry. */
    if (reply.term == leader->term && reply.append_reply.rejected != 0) {
        uint64_t match = driver_match(leader->driver, peer);
        if (reply.append_reply.rejected <= match)
            return;
        reply.append_reply.last_index = MAX(reply.append_reply.last_index, match);
        leader->driver->sent_index[peer] = 0;
    }
    driver_receive(leader->driver, peer, &reply);
}

static void on_chunk_request(struct quorum_leader *leader, node_id peer,
                             const struct quorum_message *request)
{
    const struct quorum_snapshot *snapshot = &leader->driver->store.log.snapshot;
    if (request->term != leader->term || snapshot->last.index == 0)
        return;
    uint32_t offset = request->chunk_request.offset;
    if (request->chunk_request.index != snapshot->last.index || offset > snapshot->state.size)
        offset = 0;
    do {
        struct quorum_message chunk =
            guard_snapshot_chunk(snapshot, leader->term, offset, QUORUM_CHUNK_BYTES_MAX);
        driver_send(leader->driver, peer, &chunk);
        offset += (uint32_t)chunk.chunk.snapshot.state.size;
    } while (offset < snapshot->state.size && offset % QUORUM_REQUEST_BYTES != 0);
}

void quorum_leader_receive(struct quorum_leader *leader, node_id peer,
                           const struct quorum_message *message)
{
    if (nodeset_has(leader->driver->silent, peer))
        leader->heartbeat_ms = 0; /* It has been sent no entries. */
    hear(leader, peer);
    if (message->kind == QUORUM_APPEND_REPLY)
        on_append_reply(leader, peer, *message);
    else
        on_chunk_request(leader, peer, message);
}

static void send_heartbeats(struct quorum_leader *leader)
{
    struct raft_driver *driver = leader->driver;
    for (node_id id = 1; id <= NODES_MAX; id++) {
        if (driver->now_ms - leader->heard_ms[id] >= driver_election_ms(driver))
            driver->silent |= nodeset_of(id);
    }
    leader->heartbeat_ms = driver->now_ms + QUORUM_HEARTBEAT_MS;
    driver_heartbeat(driver);
}

/* The library would mention a commit only with its next message. An empty append after what the
 * follower is known to hold tells it now, and costs no write. */
static void announce_commit(struct quorum_leader *leader)
{
    struct raft_driver *driver = leader->driver;
    struct quorum_members members = driver_members(driver);
    NODESET_FOREACH(peer, (members.voters | members.standbys) & ~nodeset_of(driver->self)) {
        uint64_t match = driver_match(driver, peer);
        struct quorum_append news = {
            .previous = {quorum_log_term(&driver->store.log, match), match},
            .commit = MIN(driver->commit, match),
            .news = true,
        };
        if (news.commit <= leader->told_commit[peer] || news.previous.term == 0)
            continue;
        leader->told_commit[peer] = news.commit;
        driver_send(
            driver, peer,
            &(struct quorum_message){.kind = QUORUM_APPEND, .term = leader->term, .append = news});
    }
}

/* Up-to-date voters are tried in turn, since any of them may be stopping too. */
static void invite_successor(struct quorum_leader *leader)
{
    struct raft_driver *driver = leader->driver;
    struct quorum_position last = quorum_log_last(&driver->store.log);
    if (driver->now_ms < leader->invite_ms)
        return;

    nodeset ready = 0;
    NODESET_FOREACH(peer, successors(leader)) {
        if (driver_match(driver, peer) == last.index)
            ready |= nodeset_of(peer);
    }
    if (!ready)
        return;
    node_id next = nodeset_after(ready, leader->invited);
    leader->invited = next ? next : nodeset_first(ready);
    leader->invite_ms = driver->now_ms + INVITE_MS + driver->allowance_ms;
    driver_send(driver, leader->invited,
                &(struct quorum_message){
                    .kind = QUORUM_TIMEOUT_NOW, .term = leader->term, .timeout_now.last = last});
}

static struct quorum_view current_view(const struct quorum_leader *leader, nodeset followers)
{
    const struct raft_driver *driver = leader->driver;
    nodeset self = nodeset_of(driver->self);
    struct quorum_view view = {
        .leader = driver->self, .silent = driver->silent & ~self, .ready = self};
    NODESET_FOREACH(peer, followers & ~driver->silent) {
        if (driver_match(driver, peer) >= leader->plan_index)
            view.ready |= nodeset_of(peer);
    }
    return view;
}

/* A plan depends on who votes. One from before the last change of voters could undo that change,
 * and the next plan would make it again, without end. */
static bool has_fresh_plan(const struct quorum_leader *leader)
{
    return leader->plan_index && leader->plan_index >= leader->voters_index;
}

/* A leader never takes its own vote away: it hands over, and its successor does that. */
static void follow_plan(struct quorum_leader *leader)
{
    struct raft_driver *driver = leader->driver;
    if (!has_fresh_plan(leader) || !driver_may_change_members(driver))
        return;

    struct quorum_entry entry = {
        .term = leader->term, .kind = QUORUM_ENTRY_MEMBERS, .members = driver_members(driver)};
    struct quorum_view view = current_view(leader, entry.members.voters | entry.members.standbys);
    nodeset old_voters = entry.members.voters;
    if (quorum_change_step(&entry.members, &leader->plan, &view)) {
        if (entry.members.voters != old_voters)
            leader->voters_index = quorum_log_last(&driver->store.log).index + 1;
        driver_submit(driver, &entry, 1);
    } else if (quorum_change_needs_successor(&entry.members, &leader->plan, &view)) {
        quorum_leader_retire(leader);
    }
}

uint64_t quorum_leader_step(struct quorum_leader *leader)
{
    struct raft_driver *driver = leader->driver;
    assert(driver_leads(driver) && leader->term == driver_term(driver));
    if (driver->now_ms >= leader->hold_ms) {
        submit(leader);
        follow_plan(leader);
    }
    if (driver->now_ms >= leader->heartbeat_ms)
        send_heartbeats(leader);
    if (!driver_leads(driver))
        return NEVER;
    announce_commit(leader);
    if (leader->retiring)
        invite_successor(leader);

    uint64_t next_ms = leader->heartbeat_ms;
    if (leader->hold_ms > driver->now_ms)
        next_ms = MIN(next_ms, leader->hold_ms);
    if (leader->invite_ms > driver->now_ms)
        next_ms = MIN(next_ms, leader->invite_ms);
    return next_ms;
}
