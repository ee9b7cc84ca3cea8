/* Drives C-Raft. The library decides what is safe; quorum_election.c, quorum_follower.c and
 * quorum_leader.c decide when to act.
 *
 * Each call steps the library, stages what that asks to be stored, and tells it at once that this
 * is done. From then on events are held, until driver_sync() has made it true. So nobody else can
 * tell, and whatever has arrived meanwhile shares one sync.
 *
 * A fault posts QUORUM_FAILURE. From then on every call but driver_close() does nothing. */
#pragma once

#include <raft.h>

#include "replication/quorum/quorum_message.h"
#include "replication/quorum/quorum_store.h"

enum {
    QUORUM_HEARTBEAT_MS = 100,
    QUORUM_ELECTION_MS = 500,
};

struct raft_driver {
    struct raft raft;
    struct quorum_store store;
    struct quorum_mailbox output;
    node_id self;
    bool newcomer; /* As in the options. */
    uint32_t trailing; /* Entries kept in memory behind a snapshot. */
    uint64_t now_ms; /* The caller keeps it current. */

    uint64_t commit; /* Unlike the library's, it never falls. */
    uint64_t applied; /* Entries up to here have been posted, and are never overwritten. */
    uint64_t applied_bytes; /* Roughly what the entries applied since the snapshot take. */
    nodeset silent; /* These get heartbeats, but no entries. The caller keeps it current. */
    uint64_t sent_index[NODES_MAX + 1]; /* The last entry on its way to each peer; or 0. */
    uint64_t votes_granted; /* Pre-votes included. */
    uint32_t allowance_ms; /* As in QUORUM_ALLOWANCE. */
    bool failed;
    bool holding; /* A sync is due. */
    bool synced; /* It has been made, */
    struct problem sync_problem; /* and has failed if this has a code. */
    struct buffer held; /* Meanwhile, each event and then its bytes. */
    struct buffer encoded; /* The message being sent. */
};

/* Fills in a zeroed driver, and posts what is known to be committed. */
int driver_open(struct raft_driver *driver, const struct quorum_options *options, uint32_t trailing,
                uint64_t now_ms, struct problem *problem);
void driver_close(struct raft_driver *driver);

void driver_post(struct raft_driver *driver, struct quorum_event event);
void driver_send(struct raft_driver *driver, node_id peer, const struct quorum_message *message);

/* The caller has checked that the message fits our log. A chunk must hold its whole snapshot,
 * unless the snapshot is not needed. */
void driver_receive(struct raft_driver *driver, node_id peer, const struct quorum_message *message);

/* Returns whether the vote was granted. */
bool driver_receive_vote(struct raft_driver *driver, node_id peer,
                         const struct quorum_message *request, bool leaderless);

/* For a voter that does not lead: starts a round of pre-votes now. */
void driver_campaign(struct raft_driver *driver);

/* For a leader: sends every follower what it lacks, and steps down if too few have answered. */
void driver_heartbeat(struct raft_driver *driver);

/* For a leader: whether it has committed an entry of its own term, and the last change. */
bool driver_may_change_members(const struct raft_driver *driver);

/* For a leader. The entries must be of the current term. A change of members must come alone, and
 * move one node: the library confuses its followers if one comes as another goes. */
void driver_submit(struct raft_driver *driver, const struct quorum_entry *entries, size_t count);

/* Posts the entries that are committed and not yet applied. */
void driver_apply(struct raft_driver *driver);

/* Stores the state as of `index`, which is applied and later than the last snapshot. */
void driver_snapshot(struct raft_driver *driver, uint64_t index, struct slice state);

void driver_set_allowance(struct raft_driver *driver, uint32_t allowance_ms);

/* Makes all that is staged durable, or else the log file's last seal. */
void driver_sync(struct raft_driver *driver);

/* After that, posts the events that were held, or the failure. Otherwise it does nothing. */
void driver_release(struct raft_driver *driver);

struct quorum_members driver_members(const struct raft_driver *driver);

/* For a leader: how far `peer`'s log is known to match. */
uint64_t driver_match(const struct raft_driver *driver, node_id peer);

static inline uint64_t driver_term(const struct raft_driver *driver)
{
    return raft_current_term(&driver->raft);
}

/* How long a peer may be silent before it is given up. */
static inline uint32_t driver_election_ms(const struct raft_driver *driver)
{
    return QUORUM_ELECTION_MS + driver->allowance_ms;
}

static inline bool driver_leads(const struct raft_driver *driver)
{
    return driver->raft.state == RAFT_LEADER;
}

/* Whether we are a candidate, and in that phase. */
static inline bool driver_is_polling(const struct raft_driver *driver, bool pre_vote)
{
    return driver->raft.state == RAFT_CANDIDATE &&
           driver->raft.candidate_state.in_pre_vote == pre_vote;
}
