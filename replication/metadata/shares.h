/* Who has how much of what the metadata can hold, so that no user fills one of its tables, from
 * however many nodes. The tables keep these counts, and the state machine asks here before it adds
 * to one. They are derived from the owners, and not stored. */
#pragma once

#include "replication/base/budget.h"
#include "replication/base/client_id.h"

struct shares {
    struct budget partitions, files, cursors; /* By their owners. */
    struct budget cursor_files; /* By the cursors' owners: see cursor_files.h. */
    struct budget locks; /* By the user who took each when it was free. */
    struct budget claims; /* What clients' sessions hold or await, by client. */
};

/* What a client makes counts against the client, since its root may claim to be any user. */
static inline holder_id shares_holder(client_id client, uint32_t uid)
{
    return client ? (holder_id)client << 32 : uid;
}

/* For the cursors of one partition. */
extern const struct budget_limit shares_partition_cursor_limit;

void shares_init(struct shares *shares);
void shares_free(struct shares *shares);

/* Whether the holder may add one. Root is bound only by the size of the table. */
static inline bool shares_allow(const struct budget *budget, holder_id holder)
{
    return holder == HOLDER_ROOT ? budget->used < budget->limit->total
                                 : budget_allows(budget, holder, 1);
}
