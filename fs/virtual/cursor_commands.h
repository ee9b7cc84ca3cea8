/* Writes to .state/cursors, which virtual.c passes on. Each line sets or deletes one cursor. */
#pragma once

#include "fs/request.h"

/* Every line is checked before the first takes effect. */
void cursor_commands_write(struct request *request, struct slice bytes);
