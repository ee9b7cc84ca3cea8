/* The node's state, and the modules that share it. Events only record what happened and set
 * `again`; node_step() lets each module act until nothing is left to do. */
#pragma once

#include "replication/client/inotify/notifier.h"
#include "replication/client/shown_sizes.h"
#include "replication/metadata/move.h"
#include "replication/node/driver.h"
#include "replication/node/identity_check.h"
#include "replication/node/local.h"
#include "replication/node/storage_versions.h"
#include "replication/replica/disk_space.h"
#include "replication/replica/storage.h"
#include "replication/runtime/pause.h"

enum {
    /* How long a reader, or a change of names, waits for a node that is silent. */
    OUTAGE_TIMEOUT_MS = 1000,

    /* How long a user's command waits for a controller. */
    COMMAND_TIMEOUT_MS = 5000,

    /* A link that drains says so. This only keeps a partition on the list that is searched. */
    CONGESTION_RECHECK_MS = 200,

    /* A step that comes this much later than promised means that the process was not running. */
    PAUSE_MS_MIN = 100,

    ERRORS_MAX = 128,
};

struct peer {
    bool linked[LANE_COUNT];
    struct storage_chain chain[LANE_COUNT]; /* As it showed when the link came up. */
    nodeset told_live; /* The live nodes when it was last sent all storage versions. */
    uint64_t unlinked_ms; /* When its data lane last went down. */
    uint64_t heard_ms;
    bool refused; /* Its port refuses connections. */
    uint64_t paused_index; /* Its data lane waits for us to apply this far; or 0. */

    /* As it last said. */
    uint64_t applied;
    uint32_t incarnation; /* 0 until it has said so on this link. */
    uint32_t pause_count;
    bool stalled;
    struct node_health health;

    /* On the controller: the command that fences or unfences it. */
    struct node *node;
    bool proposing;
    struct call proposal;
};

struct proposals {
    struct proposal *queue; /* Waiting for a slot. */
    struct proposal *slots[COMMAND_SLOTS];
    uint32_t count; /* In both. */
    uint64_t last_serial;
    bool outage; /* A user's command has waited in vain, and no controller was heard of since. */
};

struct locks {
    struct lock_state *states; /* Hashed by subject. */
    struct lock_state *unreviewed;
    struct lock_state *postponed; /* Until fewer commands are under way. */
    uint32_t command_count;
};

struct expiry {
    int64_t warning_due_s;
    bool proposing;
    struct call proposal;
};

struct drain {
    uint64_t searched_index;
    uint64_t search_ms; /* The earliest time for the next search. */
    uint32_t pending; /* Proposals of the last search that have not ended. */
    struct drain_proposal {
        struct call call;
        struct drain *drain;
    } proposals[MOVES_AT_ONCE];
};

struct members {
    struct roster roster; /* What the node's directory and the metadata know between them. */
    uint64_t review_ms;
    bool removed; /* This node has heard that it is shut out. */
    uint32_t watchers; /* Calls that wait for that, */
    uint64_t watched_ms; /* and when one last ended; or 0. */
    bool release_confirmed; /* A command of its own has gone through since it was released. */

    struct quorum_plan plan; /* On the controller: as last given to the quorum. */
    bool proposing;
    struct call proposal;
};

enum phase {
    PHASE_OPEN,
    PHASE_RUNNING,
    PHASE_DELIVERING, /* Queued writes; meanwhile the Raft lead moves away. */
    PHASE_DRAINING, /* Leaders wait for their followers to have everything. */
    PHASE_LEAVING,
    PHASE_FLUSHING,
    PHASE_STOPPED,
};

struct errors {
    struct node_error *ring[ERRORS_MAX];
    size_t count; /* Ever added. */
    uint64_t second; /* The log takes only so many lines in each. */
    uint32_t lines;
};

struct node {
    struct partition_host host;
    struct producer_host producer_host;
    struct node_options options; /* Its pointers to strings and the cluster are not kept. */
    uint32_t founder_count;
    int64_t founded_ns;
    char *cluster_home;
    char *node_directory;
    char *lost_directory;
    struct lost_found *lost_found;
    char *mount_point;
    struct storage storage;
    struct versions versions;
    struct identity_check identity_check;
    struct pause pause;
    struct sizes sizes;
    struct log_store *store;
    struct metadata *metadata;

    enum phase phase;
    uint64_t phase_ms; /* When it began. */
    uint64_t undelivered_bytes; /* Of queued lines, which the stop has given up on. */
    bool closing;
    bool again;
    uint64_t promised_ms; /* When the host was to step it next. */
    struct problem failure; /* Its code is 0 while there is none. */

    node_id controller;
    uint64_t touch_ms; /* When it was last in touch with the controller. */
    uint64_t highest_index; /* That any peer has applied. */
    uint64_t behind_ms; /* Since when it has applied nothing though behind that; or 0. */
    bool attached; /* The metadata is as new as when it last ran, so the logs are open. */
    struct call registration;
    struct call farewell;
    bool saying_farewell;

    struct members members;
    struct peer peers[NODES_MAX + 1];
    uint64_t heartbeat_ms; /* When the next are due. */
    uint64_t review_ms; /* When the peers are next looked at. */
    uint32_t overdue_flushes;
    int64_t clock_offset_ms; /* The cluster's time less the monotonic, as timers were set by. */

    struct local *locals;
    struct local *awake;
    struct local *timed;
    uint64_t timed_ms; /* No later than the earliest deadline on that list. */
    uint32_t recovery_count;
    uint32_t repair_task_count;

    struct proposals proposals;
    struct locks locks;
    struct consumer *consumers;
    struct rpc *rpcs;
    uint64_t last_rpc_id;
    struct wait *waits;
    struct loopback *loopback; /* Messages to itself. */
    struct buffer scratch;
    struct space space;
    struct drain drain;
    struct expiry expiry;
    struct append_watches append_watches;
    struct notifier notifier;
    struct errors errors;
};

static inline uint64_t node_now(const struct node *node)
{
    return partition_host_now(&node->host);
}

/* By this host's own clock, which is the one that TLS goes by. */
static inline int64_t node_wall_s(const struct node *node)
{
    return node->host.clock->wall_ns(node->host.clock) / NS_PER_MS / 1000;
}

/* node.c */

/* Stops the node at once, because it cannot go on safely. */
void node_fail(struct node *node, const struct problem *problem);

/* links.c */

void links_init(struct node *node);
void links_send(struct node *node, node_id peer, struct message *message);
void links_on_applied(struct node *node);

/* Begins what waited for vetting. */
void links_on_identity_checked(struct node *node);

void links_step(struct node *node);
void links_close(struct node *node);

/* peers.c */

void peers_start(struct node *node);
void peers_on_heard(struct node *node, node_id id, const struct message *message);
void peers_on_linked(struct node *node, node_id id);
void peers_send_heartbeat(struct node *node, node_id peer);

/* To all, in this turn. */
void peers_send_heartbeats(struct node *node);
uint64_t peers_heartbeat_interval_ms(const struct node *node);

/* Something has changed that may fence or unfence a node. */
void peers_review_soon(struct node *node);

/* This process did not run for a while, which is no one else's silence. */
void peers_excuse(struct node *node, uint64_t pause_ms);

/* When a peer's present silence began. For one that is well, that is in the future. */
uint64_t peers_silent_since(const struct node *node, node_id peer);

/* Whether this node is registered, unfenced and hears the controller. */
bool peers_in_touch(const struct node *node);

/* The members that answer, and yet ask to be fenced. */
nodeset peers_stalled(const struct node *node);

uint64_t peers_step(struct node *node);

/* clocks.c */

void clocks_on_heartbeat(struct node *node, node_id peer, struct clock_report report);

/* Looks for a change of members, and for a step of the time. */
void clocks_review(struct node *node);

/* members.c */

void members_on_applied(struct node *node);
void members_on_controller(struct node *node);
void members_on_removed(struct node *node);
void members_review_soon(struct node *node);

/* How many descriptors the links to the present members leave for the logs. */
uint32_t members_spare_descriptors(const struct node *node);

/* Whether this node is being removed, and has nothing left to hand over. */
bool members_departing(const struct node *node);

uint64_t members_step(struct node *node);

/* metadata_listener.c */

/* Opens the logs and registers, as soon as the metadata is new enough. */
int metadata_listener_attach(struct node *node, struct problem *problem);

/* registration.c */

void registration_begin(struct node *node);

/* proposals.c */

/* Retries until the command is applied or the call interrupted. It never ends before it returns. */
void proposals_submit(struct node *node, const struct command *command, struct call *call);

/* The same for a user: it gives up after COMMAND_TIMEOUT_MS. */
void proposals_submit_bounded(struct node *node, const struct command *command, struct call *call);

/* Whether so many are waiting that housekeeping should not add to them. */
bool proposals_crowded(const struct node *node);

/* This node's own copy of a command that is being applied, or NULL if no call waits for it. */
const struct command *proposals_awaited(const struct node *node, const struct command *applied);

void proposals_on_applied(struct node *node);
void proposals_resend(struct node *node);
uint64_t proposals_step(struct node *node);

/* admin.c */

/* Ends the call when every live node has applied what this one has, or has been silent too long. */
void metadata_barrier_start(struct node *node, struct call *call);

/* locks.c */

/* After a command that changed one subject's lock or cursor, or perhaps any. */
void locks_on_change(struct node *node, uint64_t subject);
void locks_on_any_change(struct node *node);

uint64_t locks_step(struct node *node);
void locks_end_calls(struct node *node);
void locks_free(struct node *node);

/* consumer.c */

void consumers_free(struct node *node);

/* drain.c */

uint64_t drain_step(struct node *node);

/* disk_space.c */

uint64_t space_step(struct node *node);

/* certificate_expiry.c */

void expiry_review(struct node *node);

/* cluster_status.c */

struct node_health cluster_status_own_node_health(const struct node *node);

/* shutdown.c */

uint64_t shutdown_step(struct node *node);

/* Fails all writers for good, and hands what they have queued or kept back to lost+found. */
void shutdown_end_writers(struct node *node);

/* error_log.c */

void errors_notice(struct node *node, const char *format, ...) PRINTF_LIKE(2, 3);

/* node_report() by id. `file` may be 0. */
void errors_report(struct local *local, uint64_t file, const struct problem *problem);

/* Reports the problem and fails the call with it. */
void errors_refuse(struct local *local, uint64_t file, const struct problem *problem,
                   struct call *call);

int errors_explain_stop(struct problem *problem);
void errors_free(struct errors *errors);
