/* The oracle's own copy of the metadata, which applies each entry as soon as any quorum has.
 * process.c feeds it. */
#pragma once

#include "tests/sim/oracle.h"

/* A node's quorum has committed an entry. */
void oracle_metadata_apply(struct oracle *oracle, node_id id, const struct quorum_event *event);

/* Whether the node has been live or in its grace, with one mount, ever since that entry. */
bool oracle_metadata_keeps_locks(const struct oracle *oracle, node_id id, uint64_t index);

/* A node's metadata must be what any other's was at the same index. */
void oracle_metadata_compare(struct oracle *oracle, node_id id, const struct metadata *metadata);
