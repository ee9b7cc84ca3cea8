/* What the client, the replica manager and the controller share: the metadata, the peers, the
 * outbox, RPCs, proposals, the error log and the partitions' schedule. It calls none of the three.
 *
 * Handlers of messages and system calls store what has arrived, which may write or truncate a log,
 * and set `again`. node_step() then steps each module, and repeats that until `again` stays clear.
 * A module's step does what is due, and returns when it next needs one, or NEVER. It must not walk
 * over things that merely wait: each of those has a timer in `timers`, or is found by its key. */
#pragma once

#include "replication/base/cluster.h"
#include "replication/base/timer.h"
#include "replication/base/workers.h"
#include "replication/runtime/client_links.h"
#include "replication/runtime/data_lanes.h"
#include "replication/runtime/errors.h"
#include "replication/runtime/local_partition.h"
#include "replication/runtime/outbox.h"
#include "replication/runtime/pause.h"
#include "replication/runtime/peers.h"
#include "replication/runtime/proposals.h"
#include "replication/runtime/rpc.h"
#include "replication/runtime/tunnel.h"
#include "replication/runtime/wait.h"

enum {
    /* How long a reader, or a change of names, waits for a node that is silent. */
    OUTAGE_TIMEOUT_MS = 1000,

    /* How long a user's command waits for a controller. */
    COMMAND_TIMEOUT_MS = 5000,

    /* A step that comes this long after its deadline means that the process was not running. */
    PAUSE_MS_MIN = 100,
};

/* A node only moves down this list. */
enum phase {
    PHASE_OPEN, /* Before node_start(). */
    PHASE_RUNNING,
    PHASE_DELIVERING, /* Queued writes are sent, and a controller gives up the Raft lead. */
    PHASE_DRAINING, /* Leaders wait for their followers to have everything. */
    PHASE_LEAVING, /* The controller is told, and moves the leaderships away. */
    PHASE_FLUSHING, /* The logs are synced and checkpointed. */
    PHASE_STOPPED,
};

struct runtime_options {
    node_id self;
    uint32_t lap;
    client_id client;
    uint32_t incarnation;
    uint64_t random;
    uint64_t timeout_ms; /* node.timeout.ms */
    uint64_t disk_reserve_bytes;

    struct clock *clock;
    struct disk *disk;
    struct workers *workers;
    struct network *network;
    struct logger logger;

    /* For the outbox. deliver() handles a message that this node has sent to itself. */
    void (*deliver)(struct runtime *runtime, const struct message *message);
    bool (*may_send)(const struct runtime *runtime, node_id peer, enum message_type type);
};

/* A client's polls of the nodes. node/home.c sends them, and others say here what they wait for. */
struct polls {
    uint64_t mount_id;
    node_id home; /* Where its view comes from, and its commands go; or 0. */
    uint64_t serial; /* Of the last that was sent. */
    uint64_t current_serial; /* The view has every change that had finished before this one left. */
    uint64_t wanted_serial;
    uint64_t wanted_index; /* Every node should have applied this, */
    uint64_t wanted_until_ms; /* but nobody waits for that any longer than this. */
};

struct runtime {
    struct partition_host host;
    struct runtime_options options;
    client_id client; /* 0 on a node. A client has no node id, so its `host.self` is 0. */
    struct metadata *metadata; /* The same as the host's. */
    uint64_t shared_index; /* Of the last command that may concern more than one partition. */
    bool replicas_open; /* The metadata is as new as in the last run, so the logs are open. */
    struct roster roster; /* The members, by the node's directory and the metadata together. */
    bool shut_out; /* This node has heard that it was removed from the cluster. */
    node_id controller; /* 0 while there is none. */

    enum phase phase;
    bool closing; /* Every call ends at once, and nothing is sent or written. */
    bool again; /* Some module has work, so node_step() makes another pass. */
    struct problem failure; /* Its code is 0 while there is none. */

    /* peers.h */
    struct peer peers[NODES_MAX + 1];
    uint64_t heartbeat_ms; /* When the next heartbeats are due. */
    uint64_t review_ms; /* When the peers are next checked for silence. */
    uint64_t in_touch_ms; /* When this node was last in touch with the controller. */
    uint64_t highest_index; /* The highest metadata index that any peer has applied. */
    uint64_t behind_ms; /* Since when we have been below that and applied nothing; or 0. */

    /* The last entry, applied here or by a peer, that a lookup must wait for: any but a lock or a
     * cursor's move. So those hold up no open() on a node with a slow disk. */
    uint64_t names_index;

    /* local_partition.h */
    struct local_partition *partitions; /* Hashed by id. */
    struct local_partition *awake;

    /* rpc.h */
    struct rpc *rpcs; /* Hashed by id. */
    uint64_t last_rpc_id;

    /* clocks.h: the cluster's time minus the monotonic clock, when deadlines were last worked
     * out. */
    int64_t clock_offset_ms;

    struct timers timers;
    struct waits waits;
    struct outbox outbox;
    struct data_lanes data_lanes;
    struct client_links client_links;
    struct tunnels tunnels;
    struct polls polls;
    struct proposals proposals;
    struct pause pause;
    struct errors errors;
};

/* Fills in `host`, except for the three functions that lead to replica/: node/wiring.c sets
 * those. */
void runtime_init(struct runtime *runtime, const struct runtime_options *options,
                  const struct cluster *cluster);

/* Once `closing` is set: ends every proposal, RPC and wait. */
void runtime_end_calls(struct runtime *runtime);

/* The partitions must have been freed. */
void runtime_free(struct runtime *runtime);

static inline struct runtime *runtime_of(struct partition_host *host)
{
    return CONTAINER_OF(host, struct runtime, host);
}

/* Stops the node at once, because it cannot go on safely. The first reason is kept. */
static inline void runtime_fail(struct runtime *runtime, const struct problem *problem)
{
    if (!runtime->failure.code)
        runtime->failure = *problem;
}

/* A client that knows of no controller has 0 for both. */
static inline bool runtime_is_controller(const struct runtime *runtime)
{
    return runtime->controller && runtime->controller == runtime->host.self;
}

static inline node_number runtime_own_number(const struct runtime *runtime)
{
    return node_number_at(runtime->host.self, runtime->options.lap);
}

/* Whether the metadata is so old that this node's id means an earlier node there, or may yet. */
static inline bool runtime_precedes_self(const struct runtime *runtime)
{
    return runtime->metadata->numbers.laps[runtime->host.self] < runtime->options.lap;
}

static inline bool runtime_stopped(const struct runtime *runtime)
{
    return runtime->phase == PHASE_STOPPED || runtime->failure.code;
}

static inline uint64_t runtime_now(const struct runtime *runtime)
{
    return partition_host_now(&runtime->host);
}

/* By this host's own clock, which is the one that TLS goes by. */
static inline int64_t runtime_wall_s(const struct runtime *runtime)
{
    return runtime->host.clock->wall_ns(runtime->host.clock) / NS_PER_MS / 1000;
}

/* MIN() would evaluate its arguments twice, and one of these is usually a step. */
static inline uint64_t earlier_deadline(uint64_t left_ms, uint64_t right_ms)
{
    return MIN(left_ms, right_ms);
}
