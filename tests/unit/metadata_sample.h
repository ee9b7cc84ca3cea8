/* Metadata and commands for tests and fuzzers. A check that fails aborts. */
#pragma once

#include "replication/metadata/apply.h"
#include "tests/sim/random.h"

/* A set of nodes: NODES(1, 3). */
#define NODES(...) sample_nodes((const node_id[]){__VA_ARGS__, 0})
nodeset sample_nodes(const node_id *ids);

/* A cluster in which every node has registered once, with its id as its storage id. */
struct metadata *sample_metadata(uint32_t node_count);

/* Makes a command the next of this node's present incarnation, or its next registration. */
void sample_sign(const struct metadata *metadata, node_id origin, struct command *command);

/* Signs and applies a command, and returns how it ended. */
struct outcome sample_apply(struct metadata *metadata, node_id origin, struct command command);

/* Applies any command, and checks the result: it is a valid snapshot, only a command that succeeds
 * changes anything, a new leader has a new epoch, and a new leadership has a new version. */
struct change sample_apply_checked(struct metadata *metadata, const struct command *command);

/* A signed command that is likely to mean something in this state. */
struct command sample_command(const struct metadata *metadata, struct random *random);

/* Through a snapshot, which must encode to the same bytes again. */
struct metadata *sample_copy(const struct metadata *metadata);

bool sample_equal(const struct metadata *left, const struct metadata *right);
