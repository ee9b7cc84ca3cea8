/* How far a cursor is behind its files. A node that lacks records goes by what the leader last
 * said, which travels after the leader's status as a list of (cursor's id 64, end of its files 64).
 */
#pragma once

#include "replication/metadata/cursor_table.h"

struct local;
struct node;

/* How many offsets lie between a cursor and the end of its files' records below `hw`. If neither
 * this node's log nor the leader has told where that is, it counts up to `hw`. */
uint64_t lag_of(const struct node *node, const struct meta_cursor *cursor, uint64_t hw);

/* For the leader. */
void lag_encode_ends(struct codec *codec, const struct local *local);

/* Takes the rest of the codec's input in place of what was heard before. */
void lag_decode_ends(struct codec *codec, struct local *local);
