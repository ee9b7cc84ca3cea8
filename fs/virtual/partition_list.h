/* Ends a JSON view, such as `layout` or `progress`, with an object for each partition and then
 * "]}". Each object shows its partition as of the turn in which it is rendered. They are written
 * without jansson, since no partition's name needs escaping. */
#pragma once

#include "fs/virtual/view.h"

typedef void partition_list_item(struct buffer *text, const struct client *client,
                                 const struct meta_partition *partition);

struct view_iterator *partition_list_begin(const struct view_context *context,
                                           partition_list_item *render_item);
