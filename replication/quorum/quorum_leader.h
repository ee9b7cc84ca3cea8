/* A leader's duties for one term: proposals, heartbeats, news of commits, changes of members, and
 * handing over. quorum.c calls it. */
#pragma once

#include "replication/quorum/raft_driver.h"

/* Zeroed while this node does not lead. */
struct quorum_leader {
    struct raft_driver *driver;
    uint64_t term; /* The driver's, for as long as this node leads. */
    struct quorum_log proposals; /* Not yet submitted. */
    size_t proposal_bytes;
    uint64_t heartbeat_ms; /* When the next is due. */

    /* By node id. */
    uint64_t heard_ms[NODES_MAX + 1];
    uint64_t told_commit[NODES_MAX + 1];

    /* While a follower rejects entries that it has acknowledged: when to believe it. Else 0. */
    uint64_t doubt_ms[NODES_MAX + 1];

    struct quorum_plan plan;
    uint64_t plan_index; /* 0 while there is no plan. */
    uint64_t voters_index; /* Of this term's last entry that changed the voters; or 0. */

    bool retiring;
    uint64_t hold_ms; /* Proposals wait until then, so that a successor can catch up. */
    uint64_t invite_ms; /* No successor is invited before then. */
    node_id invited; /* The last one that was. */
};

void quorum_leader_begin(struct quorum_leader *leader, struct raft_driver *driver);

/* Drops any waiting proposals. */
void quorum_leader_end(struct quorum_leader *leader);

void quorum_leader_propose(struct quorum_leader *leader, struct slice command);
void quorum_leader_plan(struct quorum_leader *leader, const struct quorum_plan *plan,
                        uint64_t index);
void quorum_leader_retire(struct quorum_leader *leader);
void quorum_leader_on_peer_gone(struct quorum_leader *leader, node_id peer);
void quorum_leader_on_peer_back(struct quorum_leader *leader, node_id peer);

/* Takes a reply to an append, or a request for a chunk. */
void quorum_leader_receive(struct quorum_leader *leader, node_id peer,
                           const struct quorum_message *message);

/* Returns when it next has work. Afterwards the node may no longer lead. */
uint64_t quorum_leader_step(struct quorum_leader *leader);
