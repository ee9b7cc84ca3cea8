/* The text of .cluster/history, for view_cluster.c. */
#pragma once

#include "fs/virtual/view.h"

struct view_iterator *view_history_begin(struct buffer *text, const struct view_context *context);
