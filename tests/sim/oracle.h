/* What the simulator knows to be true, and checks the nodes against.
 *
 *   1. Every committed record is in the log of every ISR and ELR member that is not suspect.
 *   2. Replicas agree below their HWs.
 *   3. What a mount has shown never changes or shrinks.
 *   4. A writer's lines appear once, whole and in order; refused ones never.
 *   5. An epoch has one leader, and an offset in it one batch.
 *
 * The first three are waived only across an unclean election that someone allowed, or for records
 * that every in-sync replica lost: to a power cut if they were never synced, or else to damage. */
#pragma once

#include <uthash.h>

#include "replication/log/log.h"
#include "tests/sim/machine.h"

/* How a record that was once committed came to be outside the history. */
enum loss { LOSS_NONE, LOSS_TO_POWER, LOSS_EVEN_IF_SYNCED };

/* A batch that some log has held. There is one for each epoch and base offset. */
struct stored_batch {
    uint64_t key;
    struct batch batch;
    struct slice payload; /* Empty if its file was removed before any log stored it. */
    uint64_t created_us;
    bool tentative; /* Its only append failed, but may have reached the disk. */
    bool committed; /* Some replica's HW has passed it. */
    bool synced; /* A writer was told that it is on every in-sync replica's disk. */
    bool in_history;
    enum loss loss;
    UT_hash_handle hh;
};

struct batch_list {
    struct stored_batch **items;
    size_t count, capacity;
};

/* What one replica holds, whether or not its node runs. */
struct replica_model {
    struct partition_model *partition;
    struct machine *machine;
    struct log *log; /* NULL unless open. */
    struct batch_list batches;
    size_t agreed; /* This many batches are known to be the history's first. */
    size_t committed; /* This many are below its HW. */
    uint64_t opened_us;
    uint64_t flushed; /* What its log claimed when it was last closed. */

    /* It came back without all that it held. It is suspect until the controller has heard of that.
     */
    bool came_back_short;
    uint32_t short_start_count; /* The `start_count` of the process that found out. */

    bool damaged;
    size_t damaged_count; /* The most batches that it held when a bit flipped. */
};

struct epoch_leader {
    int32_t epoch;
    node_id leader;
    uint32_t start_count; /* Of the leader's machine. */
};

/* All about one partition. It outlives the partition. */
struct partition_model {
    struct oracle *oracle;
    uint32_t id;
    char *name;
    bool removed;
    struct leadership leadership;
    struct partition_settings settings;
    uint64_t settings_index; /* Of the command that last changed them. */
    bool ever_framed_by_write;

    struct stored_batch *batches; /* Hashed. */
    struct batch_list history; /* The committed batches. */
    struct replica_model replicas[MACHINES_MAX + 1];
    struct buffer epoch_leaders; /* struct epoch_leader */

    /* The replicas that must hold every committed batch: the last ISR that met its minimum, and
     * those who have joined since. */
    nodeset responsible;

    uint32_t unclean_requests; /* Under way. */
    bool unclean_requested; /* Since the last election. */

    /* Leaders of earlier epochs than these may commit what the present one never had. */
    int32_t recovered_epoch, unclean_epoch;
    node_id recovered_leader;
    struct partition_model *next;
    UT_hash_handle hh;
};

/* All about one file. It outlives the file. */
struct file_model {
    uint64_t id;
    uint64_t chain;
    struct partition_model *partition;
    bool removed;
    bool ended; /* Its rotation chain has no live file. */
    struct buffer content; /* According to the history. */
    struct batch_list committed; /* Lost ones too. */
    uint64_t longest;
    uint64_t taken_back_from; /* The lowest position of any lost record, or NEVER. */
    uint64_t shown[HOSTS_MAX + 1]; /* The size that each mount has shown. */
    uint64_t recorded[HOSTS_MAX + 1]; /* The same, while its log could be written. */
    UT_hash_handle hh;
};

struct oracle {
    struct world *world;
    struct metadata *metadata; /* With every committed command applied. */
    struct buffer entries; /* For oracle_metadata.c. */
    uint64_t node_state_index[NODES_MAX + 1]; /* The entry that last fenced or let in each node. */
    struct partition_model *partitions, *partitions_by_id;
    struct file_model *files;
    uint32_t kept_file_count; /* Those that are not removed. */
    struct buffer fragments; /* For lines.c. */
    struct buffer cursor_files; /* For oracle_cursors.c. */
    bool changed; /* Since the last check. */
    bool free_text; /* A script has written bytes that are not fragments. */
};

struct oracle *oracle_new(struct world *world);
void oracle_free(struct oracle *oracle);

/* Each returns NULL if there never was one. */
struct partition_model *oracle_partition(const struct oracle *oracle, uint32_t partition_id);
struct file_model *oracle_file(const struct oracle *oracle, uint64_t file);

/* Checks what is not checked as it happens. */
void oracle_check(struct oracle *oracle);

/* Whether the ISR is below its minimum, so that reads need not be fresh. A short
 * replica.lag.time.max.ms can bring that about before any fault has. */
bool oracle_in_outage(const struct partition_model *partition);

/* A bit has flipped in a node's replica of the partition whose name is the first `size` bytes. */
void oracle_damage(struct oracle *oracle, node_id id, const char *name, size_t size);

/* Whether these replicas are the ISR, and each holds the history, below its HW, and no more. */
bool oracle_in_sync(const struct partition_model *partition, nodeset replicas);

void batch_list_push(struct batch_list *chain, struct stored_batch *stored);
