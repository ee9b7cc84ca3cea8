/* Checks what mounts show, for client.c and stream_client.c: only committed bytes, and never less
 * than before. `floor` is what read_checks_floor() gave when the call began. */
#pragma once

#include "tests/sim/oracle.h"

uint64_t read_checks_floor(const struct file_model *file, node_id id);
void read_checks_size(struct file_model *file, node_id id, uint64_t floor, uint64_t size);
void read_checks_bytes(struct file_model *file, node_id id, uint64_t floor, uint64_t position,
                       size_t wanted, struct slice bytes);

/* A host that has lost power may show less than it did. A process that restarts may not, as far as
 * its disk let it keep a record. */
void read_checks_forget(struct oracle *oracle, node_id id);
void read_checks_restart(struct oracle *oracle, node_id id);
