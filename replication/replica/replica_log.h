/* Opens a replica's log, flushes it in time, and keeps it out of the protocol while it may lack
 * records. The rest of replica/ calls it, and so do the node's registration and shutdown. */
#pragma once

#include "replication/base/call.h"

struct replica;

/* A log is suspect if it may have lost records. This says how far the report of that has got. */
enum suspicion {
    SUSPICION_NONE,
    SUSPICION_UNREPORTED, /* The controller has yet to be told. */
    SUSPICION_PROPOSED, /* A COMMAND_SUSPECT is under way. */
    SUSPICION_REGISTERING, /* It travels with the node's registration. */
};

struct replica_log {
    bool expected; /* The log should be on the disk already. */
    uint64_t dropped_index; /* A stray log goes once the applied index on the disk is this high. */
    bool lacks_committed; /* By what peers said before this node registered. */
    bool broken; /* It must be opened again, which runs recovery. */
    uint64_t open_ms; /* When it was opened, or may next be. */
    uint64_t open_delay_ms; /* The back-off between tries. */

    enum suspicion suspicion;
    struct call proposal;

    bool strict; /* flush.ms is 0, as last passed to the log. */
    uint64_t flush_due_ms; /* 0 if none is scheduled. */
    uint64_t checkpoint_due_ms; /* Likewise. */
};

/* Returns the problem's code if the log cannot be opened now; it is tried again later. */
int replica_log_open(struct replica *replica, struct problem *problem);
void replica_log_close(struct replica *replica);

/* Cancels its proposal and its timers, and leaves the log open for reading. */
void replica_log_cancel_work(struct replica *replica);

/* Takes the replica out of the protocol until the controller knows that it may lack records. */
void replica_log_mark_suspect(struct replica *replica);

/* Reports the problem and does the same. Later the log is reopened, which runs recovery. */
void replica_log_break(struct replica *replica, const struct problem *problem);

/* The metadata now records that the log was suspect, so it may take part again. */
void replica_log_clear_suspect(struct replica *replica);

/* Whether the log is open, has not failed, and is not suspect. */
bool replica_log_healthy(const struct replica *replica);

/* Removes the log's files that the metadata knows to be gone. */
void replica_log_sweep(struct replica *replica);

/* Removes one such file. Its bytes stay for as long as the observer has it pinned. */
void replica_log_remove_file(struct replica *replica, uint64_t file);

/* Stores how far this node may have shown records that it lacks. The log must be open. */
void replica_log_set_shown_hw(struct replica *replica, uint64_t shown_hw);

uint64_t replica_log_step(struct replica *replica);
