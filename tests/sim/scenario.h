/* The cluster of the scenario tests: one partition with one file, on nodes A, B and C. Four more
 * nodes hold no replica, so that the controller outlives whatever happens to those three. One
 * scenario runs at a time, and the oracle watches all of it.
 *
 * Every record is a batch of its own: a letter and a newline. A run of them is told as a count and
 * the letter, so "5a 2b" is five records "a\n" and then two "b\n". In comments e1[5,9) is offsets 5
 * to 8, written in epoch 1, and fetch(9,e0) is a fetch at LEO 9 whose last epoch is 0. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>

#include "replication/partition/leader.h"
#include "tests/sim/script.h"

#include <cmocka.h>

enum { MOUNT = 1, OTHER_MOUNT = 2, A = 5, B = 6, C = 7 };

extern struct scenario {
    struct world *world;
    uint32_t partition;
    uint64_t file; /* What is written and read. A test may put another here. */
} scenario;

#define UNTIL(condition) AWAIT(scenario.world, condition)

/* `replicas` is the assignment, such as "ABC"; the first leads epoch 0. Unless `settings` says
 * otherwise, a log is flushed only when the protocol or the test asks. */
void scenario_begin(const char *replicas, const char *settings);

/* Lets every message through and starts the replicas that are down. Then all must come into sync
 * with exactly these records, on their disks and for their readers. Frees the world. */
void scenario_end(const char *records);

void scenario_run(uint64_t duration_ms);

/* Writers and readers */

struct sim_client *scenario_open(node_id mount);

/* Writes records that must all be acknowledged. */
void scenario_write(node_id mount, uint32_t count, char letter);

/* Starts one write, and waits for nothing. */
struct sim_client *scenario_start_write(node_id mount, char letter);

/* Starts writes, and waits only until the leader has appended them. Returns the last writer. */
struct sim_client *scenario_write_to_leader(node_id mount, uint32_t count, char letter);

/* The records that a read gives, which must succeed. Texts are good until the next is made. */
const char *scenario_read(node_id mount);
const char *scenario_records(struct slice bytes);

void scenario_remove_file(const char *name);

/* Nodes */

/* Kills the process, and waits until the controller has fenced it. */
void scenario_kill(node_id id);

/* Loses all that was not synced. No one has noticed yet. */
void scenario_cut_power(node_id id);

/* Waits until the node has registered. */
void scenario_restart(node_id id);

/* Hands leadership over, or waits for an election, until the new leader has begun its epoch. */
void scenario_elect(node_id id);
void scenario_await_leader(node_id id, int32_t epoch);

void scenario_flush(node_id id);
void scenario_await_sync(void);

/* The data lane. A message that is held keeps all behind it waiting too. */

void scenario_fate(node_id from, node_id to, enum message_type type, enum fate fate);

/* Holds the first message of a stream that would take its follower past this LEO or this HW. */
void scenario_limit(node_id leader, node_id follower, uint64_t leo, uint64_t hw);
void scenario_lift_limit(node_id leader, node_id follower);

/* Breaks the connection, with all that is held in it, and waits for the next. */
void scenario_reconnect(node_id one, node_id other);

/* Messages count as sent when they reach the front of their link, whatever their fate. */
void scenario_forget_messages(void);
size_t scenario_sent_count(node_id from, node_id to, enum message_type type);

/* The `nth` such message, counting from 0, and its bytes. It must exist. */
const struct message *scenario_sent(node_id from, node_id to, enum message_type type, size_t nth);
struct slice scenario_sent_frame(node_id from, node_id to, enum message_type type, size_t nth);

/* Waits for the follower's `nth` divergence, and checks it and the fetch that it answers. */
void scenario_expect_divergence(node_id follower, node_id leader, size_t nth,
                                struct log_point fetch, struct log_point answer);

/* Looking inside */

const struct leadership *scenario_leadership(void);
const struct partition *scenario_partition(node_id id);
const struct log_state *scenario_log(node_id id);

/* The node must lead. */
const struct progress *scenario_progress(node_id leader);
const struct replica_progress *scenario_remote(node_id leader, node_id follower);

/* "AC", for a set of replicas. */
const char *scenario_names(nodeset nodes);

/* "(0,0) (1,120)" */
const char *scenario_epochs(node_id id);

/* The records in a node's data file, committed or not; and those in its lost+found. */
const char *scenario_stored(node_id id);
const char *scenario_saved(node_id id);
const char *scenario_data_path(void);
