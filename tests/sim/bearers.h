/* The oracle's own list of the files that have borne each cursor's name, made by looking at the
 * names after every command. subscribers.c checks what a cursor delivers against it. */
#pragma once

#include "tests/sim/oracle.h"

/* After a command has been applied. */
void bearers_update(struct oracle *oracle, const struct command *command);

/* Whether the cursor has had to read this file since entry `index` or before. */
bool bearers_has(const struct oracle *oracle, uint64_t cursor, uint64_t file, uint64_t index);
