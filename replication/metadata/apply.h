/* The metadata's state machine. Each node passes it the quorum's committed commands, and the same
 * commands in the same order give the same state. */
#pragma once

#include "replication/metadata/command.h"

enum change_result { CHANGE_IGNORED, CHANGE_REFUSED, CHANGE_DONE };

/* What is still needed of a file once it has left the metadata. */
struct removed_file {
    uint64_t id;
    uint64_t chain;
    struct attributes attributes;
    uint64_t start_offset;
    uint64_t end_offset; /* Its rotation's; 0 if it was live. */
};

/* What a command touched, so that a node need not look at everything else. */
struct change {
    bool every_partition; /* Nodes came, went or filled up. */
    uint32_t partition; /* Made, changed or removed; or 0. */
    struct removed_file removed; /* From that partition. Its id is 0 if none was. */
    uint64_t named_file; /* It was made or renamed, so cursors may have gained it; or 0. */
    uint64_t lock; /* The subject of a lock that changed, or a cursor that was reset; or 0. */
    bool every_lock;
    client_id client; /* It was added, changed or removed; or 0. */
    bool repeatable; /* A step of an import that rests on nothing that a client cannot see. */
    enum change_result result;
};

/* Applies entry `index`. The outcome goes into the slot of the command's origin. A repeat, or a
 * command from an earlier incarnation, changes nothing; nor does one that is refused. */
struct change metadata_apply(struct metadata *metadata, uint64_t index,
                             const struct command *command);

/* For a client's view: does what a command did on the nodes. Its result says whether it could. */
struct change metadata_repeat(struct metadata *metadata, const struct command *command);
