#include "replication/base/roster.h"

#include <stdio.h>

void roster_add(struct roster *roster, node_id id, const char *address)
{
    roster->last_id = MAX(roster->last_id, id);
    roster->members |= nodeset_of(id);
    snprintf(roster->address[id], sizeof roster->address[id], "%s", address);
}

void roster_merge(struct roster *roster, const struct roster *other)
{
    nodeset shut_out = roster_shut_out(roster) | roster_shut_out(other);
    NODESET_FOREACH(id, other->members)
        roster_add(roster, id, other->address[id]);
    roster->last_id = MAX(roster->last_id, other->last_id);
    roster->members &= ~shut_out;
}
