/* All that the quorum keeps on disk, and what it does when some of that is gone. raft_driver.c
 * and quorum_recovery.c call it.
 *
 * After a call fails, the store may only be closed. */
#pragma once

#include "replication/quorum/quorum_log_file.h"
#include "replication/quorum/quorum_vote.h"

struct quorum_store {
    /* Both as on disk, but for what is staged. */
    struct quorum_vote vote; /* Its term never falls. */
    struct quorum_log log;

    /* Private. */
    struct quorum_log_file log_file;
    bool vote_staged;
    nodeset voters_staged;
    bool must_rewrite; /* What is staged does more than extend the log file. */
};

/* Loads, makes or mends the store, and posts a warning for each thing mended. A refusal changes
 * nothing. The store must be closed even if this fails. */
int quorum_store_open(struct quorum_store *store, const struct quorum_options *options,
                      struct problem *problem);
void quorum_store_close(struct quorum_store *store);

/* Durable on return. It writes nothing if nothing has changed. */
int quorum_store_vote(struct quorum_store *store, uint64_t term, node_id candidate,
                      struct problem *problem);

/* The same in memory alone. Returns whether anything has changed. */
bool quorum_store_stage_vote(struct quorum_store *store, uint64_t term, node_id candidate);

/* These change the log in memory. An entry replaces any that are at its index or after it. */
void quorum_store_stage_entry(struct quorum_store *store, uint64_t index,
                              const struct quorum_entry *entry);
void quorum_store_stage_snapshot(struct quorum_store *store, const struct quorum_snapshot *snapshot,
                                 uint32_t trailing);

/* Makes all that is staged durable, the vote first. With nothing staged, it syncs the last seal. */
int quorum_store_flush(struct quorum_store *store, struct problem *problem);

/* Whether the disk has room to rewrite the log file around a snapshot of this size. */
bool quorum_store_has_room(const struct quorum_store *store, size_t snapshot_bytes);

/* Whether entries were lost and are not yet back. Such a node must not stand for election. */
bool quorum_store_is_below_floor(const struct quorum_store *store);

/* Whether lost entries leave us free to vote for a candidate whose log ends at `last`. */
bool quorum_store_may_support(const struct quorum_store *store, struct quorum_position last);

/* Posts the snapshot and every entry, committed or not. */
void quorum_store_post_log(const struct quorum_log *log, struct quorum_mailbox output);
