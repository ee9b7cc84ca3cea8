/* Commands on their way to the controller, from any part of the node. node/ steps this, and tells
 * it when the metadata or the controller has changed.
 *
 * Each command takes one of this node's slots in the metadata, and is sent again until its serial
 * number shows there with an outcome. So it is applied once, however often it arrives. All that are
 * in slots travel together, so a command for each of 10,000 partitions takes few syncs. */
#pragma once

#include "replication/base/call.h"
#include "replication/runtime/saved_commands.h"

struct runtime;

struct proposals {
    struct proposal *queue; /* Waiting for a slot. */
    struct proposal *sent; /* Those that have one, with the longest unanswered first. */
    struct proposal *bounded; /* Those of either kind that time out, oldest first. */
    struct proposal *slots[COMMAND_SLOTS]; /* Each one's `command.slot` is its index here. */
    uint32_t taken_below; /* No lower slot is free. */
    uint32_t count; /* In the queue and the slots together. */
    uint64_t last_serial;
    bool outage; /* A user's command has timed out, and nothing has been applied since. */
    struct saved_commands saved; /* The client opens and frees it. */
};

/* Copies the command, and retries until it is applied or the call is interrupted. Unless it has a
 * unique, the call never ends before this returns. */
void proposals_submit(struct runtime *runtime, const struct command *command, struct call *call);

/* The same for a user's command. It gives up after proposals_timeout_ms(), and fails at once if the
 * node is stopping or an earlier one has timed out and there is still no controller. */
void proposals_submit_bounded(struct runtime *runtime, const struct command *command,
                              struct call *call);

/* How long a user waits for a command, with disks as slow as they now are. */
uint64_t proposals_timeout_ms(const struct runtime *runtime);

/* Whether so many are waiting that housekeeping should not add to them. */
bool proposals_backlogged(const struct runtime *runtime);

/* Whether a system call here waits for a command that is being applied, and will raise its inotify
 * event. */
bool proposals_kernel_notifies(const struct runtime *runtime, const struct command *applied);

/* Ends the calls whose outcomes now show in the metadata. `applied` is NULL after a snapshot. */
void proposals_on_applied(struct runtime *runtime, const struct command *applied);

/* A client's session has ended, so the outcomes of those that were sent will never be known. */
void proposals_abandon(struct runtime *runtime);

void proposals_resend(struct runtime *runtime);
uint64_t proposals_step(struct runtime *runtime);
