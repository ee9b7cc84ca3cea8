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
struct record {
    uint64_t key;
    struct batch batch;
    struct slice payload; /* Empty if its file was removed before any log stored it. */
    uint64_t born_us;
    bool tentative; /* Its only append failed, but may have reached the disk. */
    bool committed; /* Some replica's HW has passed it. */
    bool synced; /* A writer was told that it is on every in-sync replica's disk. */
    bool in_history;
    enum loss loss;
    UT_hash_handle hh;
};

struct chain {
    struct record **records;
    size_t count, capacity;
};

/* What one replica holds, whether or not its node runs. */
struct shadow {
    struct ledger *ledger;
    struct machine *machine;
    struct log *log; /* NULL unless open. */
    struct chain chain;
    size_t agreed; /* This many records are known to be the history's first. */
    size_t committed; /* This many are below its HW. */
    uint64_t opened_us;
    uint64_t flushed; /* What its log claimed when it was last closed. */

    /* It came back without all that it held. It is suspect until it has had its say. */
    bool bereft;
    uint32_t bereft_start; /* The `start_count` of the process that found out. */

    bool damaged;
    size_t damaged_count; /* The most records that it held when a bit flipped. */
};

struct reign {
    int32_t epoch;
    node_id leader;
    uint32_t start_count; /* Of the leader's machine. */
};

/* All about one partition. It outlives the partition. */
struct ledger {
    struct oracle *oracle;
    uint32_t id;
    char *name;
    bool removed;
    struct leadership leadership;
    struct partition_settings settings;
    uint64_t settings_index; /* Of the command that last changed them. */
    bool ever_framed_by_write;

    struct record *records; /* Hashed. */
    struct chain history; /* The committed records. */
    struct shadow shadows[MACHINES_MAX + 1];
    struct buffer reigns; /* struct reign */

    /* The last ISR that met its minimum, and those who have joined since. */
    nodeset guardians;

    uint32_t unclean_requests; /* Under way. */
    bool unclean_requested; /* Since the last election. */

    /* Leaders of earlier epochs than these may commit what the present one never had. */
    int32_t revived_epoch, unclean_epoch;
    node_id revived_leader;
    struct ledger *next;
};

/* All about one file. It outlives the file. */
struct file_truth {
    uint64_t id;
    uint64_t chain;
    struct ledger *ledger;
    bool removed;
    bool ended; /* Its lineage has no live file. */
    struct buffer content; /* According to the history. */
    struct chain committed; /* Lost ones too. */
    uint64_t longest;
    uint64_t taken_back_from; /* The lowest position of any lost record, or NEVER. */
    uint64_t shown[MACHINES_MAX + 1]; /* The size that each mount has shown. */
    uint64_t recorded[MACHINES_MAX + 1]; /* The same, while its log could be written. */
    UT_hash_handle hh;
};

struct oracle {
    struct world *world;
    struct metadata *metadata; /* With every committed command applied. */
    struct buffer entries; /* For census.c. */
    uint64_t node_state_index[NODES_MAX + 1]; /* The entry that last fenced or let in each node. */
    struct ledger *ledgers;
    struct file_truth *files;
    struct buffer fragments; /* For lines.c. */
    struct buffer bearers; /* For bearers.c. */
    bool changed; /* Since the last check. */
    bool free_text; /* A script has written bytes that are not fragments. */
};

struct oracle *oracle_new(struct world *world);
void oracle_free(struct oracle *oracle);

/* Each returns NULL if there never was one. */
struct ledger *oracle_ledger(const struct oracle *oracle, uint32_t partition);
struct file_truth *oracle_file(const struct oracle *oracle, uint64_t file);

/* Checks what is not checked as it happens. */
void oracle_check(struct oracle *oracle);

/* A bit has flipped in a node's replica of the partition whose name is the first `size` bytes. */
void oracle_damage(struct oracle *oracle, node_id id, const char *name, size_t size);

/* Whether these replicas are the ISR, and each holds the history, below its HW, and no more. */
bool oracle_in_sync(const struct ledger *ledger, nodeset replicas);

void chain_push(struct chain *chain, struct record *record);

/* census.c: the metadata */

/* A node's quorum has committed an entry. */
void census_apply(struct oracle *oracle, node_id id, const struct quorum_event *note);

/* Whether a node has been live, in one incarnation, since that entry was applied. */
bool census_live_since(const struct oracle *oracle, node_id id, uint64_t index);

/* A node's metadata must be what any other's was at the same index. */
void census_compare(struct oracle *oracle, node_id id, const struct metadata *metadata);

/* shadow.c: what taps.c sees the logs do */

void shadow_open(struct shadow *shadow, struct log *log);
void shadow_place(struct shadow *shadow, int32_t epoch);
void shadow_append(struct shadow *shadow, const struct batch *batch, const uint8_t *payload,
                   bool certain);
void shadow_append_merged(struct shadow *shadow, const struct batch *batch, bool certain);
void shadow_commit(struct shadow *shadow, uint64_t hw);
void shadow_truncate(struct shadow *shadow, uint64_t offset);
void shadow_delete(struct shadow *shadow);

/* A cut has gone on down to `leo`. It may, over records that can have been merged. */
void shadow_shed_removed(struct shadow *shadow, uint64_t leo);

/* It turns out to hold only the records below `leo`, and must have a reason. */
void shadow_fall_short(struct shadow *shadow, uint64_t leo);

/* How many of the history's first records it holds. */
size_t shadow_agreed(struct shadow *shadow);

/* history.c: what is committed, and the waivers */

/* A replica's HW has passed its `position`th record. */
void history_commit(struct shadow *shadow, size_t position);

/* The partition has a new leader; `before` is how things stood. */
void history_elect(struct ledger *ledger, const struct leadership *before);

/* views.c: what readers see. `floor` is what views_floor() gave when the call began. */

uint64_t views_floor(const struct file_truth *file, node_id id);
void views_size(struct file_truth *file, node_id id, uint64_t floor, uint64_t size);
void views_bytes(struct file_truth *file, node_id id, uint64_t floor, uint64_t position,
                 size_t wanted, struct slice bytes);

/* A host that has lost power may show less than it did. A process that restarts may not, as far as
 * its disk let it keep a record. */
void views_forget(struct oracle *oracle, node_id id);
void views_restart(struct oracle *oracle, node_id id);
