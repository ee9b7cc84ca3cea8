/* A partition's .state/cursors: a line for each cursor, and lines written to set or delete one. */
#pragma once

#include "fs/virtual/view.h"

void view_cursors_render(struct buffer *text, const struct view_context *context);
struct json_t *view_cursors_as_json(const struct view_context *context);
