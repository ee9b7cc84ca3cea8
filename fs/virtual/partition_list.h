/* The end of a view in JSON: an object for each partition, and then "]}". They are written
 * directly, since no partition's name needs escaping, and each as it is when the reader gets to it.
 */
#pragma once

#include "fs/virtual/view.h"

typedef void partition_list_item(struct buffer *text, const struct node *node,
                                 const struct meta_partition *partition);

struct view_iterator *partition_list_begin(const struct view_context *context,
                                           partition_list_item *render_item);
