/* The SHA-256 of a stretch of a replica's committed records, with their offsets, times and origins.
 * scrub.c passes on the requests for one, and `isrfs verify` compares the answers. */
#pragma once

#include "replication/wire/message.h"

struct replica;

/* From the offset `position` up to `point.end`, or less far if that is much. */
void replica_digest_on_request(struct replica *replica, node_id from,
                               const struct request_message *request);
