/* What a node has promised in elections. quorum_store.c keeps it. No peer can restore it, so it is
 * kept twice, in vote.1 and vote.2. They are overwritten and synced one after the other, so a crash
 * tears at most one, and nothing is promised until both are done. */
#pragma once

#include "replication/quorum/quorum_log.h"

enum { QUORUM_VOTE_COPIES = 2 };

struct quorum_vote {
    node_id self;
    uint64_t term;
    node_id candidate; /* Who has our vote in `term`, or 0. */

    /* Zero, unless entries were lost. Then the log once reached at most this far, and the node
     * votes as if it still did. */
    struct quorum_position floor;

    /* Every node that the log has named as a voter, lost entries included. Once any has lost its
     * vote this says nothing of who votes now, and has every bit set. */
    nodeset voters_ever;
};

/* Sets bit n - 1 of `unsound` if copy n is missing or damaged. Gives -ENOENT if both are missing,
 * and otherwise -EBADMSG if both are unsound; with these two it leaves `problem` alone. */
int quorum_vote_load(struct disk *disk, const char *directory, struct quorum_vote *vote,
                     uint32_t *unsound, struct problem *problem);

/* Makes the copies in `unsound` afresh. */
int quorum_vote_create(struct disk *disk, const char *directory, struct quorum_vote vote,
                       uint32_t unsound, struct problem *problem);

/* Both copies must be sound. */
int quorum_vote_save(struct disk *disk, const char *directory, struct quorum_vote vote,
                     struct problem *problem);
