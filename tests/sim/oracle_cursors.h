/* The oracle's own list of the files that have had each cursor's name, made by looking at the
 * names after every command. consumers.c checks what a cursor delivers against it. */
#pragma once

#include "tests/sim/oracle.h"

/* After a command has been applied. */
void oracle_cursors_update(struct oracle *oracle, const struct command *command);

/* Whether the cursor has had to read this file since entry `index` or before. */
bool oracle_cursors_has_file(const struct oracle *oracle, uint64_t cursor, uint64_t file,
                             uint64_t index);
