/* Which files have grown, for the notifier. An append only puts its partition in a queue.
 * The files are found later and at a bounded rate, by walking the journal up to HW. A node without
 * a replica has the leader do that. */
#pragma once

#include <uthash.h>

#include "replication/client/inotify/notification.h"
#include "replication/partition/partition.h"

struct local;
struct node;

/* An offset beyond any HW, for a walk that is to start at the present one. */
#define APPEND_WATCH_FROM_NOW (UINT64_MAX / 4)

struct append_watch_walk {
    struct log_walk place;
    bool prefetched; /* A worker was sent for the next entry. */
};

/* A set of them is hashed by id, and ordered oldest first. */
struct grown_file {
    uint64_t id;
    UT_hash_handle hh;
};

/* A partition's. */
struct append_watch {
    bool tracked;
    struct append_watch_walk walk; /* The batches before it are in `files`, or have been told. */
    struct grown_file *files;

    bool queued;
    struct local *prev, *next;

    node_id asked; /* The leader that holds this node's question, or 0. */
    int32_t asked_epoch;
    bool
        place_late; /* The first question was held up or lost, and any file may have grown since. */
    struct append_watch_question *questions; /* Other nodes', one each. */
};

/* The node's. */
struct append_watches {
    struct local *queue; /* Those that may have something to tell. */
    uint64_t due_ms; /* The queue is left alone until then. */
};

/* append_watch.c */

/* After the partition's protocol has been stepped. */
void append_watch_notice(struct local *local);
void append_watch_forget(struct local *local);
uint64_t append_watches_step(struct node *node);

/* Before a change of names, these tell at once of the growth that came first: of the file that had
 * `name` until now, and then of the partition's others. */
void append_watch_flush_file(struct local *local, struct notified_inode file, const char *name);
void append_watch_flush(struct local *local);

/* Takes back a file that could not be told of yet. */
void append_watch_put_back(struct node *node, uint64_t file);

/* Whether a call on this node waits to write or sync through a descriptor of that file. */
bool append_watch_writer_waits(const struct local *local, uint64_t file);

void append_watch_enqueue(struct local *local);
void grown_files_add(struct grown_file **files, uint64_t id);
void grown_files_drop(struct grown_file **files, struct grown_file *file);

/* Moves towards HW, adding the files whose growth is news to node `hearer`, but no more than one
 * message can list. Returns whether it stopped only for that, or to keep the turn short. */
bool append_watch_walk(struct partition *partition, struct append_watch_walk *walk, node_id hearer,
                       struct grown_file **files);

/* append_watch_rpc.c */

void append_watch_on_message(struct local *local, node_id from, const struct message *message);
void append_watch_on_link(struct local *local, node_id peer);

/* Does nothing while a question stands. */
void append_watch_ask(struct local *local);

/* Only on the leader. */
void append_watch_answer_all(struct local *local);
void append_watch_drop_questions(struct local *local);
