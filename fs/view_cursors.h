/* A partition's .state/cursors: a line for each cursor, and lines written to set or delete one. */
#pragma once

#include "fs/request.h"
#include "fs/view.h"

void view_cursors_draw(struct buffer *text, const struct view_context *context);
struct json_t *view_cursors_as_json(const struct view_context *context);

/* Every line is checked before the first takes effect. */
void view_cursors_write(struct request *request, struct slice bytes);
