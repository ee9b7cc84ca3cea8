#include "fs/virtual/view_cursors.h"

#include <inttypes.h>
#include <jansson.h>

#include "fs/virtual/view_format.h"
#include "replication/client/cursors/lag.h"

static uint64_t lag_in(const struct meta_cursor *cursor, const struct view_context *context)
{
    return lag_of(context->client, cursor, view_highest_hw(&context->status));
}

static const struct meta_cursor *first_shown(const struct view_context *context)
{
    const struct meta_partition *partition = context->partition;
    return viewer_may_enter(context->viewer, partition) ? partition->cursors : NULL;
}

void view_cursors_render(struct buffer *text, const struct view_context *context)
{
    for (const struct meta_cursor *each = first_shown(context); each; each = each->by_name.next)
        buffer_format(text, "%s %" PRIu64 " %" PRIu64 "\n", each->name, each->offset,
                      lag_in(each, context));
}

json_t *view_cursors_as_json(const struct view_context *context)
{
    json_t *list = json_array();
    for (const struct meta_cursor *each = first_shown(context); each; each = each->by_name.next)
        json_array_append_new(list, json_pack("{ss sI sI}", "name", each->name, "offset",
                                              (json_int_t)each->offset, "lag",
                                              (json_int_t)lag_in(each, context)));
    return list;
}
