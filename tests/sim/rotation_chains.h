/* Rotation and retention, as the oracle sees them.
 *
 *   1. A file is rotated with all of its records committed, and none is committed after that.
 *   2. A mount that shows it as rotated shows all of it.
 *   3. Retention takes only a partition's oldest rotated file, and only while it is on.
 *   4. Once the faults stop, no file and no partition stays over its limit. */
#pragma once

#include "tests/sim/oracle.h"

/* Before the oracle applies the command. */
void rotation_chains_check_command(struct oracle *oracle, const struct command *command);

/* The file that a command names for retention ahead of an older one, and that must stay; or 0. */
uint64_t rotation_chains_spared(const struct oracle *oracle, const struct command *command);

/* A batch of this file is entering the history. */
void rotation_chains_check_commit(const struct file_model *file);

/* The least that a mount may show of a file, going by the name that it shows. */
uint64_t rotation_chains_floor(const struct file_model *file, node_id id);

/* Whether rotate.bytes and retention.bytes leave nothing to do, by a total that is right. */
bool rotation_chains_within_limits(const struct partition_model *partition);
