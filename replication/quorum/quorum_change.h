/* The way from one set of members to another, a node and a role at a time. quorum_leader.c asks
 * it for each step. No I/O.
 *
 *     outside  ->  spare  ->  stand-by  <->  voter
 *
 * Any two consecutive sets of voters differ by one node, so their majorities overlap. */
#pragma once

#include "replication/quorum/quorum_log.h"

/* What a leader knows of the others. */
struct quorum_view {
    node_id leader;
    nodeset silent;
    nodeset ready; /* They answer, and hold the entries that the plan was made from. */
};

/* Changes `members` by one step towards the plan, and returns whether there was one to take. It
 * never takes the leader's own vote, nor leaves the ready voters short of a majority. */
bool quorum_change_step(struct quorum_members *members, const struct quorum_plan *plan,
                        const struct quorum_view *view);

/* Whether the plan can go no further until another node leads. */
bool quorum_change_needs_successor(const struct quorum_members *members,
                                   const struct quorum_plan *plan, const struct quorum_view *view);
