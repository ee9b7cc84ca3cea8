#include "replication/base/roster.h"

#include <stdio.h>

bool roster_advance(struct roster *roster, node_id id, uint32_t lap)
{
    if (lap <= roster->numbers.laps[id])
        return false;
    roster->numbers.laps[id] = lap;
    roster->members &= ~nodeset_of(id);
    roster->shut_out &= ~nodeset_of(id);
    roster->address[id][0] = '\0';
    return true;
}

void roster_add(struct roster *roster, node_id id, const char *address)
{
    roster->members |= nodeset_of(id);
    snprintf(roster->address[id], sizeof roster->address[id], "%s", address);
}

void roster_remove(struct roster *roster, nodeset nodes)
{
    roster->members &= ~nodes;
    roster->shut_out |= nodes;
}

void roster_merge(struct roster *roster, const struct roster *other)
{
    NODESET_FOREACH(id, other->members | other->shut_out) {
        roster_advance(roster, id, other->numbers.laps[id]);
        if (roster_refuses(roster, id, other->numbers.laps[id]))
            continue;
        if (nodeset_has(other->members, id))
            roster_add(roster, id, other->address[id]);
        else
            roster_remove(roster, nodeset_of(id));
    }
}
