/* Finds the files that have grown, and gives the notifier a MODIFY event for each. The node calls
 * it as it steps.
 *
 * An append only puts its partition in a queue. The files are found later and at a bounded rate, by
 * walking the journal up to HW. A node without a replica has the leader do that. */
#pragma once

#include "replication/base/ledger.h"
#include "replication/client/inotify/notification.h"
#include "replication/partition/append_walk.h"

struct client_partition;
struct client;

/* An offset beyond any HW, for a walk that is to start at the present one. */
#define APPEND_WATCH_FROM_NOW (UINT64_MAX / 4)

/* A partition's. */
struct append_watch {
    bool tracked; /* Since client_track_partition(). */
    struct append_walk walk; /* Batches before it are in `files`, or have had their event. */
    struct grown_file *files;

    bool queued; /* Exactly while it is in append_watches.queue. */
    struct client_partition *prev, *next;
    struct ledger_change change;

    node_id asked; /* The leader that holds this node's MESSAGE_WATCH, or 0. */
    int32_t asked_epoch;
    bool start_missed; /* The first WATCH was late or lost: any file may have grown. */
};

/* The node's. */
struct append_watches {
    struct client_partition *queue; /* Those that may have grown. */
    uint64_t due_ms; /* The queue is left alone until then. */
};

/* append_watch.c */

/* After the partition's protocol has been stepped. */
void append_watch_notice(struct client_partition *partition);
void append_watch_forget(struct client_partition *partition);
uint64_t append_watches_step(struct client *client);

/* Before a change of names, these queue the events of the appends that came first: for the file
 * that had `name` until now, and then for the partition's others. */
void append_watch_flush_file(struct client_partition *partition, struct notified_inode file,
                             const char *name);
void append_watch_flush(struct client_partition *partition);

/* Takes back a file whose event cannot be raised yet. */
void append_watch_put_back(struct client *client, uint64_t file);

void append_watch_add_every_file(struct client_partition *partition);

/* Whether a call on this node waits to write or sync through a descriptor of that file. */
bool append_watch_writer_waits(const struct client_partition *partition, uint64_t file);

void append_watch_enqueue(struct client_partition *partition);

/* append_watch_rpc.c */

void append_watch_on_reply(struct client_partition *partition, node_id from,
                           const struct message *message);
void append_watch_on_link(struct client_partition *partition, node_id peer);

/* Does nothing while the present leader holds an earlier WATCH. */
void append_watch_ask(struct client_partition *partition);
