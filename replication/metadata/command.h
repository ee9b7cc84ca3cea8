/* The commands that change the metadata, their encoding, and the reasons for refusing one. */
#pragma once

#include "replication/base/codec.h"
#include "replication/metadata/metadata.h"

/* These numbers are stored: add new ones at the end. Each lists the fields that it uses. */
enum command_type {
    /* What users ask for. */
    COMMAND_CREATE_PARTITION, /* name, attributes, patch, replicas (none: the cluster chooses) */
    COMMAND_REMOVE_PARTITION, /* name */
    COMMAND_CONFIGURE, /* partition (0: the defaults), patch */
    COMMAND_CREATE_FILE, /* partition, name, attributes */
    COMMAND_REMOVE_FILE, /* partition, name */
    COMMAND_RENAME_FILE, /* partition, name, new_name, replace */
    COMMAND_SET_ATTRIBUTES, /* file, else partition, else the root; changed, attributes, size */
    COMMAND_REASSIGN, /* partition, replicas, balancing: begins or changes a move */
    COMMAND_PREFER_LEADER, /* partition, node: asks the leader to hand over to it */

    /* What nodes say of themselves and each other. */
    /* storage_id, certificate_expiry_s, rebooted, exceptions, mount_id, lock_grace_ms */
    COMMAND_REGISTER,
    COMMAND_SET_NODE_STATE, /* node, node_incarnation, state, restarting */
    COMMAND_SET_EXPIRY, /* certificate_expiry_s */
    COMMAND_SET_FULL, /* full */
    COMMAND_DRAIN, /* partition: moves it off the nodes that are leaving */

    /* What replicas say of a partition. All but the last compare `partition_epoch`. */
    COMMAND_ALTER_ISR, /* partition, partition_epoch, isr */
    COMMAND_HAND_OVER, /* partition, partition_epoch, node: the next leader, or itself */
    /* A leader from outside ISR and ELR, with its HW and its last epoch. */
    COMMAND_ELECT_RECOVERED, /* partition, partition_epoch, node, unclean, offset, epoch */
    COMMAND_FINISH_MOVE, /* partition, partition_epoch: drops the old replicas */
    COMMAND_SUSPECT, /* partition */

    /* What a leader does to its partition's files. */
    COMMAND_ROTATE_FILE, /* partition, partition_epoch, file, size, offset: its end */
    COMMAND_EXPIRE_FILE, /* partition, partition_epoch, file: removes a rotated one */

    /* Locks and cursors. Here `file` is a rotation chain, or for a lock also a cursor's id. */
    COMMAND_LOCK, /* file, lock_mode, queue: all that the origin now wants of that lock */
    COMMAND_CREATE_CURSOR, /* partition, name, file, attributes, new_name: the one to follow */
    COMMAND_MOVE_CURSOR, /* partition, name, offset, epoch, fencing_token */
    COMMAND_SET_CURSOR, /* partition, name, offset, epoch: whoever holds it */
    COMMAND_REMOVE_CURSOR, /* partition, name */

    /* Membership. Users ask for the first two. */
    COMMAND_ADD_NODE, /* node, lap: the next number; address; replaced: a dead node, or 0; witness
                       */
    COMMAND_REMOVE_NODE, /* node, lap: makes it leave */
    COMMAND_RECORD_STORAGE, /* node, storage_id: that of a newcomer */
    COMMAND_EXPEL_NODE, /* node: one that has nothing left to hand over */
    COMMAND_RECOVER, /* lost */

    /* From the leader, for cursors. `offset` is where the file ended, or 0 if not known. */
    COMMAND_END_REMOVED_FILE, /* partition, partition_epoch, file, offset, size: its LEO */

    /* From the controller, once a node has been away for its lock.grace.ms. */
    COMMAND_END_GRACE, /* node, grace_index: takes its locks */

    /* Clients. Users ask for the first three. A client's COMMAND_REGISTER begins its session. */
    COMMAND_ADD_CLIENT, /* name, target: its id; rules, certificate_expiry_s */
    COMMAND_SET_CLIENT, /* name, rules */
    COMMAND_REMOVE_CLIENT, /* name */
    COMMAND_END_SESSION, /* target, mount_id, session_token, producers */

    /* From a leader: begins an automatic move. `size` is what a replica takes on a disk. */
    COMMAND_ADD_REPLICA, /* partition, partition_epoch, node, replaced, size, room_bytes */

    /* From `isrfs mirror` and `isrfs restore`: see manifest.h. */
    COMMAND_IMPORT, /* partition, name, file, import_step */

    COMMAND_MOVE_NODE, /* node, lap, address. Users ask for it. */

    COMMAND_TYPE_COUNT,
};

enum attribute {
    ATTRIBUTE_MODE = 1 << 0,
    ATTRIBUTE_UID = 1 << 1,
    ATTRIBUTE_GID = 1 << 2,
    ATTRIBUTE_ATIME = 1 << 3,
    ATTRIBUTE_MTIME = 1 << 4,
};

#define UID_NONE UINT32_MAX

enum { ENDED_PRODUCERS_BYTES_MAX = 12 * KIB };

struct command {
    enum command_type type;

    /* Release 1.0.0 logged it. It keeps the outcome that it had then, because one node may replay
     * it while another holds its result in a snapshot. */
    bool format_1;

    /* Not stored. A system call waits for it, and raises its inotify event on that host. */
    bool kernel_notifies;

    /* Not stored. The nodes have applied it, and a client repeats that on its view. */
    bool accepted;

    /* For a client's command, the node that takes it fills in the first two from the link, and
     * `origin` is 0. */
    client_id client;
    uint64_t mount_id;
    uint64_t session_token; /* The session's fencing token. */

    /* The proposing node fills these in. */
    node_id origin;
    uint32_t origin_lap;
    uint32_t incarnation;
    uint32_t slot;
    uint64_t serial; /* Rises within an incarnation. */
    int64_t time_ns;
    int64_t margin_ms; /* How much later it may be, if clocks disagree. Only a rotation has it. */

    uint32_t uid; /* Who asks for it, or UID_NONE. Every type has it. */

    /* Whose share must have room for the partition, file, cursor or lock that it adds. For the
     * mounting user it is root's. */
    holder_id share_holder;

    uint32_t partition;
    uint64_t file;
    char name[FILE_NAME_BYTES_MAX + 1];
    char new_name[FILE_NAME_BYTES_MAX + 1];
    bool replace; /* A file that has the new name is removed. Release 1.0.0 never did that. */
    struct attributes attributes; /* Creation uses the mode and the owner. */
    uint32_t changed; /* enum attribute bits */
    uint64_t size; /* The file's at this moment, if it is rotated or its mtime is set. */
    uint64_t offset;
    int32_t epoch;
    enum lock_mode lock_mode;
    bool queue;
    struct settings_patch patch;
    uint32_t replica_count;
    node_id replicas[REPLICAS_MAX];
    bool balancing; /* `isrfs rebalance` picked them, which does not count as choosing. */
    uint64_t room_bytes;

    node_id node;
    uint32_t lap;
    uint32_t node_incarnation;
    enum node_state state;
    bool restarting; /* It stops, but its mount goes on. */
    bool full;
    bool unclean;

    /* What the sender's decision rests on. The fencing token is for COMMAND_MOVE_CURSOR: the index
     * at which the cursor was taken. */
    union {
        uint64_t partition_epoch;
        uint64_t fencing_token;
        uint64_t grace_index;
    };

    nodeset isr;
    char address[ADDRESS_BYTES_MAX + 1];
    node_id replaced;
    bool witness; /* Unused with `replaced`: the newcomer is what that node was. */
    nodeset lost;

    client_id target;
    uint64_t storage_id;
    uint32_t lock_grace_ms;
    int64_t certificate_expiry_s;
    bool rebooted; /* Whether the node's replicas are suspect, */
    union {
        struct slice exceptions; /* but for these 32-bit partition ids, where it is the reverse. */
        struct slice rules; /* As in rules.h. */
        struct slice import_step;
        struct slice producers; /* That have ended, each as a partition's id 32 and its own 64. */
    };
};

/* These numbers are stored: add new ones at the end. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_OUTDATED,
    REFUSAL_NO_PARTITION,
    REFUSAL_NO_FILE,
    REFUSAL_EXISTS,
    REFUSAL_WOULD_REPLACE,
    REFUSAL_NOT_EMPTY,
    REFUSAL_DELETE_DISABLED,
    REFUSAL_PARTITION_NAME,
    REFUSAL_FILE_NAME,
    REFUSAL_PARTITION_LIMIT,
    REFUSAL_FILE_LIMIT,
    REFUSAL_REPLICAS,
    REFUSAL_TOO_FEW_NODES,
    REFUSAL_FACTOR_DIFFERS,
    REFUSAL_NOT_REPLICA,
    REFUSAL_NOT_IN_SYNC,
    REFUSAL_DISK_FULL,
    REFUSAL_NODE_LEAVING,
    REFUSAL_MOVE_TOO_WIDE,
    REFUSAL_LOCK_LIMIT,
    REFUSAL_NO_CURSOR,
    REFUSAL_CURSOR_NAME,
    REFUSAL_CURSOR_LIMIT,
    REFUSAL_DEPOSED,
    REFUSAL_NO_NODE,
    REFUSAL_NODE_LIMIT,
    REFUSAL_ADDRESS,
    REFUSAL_ADDRESS_TAKEN,
    REFUSAL_NODE_UP,
    REFUSAL_HAS_REPLACEMENT,
    REFUSAL_LAST_NODE,
    REFUSAL_MAJORITY,
    REFUSAL_LAST_REPLICA,
    REFUSAL_ID_LIMIT,
    REFUSAL_EPOCH_LIMIT,
    REFUSAL_WITNESS,
    REFUSAL_STICKY,
    REFUSAL_ROTATED,
    REFUSAL_PARTITION_SHARE,
    REFUSAL_FILE_SHARE,
    REFUSAL_CURSOR_SHARE,
    REFUSAL_LOCK_SHARE,
    REFUSAL_DENIED,
    REFUSAL_LOCK_DENIED,
    REFUSAL_FOREIGN_CURSOR,
    REFUSAL_NO_CLIENT,
    REFUSAL_CLIENT_NAME,
    REFUSAL_CLIENT_EXISTS,
    REFUSAL_CLIENT_LIMIT,
    REFUSAL_CLIENT_REMOVED,
    REFUSAL_RULES,
    REFUSAL_SESSION_LIMIT,
    REFUSAL_RETENTION_LOCKED,
    REFUSAL_LOCKED_SETTING,
    REFUSAL_LOCK_WITH_BYTES,
    REFUSAL_LINK_LIMIT,
    REFUSAL_MIRROR,
    REFUSAL_UNFINISHED,
    REFUSAL_NOT_IMPORTING,
    REFUSAL_IMPORT_STEP,
    REFUSAL_CURSOR_FILE_LIMIT,
    REFUSAL_COUNT,
};

static inline bool command_from_user(enum command_type type)
{
    return type <= COMMAND_PREFER_LEADER || type == COMMAND_IMPORT ||
           type == COMMAND_CREATE_CURSOR || type == COMMAND_SET_CURSOR ||
           type == COMMAND_REMOVE_CURSOR || type == COMMAND_ADD_NODE ||
           type == COMMAND_REMOVE_NODE || type == COMMAND_MOVE_NODE || type == COMMAND_ADD_CLIENT ||
           type == COMMAND_SET_CLIENT || type == COMMAND_REMOVE_CLIENT;
}

/* Whose certificate its sender had: a node's number or a client's id. */
static inline uint32_t command_sender(const struct command *command)
{
    return command->client ? command->client : node_number_at(command->origin, command->origin_lap);
}

void command_encode(const struct command *command, struct buffer *output);

/* Returns 0, -EPROTONOSUPPORT (an unknown format version) or -EPROTO. `exceptions` points into
 * `input`. */
int command_decode(struct slice input, struct command *command);

/* Puts a refusal into words, and returns its negative errno. */
int refusal_explain(enum refusal refusal, struct problem *problem);

/* Parts that snapshots share with commands. */
void command_code_attributes(struct codec *codec, struct attributes *attributes);
void command_code_outcome(struct codec *codec, struct outcome *outcome);
void command_code_patch(struct codec *codec, struct settings_patch *patch);
