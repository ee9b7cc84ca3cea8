/* The text of .state/cursors, and its part of status.json, for view_state.c. */
#pragma once

#include "fs/virtual/view.h"

void view_cursors_render(struct buffer *text, const struct view_context *context);
struct json_t *view_cursors_as_json(const struct view_context *context);
