/* The metadata quorum: C-Raft, its store and its guards. It only puts commands in order, and
 * never looks inside one.
 *
 * It reads no clock and owns no socket. Events go in and events come out. Once it is open, only
 * quorum_sync() writes to the disk, so host/quorum_thread.c runs that on a thread, and the rest on
 * the loop. */
#pragma once

#include "replication/base/disk.h"
#include "replication/base/problem.h"
#include "replication/wire/quorum_plan.h"

enum {
    QUORUM_COMMAND_BYTES_MAX = 64 * KIB,
    QUORUM_MESSAGE_BYTES_MAX = MIB, /* Snapshots travel in chunks. */
    QUORUM_SNAPSHOT_BYTES_MAX = 128 * MIB,
    QUORUM_ALLOWANCE_MS_MAX = 10000,
};

enum quorum_event_kind {
    /* Both ways. `bytes` came from `peer`, or are for it. They may be lost on the way. */
    QUORUM_MESSAGE,

    /* To the quorum. */
    QUORUM_PROPOSE, /* `bytes` are a command. Dropped unless this node leads. */
    QUORUM_SNAPSHOT, /* `bytes` are the state as of `index`. Dropped if out of date. */
    QUORUM_PEER_GONE, /* `peer`'s process has ended. If it led, elect another at once. */
    QUORUM_PEER_BACK, /* The link to `peer` has come up. If we lead, tell it at once. */
    QUORUM_RETIRE, /* This node is stopping: hand over the lead, and do not seek it again. */
    QUORUM_PLAN, /* Work towards `plan`, which was made as of `index`. It is dropped unless this
                  * node leads in that entry's term, and lasts for that term. */
    QUORUM_ALLOWANCE, /* A quorum says nothing while it syncs. From now on, wait `allowance_ms`
                       * longer for a peer that is silent. */
    QUORUM_ADMITTED, /* Ends what `newcomer` in the options began. */

    /* From the quorum. */
    QUORUM_APPLY, /* Entry `index` is committed, and on this disk. Indexes rise. Raft's own
                   * entries come too, with no bytes; a change of members has `voters`. */
    QUORUM_RESTORE, /* Replace the state with `bytes`, which are as of `index`. */
    QUORUM_WANT_SNAPSHOT, /* Answer with QUORUM_SNAPSHOT. */
    QUORUM_LEADER, /* `peer` leads now, or nobody does. This node is named only once it has
                    * applied every earlier term's entries. */
    QUORUM_WARNING, /* `problem` was survived. */
    QUORUM_FAILURE, /* `problem` stopped the quorum for good: the node must exit. */
};

/* What an event points to is valid only during the call that delivers it. */
struct quorum_event {
    enum quorum_event_kind kind;
    node_id peer;
    uint64_t index;
    struct slice bytes;
    const struct problem *problem;
    nodeset voters;
    uint32_t allowance_ms;
    struct quorum_plan plan;

    /* QUORUM_MESSAGE to the quorum. If the metadata does not have the peer's lap yet, the log may
     * mean an earlier node by its id. It may then lead, but its votes and replies do not count. */
    uint32_t lap;
    bool uncounted;
};

/* Receives events. It never calls back into their sender. */
struct quorum_mailbox {
    void *context;
    void (*post)(void *context, const struct quorum_event *event);
};

struct quorum_options {
    struct disk *disk;
    const char *directory;
    node_id self;
    uint32_t node_count; /* The founding members, as in struct cluster. */
    bool create; /* Whether a missing store may be made: only if this node has never voted. */
    uint64_t applied; /* Entries up to here are known to be committed. */
    uint32_t lap;
    bool newcomer; /* The log may mean an earlier node by this id, so it stands in no election. */
    uint32_t snapshot_entries; /* Entries between snapshots, or 0 for the default. */
    uint32_t seed; /* Different on each node. */
    struct quorum_mailbox output;
};

struct quorum;

/* Before it returns, it posts its snapshot and the entries up to `applied`, as far as it holds
 * them undamaged. */
int quorum_open(const struct quorum_options *options, uint64_t now_ms, struct quorum **out,
                struct problem *problem);
void quorum_close(struct quorum *quorum);

/* Takes one event. Proposals wait for the next step, so that they share a sync. */
void quorum_receive(struct quorum *quorum, const struct quorum_event *event, uint64_t now_ms);

/* Does all that is due. Call it after any events, and again by the time that it returns. */
uint64_t quorum_step(struct quorum *quorum, uint64_t now_ms);

/* Ask after each step. If so, call quorum_sync() and step again: until then it posts nothing. */
bool quorum_must_sync(const struct quorum *quorum);

/* Makes durable all that has changed. It blocks, posts nothing, and may run on any thread. No other
 * call may be made meanwhile. */
void quorum_sync(struct quorum *quorum);

/* Posts the snapshot and every stored entry, committed or not. It writes nothing, so it may run
 * beside a live node. */
int quorum_inspect(struct disk *disk, const char *directory, struct quorum_mailbox output,
                   struct problem *problem);
