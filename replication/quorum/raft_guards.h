/* Guards against six faults of C-Raft 0.22, for the files that drive it. */
#pragma once

#include <raft.h>

#include "replication/quorum/quorum_message.h"

/* 1. It gives a change of members the index of the first new entry in its message. So a message
 * is split before each change. Returns how many entries come before the next one, looking from
 * position `from`. */
uint32_t guard_entries_before_change(const struct quorum_append *append, uint32_t from);

/* 2. A node that missed its own promotion refuses to vote, and one that does not vote never
 * forgets its leader. Either can leave the cluster leaderless for good. So a vote request is
 * stepped as a voter would step it; and if `leaderless`, whatever leader the library remembers. */
int guard_step_vote_request(struct raft *raft, struct raft_event *event, bool leaderless,
                            struct raft_update *update);

/* 3. What it says of a snapshot need not fit the data that we would add. So all of a chunk comes
 * from `snapshot`, with at most `bytes_max` of its state. */
struct quorum_message guard_snapshot_chunk(const struct quorum_snapshot *snapshot, uint64_t term,
                                           uint32_t offset, size_t bytes_max);

/* 4. Its reply to a message of an older term has an uninitialised last index, which the sender,
 * if it has been elected again, would take for an acknowledgement. */
void guard_stale_replies(uint64_t request_term, struct raft_update *update);

/* 5. A new leader writes a barrier only if it sees uncommitted entries, and will change members
 * before it has committed anything. So every term starts with a barrier, and its leader is not
 * ready, to be named or to change members, until that is applied. */
bool guard_needs_barrier(const struct quorum_log *log, uint64_t term);
bool guard_leader_is_ready(const struct quorum_log *log, uint64_t term, uint64_t applied);

/* 6. A node stops standing as soon as its log takes its vote away, committed or not. If it alone
 * got that entry, the others need its vote and cannot have it, as its log is longer. So a leader
 * sends no entries to the nodes that this returns: those whose demotion is not yet committed. */
nodeset guard_being_demoted(const struct raft *raft);
