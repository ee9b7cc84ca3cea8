/* Commands on their way to the controller, from any part of the node. node/ steps this, and tells
 * it when the metadata or the controller has changed. */
#pragma once

#include "replication/base/call.h"
#include "replication/metadata/command.h"

struct runtime;

struct proposals {
    struct proposal *queue; /* Waiting for a slot. */
    struct proposal *slots[COMMAND_SLOTS];
    uint32_t count; /* In both. */
    uint64_t last_serial;
    bool outage; /* A user's command has waited in vain, and no controller was heard of since. */
};

/* Retries until the command is applied or the call interrupted. It never ends before it returns. */
void proposals_submit(struct runtime *runtime, const struct command *command, struct call *call);

/* The same for a user: it gives up after COMMAND_TIMEOUT_MS. */
void proposals_submit_bounded(struct runtime *runtime, const struct command *command,
                              struct call *call);

/* Whether so many are waiting that housekeeping should not add to them. */
bool proposals_crowded(const struct runtime *runtime);

/* This node's own copy of a command that is being applied, or NULL if no call waits for it. */
const struct command *proposals_awaited(const struct runtime *runtime,
                                        const struct command *applied);

void proposals_on_applied(struct runtime *runtime);
void proposals_resend(struct runtime *runtime);
uint64_t proposals_step(struct runtime *runtime);
