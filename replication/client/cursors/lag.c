#include "replication/client/cursors/lag.h"

#include "replication/client/client_partition.h"
#include "replication/log/state.h"

uint64_t lag_of(const struct client *client, const struct meta_cursor *cursor, uint64_t hw)
{
    const struct client_partition *partition = client_partition_find(client, cursor->partition->id);
    if (!partition)
        return 0; /* The node is still starting, and knows no HW. */

    const struct log *log = partition->protocol->log;
    uint64_t end = log && log_state(log)->hw >= hw
                       ? cursor_end_in_log(partition->protocol, cursor)
                       : status_reply_cursor_end(&partition->status, cursor);
    end = MIN(end, hw);
    return end - MIN(cursor->offset, end);
}
