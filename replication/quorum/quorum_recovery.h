/* Makes a stopped node the only voter of a quorum that has lost its majority for good, for
 * 'isrfs recover'.
 *
 * Raft cannot do that safely: entries that only the lost nodes held are gone. But if no survivor
 * has a later log than this node, every entry that any of them has applied is kept. They are asked
 * with a pre-vote, which answers just that and changes nothing. */
#pragma once

#include "replication/quorum/quorum_store.h"

enum quorum_opinion {
    QUORUM_NO_OPINION, /* The message was no answer. */
    QUORUM_CONSENTS,
    QUORUM_OBJECTS, /* It has a later log, or a leader. */
};

/* Opens the store and posts its whole log. One that has lost entries is refused. The store must be
 * closed even if this fails. */
int quorum_recovery_open(struct quorum_store *store, const struct quorum_options *options,
                         struct problem *problem);

/* The message to send to each survivor, and what a message from one says. */
void quorum_recovery_ask(const struct quorum_store *store, struct buffer *message);
enum quorum_opinion quorum_recovery_opinion(struct slice message);

/* Appends `command`, and makes the survivors stand-bys, both or neither. The node commits its whole
 * log when it next starts. */
int quorum_recovery_commit(struct quorum_store *store, nodeset survivors, struct slice command,
                           struct problem *problem);
