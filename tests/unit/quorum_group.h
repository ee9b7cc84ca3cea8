/* Several quorums in one process, on simulated disks, a simulated network and a simulated clock.
 *
 * Whatever a test does, the group fails it if two nodes apply different entries at an index, if
 * a term has two leaders, if a change moves more than one vote, or if an event breaks a promise of
 * quorum.h. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "replication/quorum/quorum_message.h"
#include "tests/sim/disk.h"

#define GROUP_DIRECTORY "/quorum"
#define GROUP_JOURNAL GROUP_DIRECTORY "/journal"

enum { GROUP_NODES_MAX = 7, GROUP_TIMEOUT_MS = 20000 };

struct group_node {
    struct group *group;
    node_id id;
    struct sim_disk *disk;
    struct quorum *quorum; /* NULL while it is down. */
    bool founded; /* Its store has been made. */
    uint64_t known_applied; /* What it is told when it opens. */
    nodeset deaf_to; /* What these send it is lost. */
    bool newcomer; /* As in the options. */
    nodeset uncounted; /* As in the events from these. */

    /* From its events, since it was opened. */
    uint64_t applied;
    uint64_t commands; /* How many its state reflects. */
    uint32_t digest; /* Of those commands. */
    node_id leader;
    uint32_t restores;
    uint32_t warnings;
    bool failed;
    struct problem problem; /* The last warning or failure, or why it did not open. */
    struct buffer sent[QUORUM_TIMEOUT_NOW + 1]; /* The last message of each kind. */

    uint64_t sent_bytes;
    uint64_t busy_until_us; /* With what it has sent, if the group has `bytes_per_ms`. */
    uint64_t step_count;
    uint64_t due_ms;
    bool wants_snapshot;
};

struct group {
    uint32_t size;
    uint32_t founder_count; /* At first, all. */
    nodeset voters; /* As last committed. */
    uint64_t voters_index;
    uint64_t now_ms;
    struct group_node nodes[GROUP_NODES_MAX + 1]; /* By id. */
    struct random random;

    /* Set these at any time. */
    struct quorum_plan plan; /* Given to whoever leads, if it has members. */
    uint32_t snapshot_entries;
    size_t snapshot_padding_bytes;
    uint32_t loss_percent;
    uint32_t duplicate_percent; /* Messages that also arrive a second time, much later. */
    uint32_t bytes_per_ms; /* What each node can send; or 0. */
    uint32_t latency_ms;

    uint32_t traffic_digest; /* Of every message sent, and when. */
    struct buffer digests; /* A uint64_t for each index: 0, or 1 + the digest as of there. */
    struct buffer term_leaders; /* A byte for each term. */
    struct group_packet *packets;
    struct quorum_entry entries[QUORUM_MESSAGE_ENTRIES_MAX]; /* For group_sent(). */
};

/* All of its nodes are down. */
struct group *group_new(uint32_t size, uint64_t seed);
void group_free(struct group *group);

/* Opens a node, and tells it and the others that their links are up. */
int group_open(struct group *group, node_id id);

/* Opens every node that is down, and returns the leader once all agree on it. */
node_id group_start(struct group *group);

/* Closes a node. Only group_kill() tells the others. */
void group_vanish(struct group *group, node_id id);
void group_kill(struct group *group, node_id id);

/* Cuts every link between `side` and the rest, and mends all others. */
void group_split(struct group *group, nodeset side);

void group_tell(struct group *group, node_id id, struct quorum_event event);
void group_propose(struct group *group, node_id id, size_t size);

/* Delivers a message at once, as if from `from`, and steps its receiver. */
void group_inject(struct group *group, node_id from, node_id to, struct quorum_message message);

/* Takes the last message of a kind that a node sent. Its term is 0 if there is none. */
struct quorum_message group_sent(struct group *group, node_id id, enum quorum_message_kind kind);

void group_run(struct group *group, uint64_t duration_ms);

/* Runs until the running nodes among `nodes` follow one of themselves, and have applied as much. */
node_id group_agree(struct group *group, nodeset nodes);

/* Commits `count` small commands, one at a time, on every running node. */
void group_commit(struct group *group, uint32_t count);

#define GROUP_ALL (~(nodeset)0)
