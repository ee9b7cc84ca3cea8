/* A partition as this node holds it: the protocol's state, and around it the upkeep of the log, the
 * open handles and what readers have been shown. Every node has one for every partition. */
#pragma once

#include "replication/client/inotify/append_watch.h"
#include "replication/client/producer.h"
#include "replication/client/streams/streams.h"
#include "replication/partition/partition.h"
#include "replication/partition/status.h"
#include "replication/replica/removed_end.h"
#include "replication/replica/rotation.h"
#include "replication/runtime/rpc.h"

enum suspicion {
    SUSPICION_NONE,
    SUSPICION_UNTOLD, /* The controller has yet to hear of it. */
    SUSPICION_PROPOSED,
    SUSPICION_REGISTERING, /* It travels with the node's registration. */
};

/* replica_log.c opens the log, flushes it in time, and keeps it out of the protocol while in doubt.
 */
struct replica_log {
    bool expected; /* The log should be on the disk already. */
    bool broken; /* It must be opened again, which runs recovery. */
    uint64_t open_ms; /* When it was opened, or may next be. */
    uint64_t open_delay_ms;

    enum suspicion suspicion;
    bool proposing;
    struct call proposal;

    bool strict;
    uint64_t flush_leo; /* The LEO when a flush was last scheduled. */
    uint64_t flush_due_ms;
    uint64_t checkpoint_due_ms;

    uint64_t flush_count; /* The log's, when the present flush was first seen, */
    uint64_t flush_seen_ms; /* and the time; or 0. */
    bool overdue;
};

/* size_cache.c remembers what leaders have said beyond this node's own HW, so that no file shrinks.
 */
struct size_cache {
    struct seen_file *files;
    uint64_t unknown_until; /* It may have shown up to here, and of which files is not known. */
    uint64_t shown_hw; /* The HW behind those of `files` that could not be stored. */
    struct leader_status *leader; /* As last heard, or NULL. */
    struct buffer cursor_ends; /* Heard with it: see lag.h. */

    /* A reader has waited its second in vain. Others do not, until this request is answered. */
    bool unanswered;
    struct rpc probe;
};

/* What a node without a replica still has on its disk. */
enum leftover { LEFTOVER_NONE, LEFTOVER_FOUND, LEFTOVER_KEPT };

struct local {
    struct partition partition;
    struct producer producer;
    struct node *node;
    char *name;
    bool replica;
    enum leftover leftover;
    bool
        removed; /* From the metadata. It is freed, and its log deleted, with its last reference. */
    uint32_t references;
    uint64_t leader_since_ms; /* When the present leader, or the lack of one, began. */

    struct replica_log replica_log;
    struct size_cache size_cache;
    struct rotator rotator;
    struct retention retention;
    struct removed_end removed_end;
    struct append_watch append_watch;
    struct handle *handles;
    struct streams streams;
    struct repair_task *repair_tasks;

    bool recovering;
    uint64_t recovery_due_ms;
    uint64_t outage_reported_version;

    /* Scheduling. It is on the timed list while its deadline is not NEVER. */
    bool awake;
    bool congested;
    uint64_t deadline_ms;
    struct local *awake_prev, *awake_next;
    struct local *timed_prev, *timed_next;
    UT_hash_handle hh;
};

static inline struct local *local_of(struct partition *partition)
{
    return CONTAINER_OF(partition, struct local, partition);
}

/* local.c */

/* NULL if there is none, or it has been removed. */
struct local *local_find(const struct node *node, uint32_t partition);
struct local *local_of_file(const struct node *node, uint64_t file);

/* Makes or updates the local partition to match the metadata's. */
void local_sync(struct node *node, const struct meta_partition *meta);
void local_remove(struct local *local);
void local_free(struct local *local);

void local_hold(struct local *local);
void local_release(struct local *local);

void local_wake(struct local *local);
void local_wake_all(struct node *node);
void local_wake_congested(struct node *node);

/* Steps those that are awake or due. */
uint64_t local_step_all(struct node *node);

/* replica_assignment.c */

/* Opens or closes the log, as the assignment says. */
void replica_assignment_review(struct local *local);

uint64_t replica_assignment_step(struct local *local);

/* replica_log.c */

/* Returns the problem's code if the log cannot be opened now; it is tried again later. */
int replica_log_open(struct local *local, struct problem *problem);
void replica_log_close(struct local *local);

/* Drops what it has under way, and leaves the log open for reading. */
void replica_log_rest(struct local *local);

/* Takes the replica out of the protocol until the controller knows that it may lack records. */
void replica_log_suspect(struct local *local);

/* The same, and then opens the log again. */
void replica_log_break(struct local *local, const struct problem *problem);

/* The controller knows. */
void replica_log_on_told(struct local *local);

/* Whether the log is open, sound, and under no suspicion that is still to be told. */
bool replica_log_sound(const struct local *local);

/* Removes the log's files that the metadata knows to be gone. */
void replica_log_sweep(struct local *local);

uint64_t replica_log_step(struct local *local);

/* size_cache.c */

struct known_size {
    uint64_t held; /* Committed bytes in this node's own log. */
    uint64_t size; /* The most that it has heard of: at least `held`. */
    int64_t time_ms;
    bool fresh; /* No commit can be missing from `held`. */
    bool size_unknown; /* It may once have shown more than `size`, or has no way to know. */
};

struct known_size size_cache_lookup(const struct local *local, uint64_t file);
void size_cache_on_answer(struct local *local, uint64_t file, const struct reply_message *answer);

/* Takes up the sizes that the last run showed. */
void size_cache_recall(struct node *node);

/* The log has been opened, and may hold less than it has shown. */
void size_cache_on_open(struct local *local);

/* The log is being closed, and may have shown more than a leader last said. */
void size_cache_on_close(struct local *local);

/* Nothing is known of what was shown, so nothing short of the leader's word may be. */
void size_cache_lose(struct local *local);

/* A leader was elected that may lack committed records, so what earlier ones said is void. */
void size_cache_on_recovery(struct local *local);

void size_cache_on_status(struct local *local, struct slice payload);
void leader_status_encode(const struct local *local, struct buffer *payload);

void leader_probe_start(struct local *local);
void leader_probe_cancel(struct local *local);

void size_cache_forget_file(struct local *local, uint64_t file);
void size_cache_forget_all(struct local *local);
void size_cache_step(struct local *local);

/* handles.c */

struct handle {
    struct handle *prev, *next;
    struct local *local;
    uint64_t opened_file; /* What the kernel knows it by. */
    uint64_t file; /* What it reads: the same, until handles_move_on(). */
    uint64_t chain; /* What it writes. */
    bool write_only;
    uint32_t references; /* Its owner's, and one for each read or sync under way. */
    uint32_t sync_count; /* Under way. */
    struct appender *appender; /* NULL until it writes. */
    uint64_t read_end; /* It has been given bytes up to here. */
    bool stale; /* Some of them were taken back. */
};

void handle_release(struct handle *handle);
bool handles_hold(const struct local *local, uint64_t file);

/* Moves write-only handles from removed files to the live ones that they write to. */
void handles_move_on(struct local *local);

/* Marks the handles that have read more than this node's log now has. */
void handles_review(struct local *local);

/* Marks the handles on removed files, whose bytes go with the open log. */
void handles_lose_removed(struct local *local);

/* reads.c */

/* A request of the leader, with a reader's deadline and patience. One that is `lacking` has nothing
 * to fall back on, and waits longer. */
struct rpc rpc_to_leader(struct local *local, bool lacking);

/* repair.c */

/* Makes the replica suspect and starts fetching a good copy, unless the damage is known. */
void repair_begin(struct local *local, const struct damage *damage);

/* Damage that is met again gets a new round, however lately the last one ended. */
void repair_hurry(struct local *local);

/* Whether some damage is in a round of repair that a reader should wait for. */
bool repair_promising(const struct local *local);

/* Whether the replica must stay out of the protocol, because a peer may yet mend it. */
bool repair_pending(const struct local *local);

void repair_forget(struct local *local);
uint64_t repair_step(struct local *local);

/* scrub.c */

void scrub_on_request(struct local *local, node_id from, const struct request_message *request);

/* unclean_recovery.c */

/* Surveys the replicas of a leaderless partition and elects one, uncleanly if need be. `wanted`
 * may be 0. Ends as node_elect() says. */
void unclean_recovery_force(struct local *local, node_id wanted, struct call *call);

/* On the controller, holds the elections that need no one's consent. */
uint64_t unclean_recovery_step(struct local *local);

/* rpc_handlers.c */

void rpc_handlers_on_request(struct local *local, node_id from, const struct message *message);
