/* How the leader of a mirror, or of a partition that is being restored, takes the source's records.
 * They keep their offsets, so one that comes twice is known by that, whoever sends it. leader.c
 * passes on each MESSAGE_IMPORT.
 *
 * Its payload is a fetch_result, with the target's ids of files, of what the source has from the
 * request's `position` on. The offsets between its batches are of removed files, and become merged
 * batches. The reply waits until the request's `point.end` is committed, or with `durable` flushed.
 * Its `offset` is LEO, which is below `position` if earlier records have to be sent again. Its
 * `size` is one more than the source's epoch of the last record, or 0 if that is not known. */
#pragma once

#include "replication/wire/message.h"

struct leader;

void leader_import_on_message(struct leader *leader, node_id from, const struct message *message);
