/* What has become of the commands of the requests that a mount has yet to answer, so that each is
 * applied once although a restart repeats its request. proposals.c calls it.
 *
 * A command's slot and serial are in the ledger before it is sent, and its outcome before the slot
 * is used again. The next node registers with the same mount, which keeps the outcomes in the
 * metadata and fences what was still on its way. From then on it knows of each command whether it
 * was applied. */
#pragma once

#include "replication/base/ledger.h"
#include "replication/metadata/command.h"

enum command_fate {
    FATE_UNSENT,
    FATE_SENT,
    FATE_APPLIED,
    FATE_UNKNOWN, /* It was sent, and given up. */
};

struct saved_command {
    enum command_fate fate;
    uint32_t slot;
    struct outcome outcome; /* Its serial once it is sent, and the rest once it is applied. */

    /* Private. */
    struct saved_commands *saved;
    uint64_t key;
    uint64_t unique;
    uint64_t subject; /* Tells it from its request's other commands, unless they are alike. */
    uint64_t session_token; /* A client's, under which it was sent; or 0. */
    bool kernel_notifies;
    bool unclaimed; /* The last node left it, and it has not been submitted again. */
    bool held; /* By a proposal. */
    bool forgotten; /* It only lasts while it is held. */
    struct saved_command *prev, *next;
};

struct saved_commands {
    struct ledger *ledger; /* With NULL nothing is saved. */
    uint32_t kind;
    uint64_t last_key;
    struct saved_request *requests; /* Hashed by unique. */
};

/* Reads what the last node left under `kind`. */
void saved_commands_open(struct saved_commands *saved, struct ledger *ledger, uint32_t kind);
void saved_commands_free(struct saved_commands *saved);

/* The request is being repeated, so its commands outlast saved_commands_resumed(). */
void saved_commands_keep(struct saved_commands *saved, uint64_t unique);
void saved_commands_resumed(struct saved_commands *saved);

/* Whether a command of the request has been sent, by this node or the last. */
bool saved_commands_any(const struct saved_commands *saved, uint64_t unique);

/* Whether an earlier node sent this command, for a system call that raises its inotify event. */
bool saved_commands_kernel_notifies(const struct saved_commands *saved,
                                    const struct command *applied);

/* The request has been answered. */
void saved_commands_forget(struct saved_commands *saved, uint64_t unique);

/* The registration has been applied, and `own` is this node in the metadata. What was sent before
 * is now either applied or as good as unsent, unless its outcome has gone with a session. */
void saved_commands_settle(struct saved_commands *saved, const struct meta_node *own);

/* The record that the last node left of this command, or else a new one; NULL if `unique` is 0 or
 * there is no ledger. It lasts until saved_command_release(). */
struct saved_command *saved_commands_hold(struct saved_commands *saved, uint64_t unique,
                                          const struct command *command);

/* These take NULL too. */
void saved_command_sent(struct saved_command *record, const struct command *command);
void saved_command_applied(struct saved_command *record, struct outcome outcome);
void saved_command_release(struct saved_command *record);
