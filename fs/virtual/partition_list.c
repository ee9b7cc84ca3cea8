#include "fs/virtual/partition_list.h"

struct partition_list {
    struct view_iterator iterator;
    partition_list_item *render_item;
    bool any_rendered;
    size_t count, next;
    uint32_t ids[];
};

static bool render_next(struct view_iterator *iterator, struct buffer *text,
                        const struct client *client)
{
    struct partition_list *list = CONTAINER_OF(iterator, struct partition_list, iterator);
    if (list->next == list->count) {
        buffer_format(text, "]}\n");
        return false;
    }
    const struct meta_partition *partition =
        metadata_partition(client_metadata(client), list->ids[list->next++]);
    if (partition) {
        buffer_format(text, list->any_rendered ? ",\n" : "\n");
        list->render_item(text, client, partition);
        list->any_rendered = true;
    }
    return true;
}

static void free_list(struct view_iterator *iterator)
{
    free(CONTAINER_OF(iterator, struct partition_list, iterator));
}

struct view_iterator *partition_list_begin(const struct view_context *context,
                                           partition_list_item *render_item)
{
    const struct meta_partition *partitions = context->metadata->partitions;
    size_t size = sizeof(struct partition_list) + HASH_CNT(by_id, partitions) * sizeof(uint32_t);
    struct partition_list *list = memory_zeroed(size);
    list->iterator = (struct view_iterator){render_next, free_list, size};
    list->render_item = render_item;
    for (const struct meta_partition *each = partitions; each; each = each->by_id.next)
        list->ids[list->count++] = each->id;
    return &list->iterator;
}
