#include "fs/virtual/view_history.h"

struct history_reader {
    struct view_iterator iterator;
    uint64_t serial; /* Of the last entry that was rendered. */
    uint64_t last_serial; /* When it began, so that it ends however fast entries come. */
};

static bool render_next(struct view_iterator *iterator, struct buffer *text,
                        const struct client *client)
{
    struct history_reader *reader = CONTAINER_OF(iterator, struct history_reader, iterator);
    const struct history_entry *entry =
        history_after(&client_metadata(client)->history, reader->serial);
    if (!entry || entry->serial > reader->last_serial)
        return false;
    history_format(text, client_metadata(client), entry);
    buffer_format(text, "\n");
    reader->serial = entry->serial;
    return true;
}

static void free_reader(struct view_iterator *iterator)
{
    free(CONTAINER_OF(iterator, struct history_reader, iterator));
}

struct view_iterator *view_history_begin(struct buffer *text, const struct view_context *context)
{
    buffer_format(text, "time\torigin\tuid\tchange\n");
    struct history_reader *reader = memory_zeroed(sizeof *reader);
    reader->iterator = (struct view_iterator){render_next, free_reader, sizeof *reader};

    /* Anyone can look the file up, which renders it. Its size must tell them nothing. */
    if (context->viewer->administrator)
        reader->last_serial = context->metadata->history.last_serial;
    return &reader->iterator;
}
