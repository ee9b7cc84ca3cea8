/* Decides when to stand for election, and tracks who leads. quorum.c calls it. It affects only
 * speed: safety rests on the library's votes, and on the floor in struct quorum_vote. */
#pragma once

#include "replication/quorum/raft_driver.h"

struct quorum_election {
    struct raft_driver *driver;
    unsigned random;
    uint64_t term; /* As last seen. It never falls. */
    node_id leader; /* Another node that leads in this term and seems alive, or 0. */
    uint64_t heard_ms; /* From `leader`. */
    uint64_t due_ms; /* When to give up on the leader, or on this round, and stand. */
    uint64_t awaited_ms; /* Nor before this plus the allowance, which may yet grow; or 0. */
    uint32_t pause_ms; /* Between rounds of pre-votes. It grows while they fail. */
    nodeset gone; /* Nodes whose processes have ended. */
    bool yielded; /* We have stood aside in this round for a better candidate. */
    bool retired; /* This node is stopping, and stands no more. */
};

void quorum_election_init(struct quorum_election *election, struct raft_driver *driver,
                          uint32_t seed);

/* Call it after the library has been stepped. */
void quorum_election_notice_term(struct quorum_election *election);

/* `peer` has acted as the leader of the current term. */
void quorum_election_follow(struct quorum_election *election, node_id peer);

/* Forgets the leader, and stands as soon as our turn comes. */
void quorum_election_hasten(struct quorum_election *election);

void quorum_election_on_peer_gone(struct quorum_election *election, node_id peer);
void quorum_election_on_peer_back(struct quorum_election *election, node_id peer);

/* Takes a vote, a reply to one, or an invitation to take over. */
void quorum_election_receive(struct quorum_election *election, node_id peer,
                             const struct quorum_message *message);

/* For a node that does not lead. */
void quorum_election_step(struct quorum_election *election);
uint64_t quorum_election_due_ms(const struct quorum_election *election);
