/* What the virtual files say. Each is a view: a name, and a function that renders its text. tree.c
 * lists them, and virtual.c serves them. To add one, add a row to the table in view_state.c or
 * view_cluster.c. */
#pragma once

#include "fs/inode.h"
#include "fs/virtual/viewer.h"
#include "replication/client/client.h"

/* What a view is rendered from. It is good for one turn of the loop. */
struct view_context {
    const struct client *client;
    const struct metadata *metadata;
    const struct meta_partition *partition; /* NULL in .cluster, and then there is no status. */
    struct partition_status status;
    const struct viewer *viewer; /* NULL unless the view is `per_user`. */
};

enum view_access {
    VIEW_READ_ONLY,
    VIEW_PRIVATE, /* The same, but only for root and the mounting user. */
    VIEW_SETTINGS, /* Writing key=value lines changes them. */
    VIEW_CURSORS, /* See cursor_commands.h. */
    VIEW_CONTROL, /* It has no text: see control_protocol.h. */
    VIEW_TRANSFER, /* Nor has this: see transfer_protocol.h. */
};

/* Whom to ask for fresh figures before rendering it. */
enum view_source {
    VIEW_FROM_METADATA,
    VIEW_FROM_NODE, /* Nobody. */
    VIEW_FROM_REPLICA, /* The leader, if this node has no replica. */
    VIEW_FROM_LEADER,
    VIEW_FROM_EVERY_LEADER,
};

/* Renders a text so long that doing it at once would hold up the loop. It runs over many turns, so
 * it may keep no pointer into the view_context. */
struct view_iterator {
    /* Adds a little, and returns false if that was the end. */
    bool (*render)(struct view_iterator *iterator, struct buffer *text,
                   const struct client *client);
    void (*free)(struct view_iterator *iterator);
    size_t memory_bytes;
};

struct view {
    const char *name;

    /* One of these two, if it has a text. `begin` is for a long text. */
    void (*render)(struct buffer *text, const struct view_context *context);
    struct view_iterator *(*begin)(struct buffer *text, const struct view_context *context);

    enum view_source source;
    enum view_access access;
    bool per_user; /* Its text depends on who reads it. */
    bool unlisted; /* It is for the isrfs command rather than for people. */
};

/* The views of each directory, or NULL past the last. Entries show in inode numbers, so new ones
 * go at the end. */
const struct view *view_of_state(uint32_t entry);
const struct view *view_of_cluster(uint32_t entry);

/* NULL for anything but a virtual file. */
static inline const struct view *view_of(struct inode inode)
{
    if (inode.kind == INODE_STATE_FILE)
        return view_of_state(inode.entry);
    return inode.kind == INODE_CLUSTER_FILE ? view_of_cluster(inode.entry) : NULL;
}

static inline bool view_has_text(const struct view *view)
{
    return view->access != VIEW_CONTROL && view->access != VIEW_TRANSFER;
}

/* The mounting user owns them all, so only that user and root can write to any. */
static inline uint32_t view_mode(const struct view *view)
{
    if (view->access == VIEW_CONTROL)
        return 0600;
    if (view->access == VIEW_PRIVATE)
        return 0400;
    return view->access == VIEW_READ_ONLY ? 0444 : 0644;
}
