/* A client's *view*: the part of the metadata that it may see. node/gateway.c encodes updates of
 * it, and node/home.c applies them. No I/O and no clock.
 *
 * A view is a struct metadata with only the client's partitions, their files, its own cursors, and
 * the locks that its session has asked for. The session itself is in `nodes[0]`, so a mount finds
 * its outcomes and its fencing token where a node's does. That is all zeros without a session.
 *
 *     | kind u8 | index u64 | body, by kind | the session | outcomes | locks |
 */
#pragma once

#include "replication/metadata/apply.h"
#include "replication/metadata/client_table.h"
#include "replication/metadata/lock_table.h"

/* These numbers are stored. */
enum view_update_kind {
    UPDATE_SESSION, /* It has no body. */
    UPDATE_COMMAND, /* One on a file or a cursor, which the client repeats. */
    UPDATE_LEADERS,
    UPDATE_SNAPSHOT,
};

void view_encode_snapshot(const struct metadata *metadata, struct lock_holder session,
                          struct buffer *output);

/* Appends what a session must hear of the command that was just applied, which may be nothing.
 * Returns false if only a snapshot will do. */
bool view_encode_change(const struct metadata *metadata, struct lock_holder session,
                        const struct command *command, const struct change *change,
                        struct buffer *output);

struct view_update {
    enum view_update_kind kind;
    uint64_t index;
    struct command command; /* UPDATE_COMMAND */
    uint64_t next_file_id; /* After that command. */
    struct codec rest;
};

/* Returns 0 or -EPROTO. The update points into `bytes`. */
int view_decode(struct slice bytes, struct view_update *update);

/* Changes `*view`; a snapshot replaces it, and leaves the old one for the caller to free. Returns 0
 * or -EPROTO, after which the view may be partly changed, and needs a snapshot. */
int view_apply(struct metadata **view, struct view_update *update, struct change *change);
