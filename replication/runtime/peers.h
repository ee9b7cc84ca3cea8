/* What this node has heard from each other node, and what follows from it: who is up, who is stuck,
 * and whether a controller is in reach. node/ feeds it from the links, and every part asks it. A
 * wrong guess here costs time, never data. */
#pragma once

#include "replication/base/storage_version.h"
#include "replication/runtime/peer_inbox.h"

struct runtime;

struct peer {
    bool linked[LANE_COUNT];
    struct storage_chain chain[LANE_COUNT]; /* Of its storage, as it sent when the link came up. */
    nodeset versions_sent_live; /* The live nodes when we last sent it all storage versions. */
    bool was_linked; /* Its data lane has been up since this process started. */
    uint64_t unlinked_ms; /* When its data lane last went down. */
    uint64_t heard_ms; /* When its last message came, on either lane. */
    bool refused; /* Its port refuses connections. */
    uint64_t control_bytes; /* What had come on the control lane when it was last heard there. */
    uint64_t data_ms; /* When its data lane was last seen to move while more was on its way. */
    uint64_t reply_ms; /* When a reply last came. */
    uint64_t read_ms; /* When a long reply, or a piece of one, last came. */
    struct peer_inbox inbox;
    bool paused; /* Its data lane is, because the inbox is full. */

    /* From its latest messages. */
    uint64_t applied; /* Its metadata index. */
    uint32_t incarnation; /* 0 until it has said so on this link. */
    uint32_t pause_count;
    bool stalled; /* Its disk or its metadata is stuck. */
    struct node_health health; /* In this node's own entry, `disk_hung` and `sync_ms` are kept. */
};

/* Counts every peer's silence from now. */
void peers_start(struct runtime *runtime);

/* Its id has passed to a later node. */
void peers_forget(struct runtime *runtime, node_id id);

void peers_on_heard(struct runtime *runtime, node_id id, const struct message *message);

uint64_t peers_heartbeat_interval_ms(const struct runtime *runtime);

/* Has heartbeats sent to all, in this turn. */
void peers_send_heartbeats(struct runtime *runtime);

/* Has the controller check in this turn whether any node should be fenced or unfenced. */
void peers_review_soon(struct runtime *runtime);

/* This process did not run for `pause_ms`. That time is not counted as any peer's silence. */
void peers_discount_pause(struct runtime *runtime, uint64_t pause_ms);

/* When a peer's present silence began. For one that is well, that is in the future. */
uint64_t peers_silent_since(const struct runtime *runtime, node_id peer);

/* Whether this node is registered, unfenced and hears the controller. For a client: whether it
 * hears a home of which that is true. */
bool peers_in_touch(const struct runtime *runtime);

/* The members that report that they are stuck, or that fell silent on a link that worked. */
nodeset peers_stalled(const struct runtime *runtime);

/* The members that this node takes to be up: unfenced, and not silent towards it. */
nodeset peers_up(const struct runtime *runtime);

/* The nodes that get heartbeats: the other members, and any linked node that our metadata is too
 * old to list. */
nodeset peers_others(const struct runtime *runtime);

/* Whether a node has been heard from within node.timeout.ms. This one always has. */
bool peers_answering(const struct runtime *runtime, node_id id);

/* What to add to a timeout that waits for any node's disk: the time of a few syncs on the slowest
 * that works. With fast disks it is 0. */
uint32_t peers_disk_allowance_ms(const struct runtime *runtime);

/* Whether this node's own disk or metadata is stuck. */
bool peers_self_stalled(const struct runtime *runtime);
