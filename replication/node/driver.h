/* A node, as its host sees it. The host is a process with an event loop, or the simulator: it
 * supplies the clock, the disk, the network and the quorum, and the node does no other I/O.
 *
 *     node_open(); quorum_open(), passing its events to node_on_quorum(); node_start();
 *     each turn: deliver events and calls, then node_step();
 *     node_stop(); more turns until node_stopped(); node_close().
 */
#pragma once

#include "replication/base/clock.h"
#include "replication/base/workers.h"
#include "replication/metadata/metadata.h"
#include "replication/quorum/quorum.h"
#include "replication/runtime/errors.h"
#include "replication/wire/network.h"
#include "replication/wire/node_health.h"

struct call;
struct client;
struct ledger;
struct node;

/* The node copies these, but for the five interfaces, which must outlive it. */
struct node_options {
    const struct cluster *cluster;
    node_id self; /* 0 for a client, which has no replica and uses no quorum. */
    client_id client;
    const char *node_directory;
    const char *data_directory;
    const char *lost_directory;
    const char *mount_point; /* For the commands that errors suggest. May be NULL. */
    const char *boot_id;
    uint64_t timeout_ms;
    uint32_t lock_grace_ms;
    uint64_t disk_reserve_bytes;
    uint64_t disk_warn_percent;
    uint64_t spool_bytes;
    uint64_t scrub_ms; /* 0 for no scrub. */
    uint32_t descriptors_max; /* How many its logs and its links may hold open together. */
    uint32_t member_descriptors; /* How many of them the links to one member may need. */
    uint32_t segment_entries; /* 0 for the default, as for the next two. */
    uint32_t ring_bytes;
    uint32_t flush_jobs;
    int64_t certificate_expiry_s;
    struct covered_files covered_files;
    uint64_t random; /* The token of this start, and the storage id if the storage is new. */

    struct ledger *ledger; /* The client's, which must outlive the node; or NULL. */

    struct clock *clock;
    struct disk *disk;
    struct workers *workers;
    struct network *network; /* Not used before node_start(). */
    struct quorum_mailbox quorum; /* Likewise. */
    struct logger logger;
};

/* Reads or makes the node's storage, and begins a new incarnation. */
int node_open(const struct node_options *options, struct node **out, struct problem *problem);

/* Fills in all but `snapshot_entries` and `output`. The strings last as long as the node. */
void node_quorum_options(const struct node *node, struct quorum_options *options);

/* What the network sends to each peer as a link comes up. */
const struct storage_chain *node_storage_chain(const struct node *node);

/* Opens and recovers the replicas. After this the node answers calls, with or without peers. */
int node_start(struct node *node, struct problem *problem);

/* Ends when a client has its view and its session, or with -ETIMEDOUT after a few seconds. A node's
 * refusal meanwhile is a node_failure(), and then it does not end. On a node it ends at once. */
void node_await_session(struct node *node, struct call *call);

/* What a mount uses. It lasts as long as the node. */
struct client *node_client(struct node *node);

/* This node's copy. Do not keep pointers into it across turns of the loop. */
const struct metadata *node_metadata(const struct node *node);

/* Adds to the node's latest errors. `partition` and `name` may be 0 and NULL. */
void node_report(struct node *node, uint32_t partition, const char *name,
                 const struct problem *problem);

void node_on_quorum(struct node *node, const struct quorum_event *event);
struct network_receiver node_receiver(struct node *node);

/* Its address on record; or NULL while its metadata may be out of date. */
const char *node_address(const struct node *node);

/* Whether the host takes connections for that address. */
void node_set_listening(struct node *node, bool listening);

/* The host has loaded another certificate. */
void node_set_certificate_expiry(struct node *node, int64_t expiry_s);

/* The host has counted the files that the mount hides in the directory beneath it. */
void node_set_covered_files(struct node *node, const struct covered_files *found);

/* Does all that is due. Call it at the end of every turn, and again by the time that it returns. */
uint64_t node_step(struct node *node);

/* Begins a shutdown: new writes and commands fail with -ENOTCONN, queued ones are delivered,
 * leadership is handed over and the logs are flushed. Each stage is bounded, the first by a lack
 * of progress. Accepted lines that it has to leave in lost+found are a node_failure(). */
void node_stop(struct node *node);

/* The same for a node whose successor will have its ledger. Writes are neither refused nor waited
 * for, and nothing goes to lost+found. */
void node_stop_for_restart(struct node *node);

/* Whether the node has finished stopping, or has met a fault that it cannot survive. */
bool node_stopped(const struct node *node);

/* That fault, or NULL. */
const struct problem *node_failure(const struct node *node);

/* At any time. Calls still under way end with -ENOTCONN, and open handles are freed. It writes
 * nothing, so before node_stopped() it is a crash. Jobs that workers hold must still be finished.
 */
void node_close(struct node *node);
