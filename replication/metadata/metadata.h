/* The cluster's metadata: nodes, partitions, settings and names. Every node holds all of it, and
 * changes it only by applying the quorum's commands in order. No I/O and no clock.
 *
 * Pointers into it are good until the next command is applied. Only node ids are reused. */
#pragma once

#include <uthash.h>

#include "replication/base/cluster.h"
#include "replication/metadata/former_names.h"
#include "replication/metadata/history.h"
#include "replication/metadata/import.h"
#include "replication/metadata/shares.h"

enum {
    NO_EPOCH = -1,
    COMMAND_SLOTS = 1024, /* How many commands one node may have under way, to share a sync. */
    COMMAND_SLOTS_FORMAT_1 = 32,
    PARTITION_ID_MAX = 36 * 36 * 36 * 36 * 36 - 1, /* Five characters in a directory's name. */
    LEADER_EPOCH_MAX = INT32_MAX - 1,
};

/* An inode number has 62 bits for it. Cursors take their ids from the same count. */
#define FILE_ID_MAX (((uint64_t)1 << 62) - 1)

/* The root's owner until someone changes it: whoever mounted it on each host. */
#define OWNER_MOUNTER UINT32_MAX

struct attributes {
    uint32_t mode; /* Permission bits only. */
    uint32_t uid;
    uint32_t gid;
    int64_t atime_ns;
    int64_t mtime_ns;
    int64_t ctime_ns;
};

static inline bool attributes_equal(const struct attributes *a, const struct attributes *b)
{
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
           a->atime_ns == b->atime_ns && a->mtime_ns == b->mtime_ns && a->ctime_ns == b->ctime_ns;
}

enum lock_mode { LOCK_NONE, LOCK_SHARED, LOCK_EXCLUSIVE };

/* How a file stood when it was rotated. It has taken no append since. */
struct rotation {
    uint64_t index; /* Of the command. */
    int64_t time_ms; /* The one in its name. */
    int64_t closed_ms; /* retention.ms counts from this. No older file's name affects it. */
    int32_t epoch; /* The leader's. */
    uint64_t size; /* All of it was committed. */
    uint64_t end_offset; /* Its records lie below this, and its successor's from here on. */
};

struct meta_file {
    uint64_t id;
    struct meta_partition *partition;
    char *name;
    struct attributes attributes;
    client_id client; /* The one that made it, or the first file of its chain; or 0. */
    uint64_t source_id, source_chain; /* Of the file that it was imported from, or 0. */
    struct former_names former_names;

    /* Appends do not pass through the metadata. So the mtime above holds only until the file grows
     * past this size, at which it was set. After that the last append's time is shown. */
    uint64_t mtime_size;

    /* HW had reached this when it was made, so a cursor need not look for its records below. */
    uint64_t created_offset;

    /* See rotation_chain.h. */
    uint64_t chain;
    uint64_t start_offset; /* Its records lie from here on: where its predecessor ended, or 0. */
    bool rotated;
    struct rotation rotation; /* If rotated. */
    struct meta_file *predecessor, *successor; /* The nearest that still exist, or NULL. */
    struct meta_file *older, *newer; /* In its partition's `rotated`. */

    UT_hash_handle by_id, by_name;
};

/* The replicas that a partition is to have, in order of preference. */
struct placement {
    uint32_t count;
    node_id nodes[REPLICAS_MAX];
};

/* What the cluster does about a partition's replicas by itself: see automatic_move.h. */
struct automatic_placement {
    /* The highest default replication.factor that held when it was made, or when a node was added
     * since. 0 if someone chose its replicas. */
    uint32_t factor;

    bool keeps_min_isr; /* Someone set its min.insync.replicas, so growing does not raise that. */
    uint64_t move_bytes; /* While an automatic move is under way: what it copies, at least 1. */
};

/* Who holds a partition and who leads it. election.c and move.c change it, and leadership_valid()
 * checks the rules that are stated here. */
struct leadership {
    uint32_t replica_count;
    node_id replicas[ASSIGNED_MAX]; /* In order of preference, and then a move's newcomers. */

    /* Per replica, the index of the command that last voided what was known of its log: its
     * node's registration, or its own suspicion. A leader counts only fetches that bear it. */
    uint64_t replica_epochs[ASSIGNED_MAX];

    node_id leader; /* In the ISR, or 0 when that is empty. */
    node_id successor; /* An ISR member to which the leader is asked to hand over, or 0. */
    node_id chosen; /* Elected by an operator: the lead does not return from it by itself. */
    int32_t leader_epoch; /* Only rises. NO_EPOCH before the first leader. */

    /* The latest epoch that may have begun without all committed records. At most leader_epoch. */
    int32_t unclean_epoch;

    /* Rises with any change here. A proposal bears the one that it was decided on, and is refused
     * if that is no longer the present one. */
    uint64_t partition_epoch;

    /* Three disjoint sets of replicas. The last two are empty while the ISR meets its minimum. */
    nodeset isr; /* In sync, and live. */
    nodeset elr; /* Eligible: they left an ISR that fell below its minimum, so lack nothing. */
    nodeset last_known; /* Would be in the ELR, but may have lost records. */

    /* The move under way: see move.h. Both are empty without one. */
    struct placement target;
    nodeset adding; /* Its newcomers. Never all the replicas. */
    struct automatic_placement automatic;

    nodeset dropped; /* Former replicas, which may delete what they hold. */
    nodeset unreconciled; /* Not in sync since an election that may have lost their records. */
};

struct meta_partition {
    uint32_t id;
    char *name;
    uint64_t created_index;
    struct attributes attributes;
    struct partition_settings settings; /* None is left at "0 until set". */
    struct leadership leadership;
    struct import import;
    uint64_t expired_offset; /* Where the last record ends that retention has removed. */
    struct meta_file *files; /* Hashed through by_name. */
    struct meta_file *rotated; /* A list, in the order of their rotation. */
    struct meta_cursor *cursors; /* Hashed through by_name. */
    struct budget cursor_shares; /* Derived from those: see shares.h. */
    uint32_t pending_removal_count; /* Derived from those: see cursor_files.h. */
    UT_hash_handle by_id, by_name;
};

/* How a command ended. Kept per slot, so that a command sent twice is applied once. */
struct outcome {
    uint64_t serial;
    uint32_t refusal; /* enum refusal */
    uint64_t id; /* What it created, or what already had the name. */
};

enum node_state {
    NODE_STOPPED, /* Never started, or shut down: only a new incarnation brings it back. */
    NODE_FENCED,
    NODE_LIVE,
};

struct meta_node {
    char address[ADDRESS_BYTES_MAX + 1];
    bool voter; /* As the quorum has committed it. */
    bool full; /* Its disk is down to the reserve. */
    enum node_state state;
    uint32_t incarnation; /* Counts its starts. */
    uint64_t storage_id; /* 0 until it first registers. */
    int64_t certificate_expiry_s;

    /* Its mount owns the outcomes and the locks, so a restart that resumes the mount keeps them. */
    uint64_t mount_id; /* 0 until it registers with one. */
    uint32_t outcome_count; /* The slots from here on are unused, and zero. */
    struct outcome outcomes[COMMAND_SLOTS];

    /* Rises whenever its locks are taken from it. A batch that was written under a lock bears the
     * value of that time, and leaders refuse any but the present one. */
    uint64_t fencing_token;
    uint32_t lock_grace_ms; /* Its lock.grace.ms. */
    uint64_t grace_index; /* While it is not live but keeps locks: where that began. Else 0. */

    /* A leaving node gets no new replica, and is shut out once it holds none. */
    bool leaving;
    node_id replacement; /* The member that takes over a leaving node's replicas, or 0 for any. */
    bool lost; /* It is leaving, and shut out already: it was replaced, or given up. */
    bool awaited; /* It was added, and has yet to register. */
    bool witness; /* It may vote, but holds no replica. */

    /* For placement; derived from the partitions. */
    uint32_t replica_count;
    uint32_t preferred_count;
};

struct metadata {
    uint64_t index; /* Of the last entry applied. */
    uint32_t next_partition_id;
    uint64_t next_file_id;
    struct attributes root;
    struct partition_settings defaults;

    node_id last_node_id; /* The highest that any node has had. */
    struct node_numbers numbers;
    nodeset members;
    nodeset voters; /* Derived. */
    nodeset live; /* Derived: the members that are NODE_LIVE. */
    nodeset full; /* Derived. */
    nodeset leaving; /* Derived. */
    nodeset lost; /* Derived. */
    nodeset awaited; /* Derived. */
    nodeset witnesses; /* Derived. */
    struct meta_node *nodes[NODES_MAX + 1]; /* By id; NULL unless a member. For 0, see view.h. */

    struct meta_partition *partitions; /* Hashed through by_id, in order of id. */
    struct meta_partition *partitions_by_name;
    struct meta_file *files; /* Hashed through by_id, in order of id. */
    struct meta_rotation_chain *chains; /* Derived. */
    struct meta_cursor *cursors; /* Hashed through by_id, in order of id. */
    struct meta_lock *locks;
    struct meta_client *clients; /* Hashed by id, oldest first. */
    struct meta_session *sessions;
    struct history history;
    struct shares shares; /* Derived. */
};

struct metadata *metadata_new(const struct cluster *cluster);
void metadata_free(struct metadata *metadata);

/* Each returns NULL if there is none. */
struct meta_partition *metadata_partition(const struct metadata *metadata, uint32_t id);
struct meta_partition *metadata_partition_named(const struct metadata *metadata, const char *name);
struct meta_file *metadata_file(const struct metadata *metadata, uint64_t id);
struct meta_file *metadata_file_named(const struct meta_partition *partition, const char *name);

/* The defaults as a partition made now would get them, with `replica_count` replicas, or with the
 * default number if that is 0. */
struct partition_settings metadata_defaults(const struct metadata *metadata,
                                            uint32_t replica_count);

/* Kafka's rule, and no leading dot. */
bool metadata_valid_partition_name(const char *name);

/* Anything that Linux allows, but for the names of the virtual directories. */
bool metadata_valid_file_name(const char *name);

static inline node_number metadata_number(const struct metadata *metadata, node_id id)
{
    return node_numbers_get(&metadata->numbers, id);
}

static inline node_number metadata_last_number(const struct metadata *metadata)
{
    return node_numbers_highest(&metadata->numbers, roster_ids(metadata->last_node_id));
}

static inline bool metadata_has_member(const struct metadata *metadata, node_number number)
{
    return nodeset_has(metadata->members, node_id_of(number)) &&
           metadata_number(metadata, node_id_of(number)) == number;
}

static inline struct numbers_text metadata_nodes_text(const struct metadata *metadata, nodeset set)
{
    return node_numbers_text(&metadata->numbers, set);
}

static inline nodeset metadata_staying(const struct metadata *metadata)
{
    return metadata->members & ~metadata->leaving;
}

/* The members that may be given replicas. */
static inline nodeset metadata_hosts(const struct metadata *metadata)
{
    return metadata_staying(metadata) & ~metadata->witnesses;
}

/* Those of them that have started, on which new partitions are placed. There is always one. */
static inline nodeset metadata_settled(const struct metadata *metadata)
{
    return metadata_hosts(metadata) & ~metadata->awaited;
}

nodeset placement_set(const struct placement *placement);
nodeset leadership_replicas(const struct leadership *leadership);

/* Whether it keeps the rules in struct leadership that need no other metadata to check. */
bool leadership_valid(const struct leadership *leadership);

/* A node's place in the assignment, or -1. */
int leadership_slot(const struct leadership *leadership, node_id id);

/* min.insync.replicas, capped at the number of replicas other than newcomers. */
uint32_t metadata_min_isr(const struct meta_partition *partition);

/* Whether too few replicas have room on their disks for the partition to take writes. */
bool metadata_out_of_space(const struct metadata *metadata, const struct meta_partition *partition);

/* For the state machine and snapshots. These keep the tables and the derived fields in step. */
struct meta_node *metadata_add_node(struct metadata *metadata, node_id id);
void metadata_remove_node(struct metadata *metadata, node_id id);
void metadata_derive_node_sets(struct metadata *metadata);

/* Adds an assignment to the nodes' counts, or with a `sign` of -1 takes it off. */
void metadata_count_replicas(struct metadata *metadata, const struct leadership *leadership,
                             int sign);

/* Both take over a new structure, filled in but for its name. */
void metadata_add_partition(struct metadata *metadata, struct meta_partition *partition,
                            const char *name);
void metadata_add_file(struct metadata *metadata, struct meta_file *file, const char *name);

void metadata_rename_file(struct meta_file *file, const char *name);
void metadata_remove_file(struct metadata *metadata, struct meta_file *file);
void metadata_remove_partition(struct metadata *metadata, struct meta_partition *partition);
