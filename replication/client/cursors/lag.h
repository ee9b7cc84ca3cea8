/* How far a cursor is behind its files, for the virtual files in fs/. A node that lacks records
 * goes by the leader's last status. */
#pragma once

#include "replication/metadata/cursor_table.h"

struct client;

/* How many offsets lie between a cursor and the end of its files' records below `hw`. If neither
 * this node's log nor the leader has told where that is, it counts up to `hw`. */
uint64_t lag_of(const struct client *client, const struct meta_cursor *cursor, uint64_t hw);
