#include "replication/quorum/quorum_change.h"

/* Moves the first of `candidates`, and returns whether there was one. NULL is outside. */
static bool move_first(nodeset candidates, nodeset *from, nodeset *to)
{
    nodeset moved = nodeset_of(nodeset_first(candidates));
    if (from)
        *from &= ~moved;
    if (to)
        *to |= moved;
    return moved != 0;
}

/* The candidates whose vote can be given, or taken, with a ready majority left. */
static nodeset affordable(nodeset candidates, nodeset voters, const struct quorum_view *view)
{
    nodeset found = 0;
    NODESET_FOREACH(id, candidates) {
        if (nodeset_is_majority(view->ready, voters ^ nodeset_of(id)))
            found |= nodeset_of(id);
    }
    return found;
}

/* The voters that may be demoted now. One that answers is kept until its replacement votes. */
static nodeset dispensable(const struct quorum_members *members, const struct quorum_plan *plan,
                           const struct quorum_view *view)
{
    nodeset unwanted = members->voters & ~plan->voters;
    if (plan->voters & ~members->voters)
        unwanted &= view->silent;
    return affordable(unwanted, members->voters, view);
}

bool quorum_change_step(struct quorum_members *members, const struct quorum_plan *plan,
                        const struct quorum_view *view)
{
    nodeset old_voters = members->voters;
    nodeset inside = members->voters | members->standbys | members->spares;
    nodeset demotable = dispensable(members, plan, view) & ~nodeset_of(view->leader);
    nodeset promotable =
        affordable(members->standbys & plan->voters & view->ready, members->voters, view);

    bool moved =
        move_first(demotable, &members->voters, &members->standbys) ||
        move_first(promotable, &members->standbys, &members->voters) ||
        move_first(members->spares & plan->followers, &members->spares, &members->standbys) ||
        move_first(plan->members & ~inside, NULL, &members->spares) ||
        move_first(members->standbys & ~plan->members, &members->standbys, NULL) ||
        move_first(members->spares & ~plan->members, &members->spares, NULL);

    assert(nodeset_count(members->voters ^ old_voters) <= 1);
    assert(!nodeset_has(old_voters & ~members->voters, view->leader));
    return moved;
}

bool quorum_change_needs_successor(const struct quorum_members *members,
                                   const struct quorum_plan *plan, const struct quorum_view *view)
{
    return nodeset_has(dispensable(members, plan, view), view->leader);
}
