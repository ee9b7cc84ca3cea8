/* Opens a replica's log, flushes it in time, and keeps it out of the protocol while it may lack
 * records. The rest of replica/ calls it, and so do the node's registration and shutdown. */
#pragma once

#include "replication/base/call.h"

struct replica;

enum suspicion {
    SUSPICION_NONE,
    SUSPICION_UNTOLD, /* The controller has yet to hear of it. */
    SUSPICION_PROPOSED,
    SUSPICION_REGISTERING, /* It travels with the node's registration. */
};

struct replica_log {
    bool expected; /* The log should be on the disk already. */
    bool lacks_committed; /* By what peers said before this node registered. */
    bool broken; /* It must be opened again, which runs recovery. */
    uint64_t open_ms; /* When it was opened, or may next be. */
    uint64_t open_delay_ms;

    enum suspicion suspicion;
    struct call proposal;

    bool strict;
    uint64_t flush_leo; /* The LEO when a flush was last scheduled. */
    uint64_t flush_due_ms;
    uint64_t checkpoint_due_ms;

    uint64_t flush_count; /* The log's, when the present flush was first seen, */
    uint64_t flush_seen_ms; /* and the time; or 0. */
    bool overdue;
};

/* Returns the problem's code if the log cannot be opened now; it is tried again later. */
int replica_log_open(struct replica *replica, struct problem *problem);
void replica_log_close(struct replica *replica);

/* Drops what it has under way, and leaves the log open for reading. */
void replica_log_rest(struct replica *replica);

/* Takes the replica out of the protocol until the controller knows that it may lack records. */
void replica_log_suspect(struct replica *replica);

/* The same, and then opens the log again. */
void replica_log_break(struct replica *replica, const struct problem *problem);

/* The controller knows. */
void replica_log_on_told(struct replica *replica);

/* Whether the log is open, sound, and under no suspicion that is still to be told. */
bool replica_log_sound(const struct replica *replica);

/* Removes the log's files that the metadata knows to be gone. */
void replica_log_sweep(struct replica *replica);

/* Removes one such file. Its bytes stay for as long as the observer has it pinned. */
void replica_log_remove_file(struct replica *replica, uint64_t file);

/* Stores how far this node may have shown records that it lacks. The log must be open. */
void replica_log_set_shown_hw(struct replica *replica, uint64_t shown_hw);

uint64_t replica_log_step(struct replica *replica);
