/* A Raft follower: it takes entries and snapshots from the leader. quorum.c calls it. The library
 * trusts what it is given, so each message is first checked against our log. */
#pragma once

#include "replication/quorum/quorum_election.h"

struct quorum_follower {
    struct raft_driver *driver;
    struct quorum_election *election;

    /* The snapshot being fetched. A term has one leader, so these three identify its bytes. */
    struct quorum_fetch {
        uint64_t term;
        uint64_t index;
        uint32_t total_bytes;
        struct buffer state;
        uint64_t retry_ms; /* When the last request counts as lost. */
    } fetch;
};

/* Takes an append or a chunk. Gives -EPROTO, and changes nothing, if Raft's rules forbid it. */
int quorum_follower_receive(struct quorum_follower *follower, node_id peer,
                            const struct quorum_message *message);

/* Frees any part of a snapshot that has been fetched. */
void quorum_follower_forget(struct quorum_follower *follower);
