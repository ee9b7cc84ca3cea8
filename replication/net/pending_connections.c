#include "replication/net/pending_connections.h"

#include <utlist.h>

#include "replication/net/events.h"

/* In tenths of the handshake's timeout. */
enum { WAITING_TENTHS = 1, DISPLACING_TENTHS = 4 };

void pending_connections_add(struct pending_connections *all, struct pending_connection *pending,
                             const struct connection *connection)
{
    assert(all->count < PENDING_CONNECTIONS_MAX);
    pending->connection = connection;
    pending->accepted_ms = events_now_ms();
    DL_APPEND(all->list, pending);
    all->count++;
}

void pending_connections_remove(struct pending_connections *all, struct pending_connection *pending)
{
    DL_DELETE(all->list, pending);
    all->count--;
}

/* A fleet that dials all at once must not displace itself before its answers can come, so newcomers
 * wait. Once that has been in vain they are let in for a while, or strangers who never answer could
 * keep the queue from moving. */
bool pending_connections_are_full(struct pending_connections *all, uint64_t handshake_timeout_ms)
{
    uint64_t now_ms = events_now_ms();
    uint64_t tenth_ms = handshake_timeout_ms / 10;
    if (all->count < PENDING_CONNECTIONS_MAX || now_ms < all->displacing_until_ms)
        return false;
    if (now_ms < all->list->accepted_ms + WAITING_TENTHS * tenth_ms)
        return true;
    all->displacing_until_ms = now_ms + DISPLACING_TENTHS * tenth_ms;
    return false;
}

/* The oldest. But where many have yet to send a ClientHello, the oldest of those. */
struct pending_connection *pending_connections_to_displace(const struct pending_connections *all)
{
    if (all->count < PENDING_CONNECTIONS_MAX)
        return NULL;
    struct pending_connection *silent = NULL;
    uint32_t silent_count = 0;
    for (struct pending_connection *each = all->list; each; each = each->next) {
        if (connection_state(each->connection).sent_bytes == 0 && silent_count++ == 0)
            silent = each;
    }
    return silent_count > PENDING_CONNECTIONS_MAX / 4 ? silent : all->list;
}
