/* Drives the simulated world, for a test. Each function steps the world until it has
 * what it waits for, and fails the test if that does not come within SCRIPT_TIMEOUT_MS of
 * simulated time. The invariants are checked all along. SIM_TRACE=1 prints what happens.
 *
 *     struct world *world = script_begin(3);
 *     uint32_t orders = script_partition(world, "orders", "1,2,3", "min.insync.replicas=2");
 *     struct client *writer = script_open(world, 3, script_file(world, orders, "f"));
 *     assert_int_equal(script_write(writer, 5), 0);
 *     machine_crash(world->machines[1]);
 *     AWAIT(world, script_leadership(world, orders)->leader == 2);
 *     world_free(world);
 *
 * To break things, see machine.h and links.h; for calls that do not wait, client.h. */
#pragma once

#include "tests/sim/client.h"
#include "tests/sim/links.h"
#include "tests/sim/oracle.h"

enum { SCRIPT_TIMEOUT_MS = 120000 };

/* Steps until the condition holds. It is tested before the first step and after each. */
#define AWAIT(world, condition)                                                                    \
    for (uint64_t limit_ms_ = world_now_ms(world) + SCRIPT_TIMEOUT_MS; !(condition);)              \
    REQUIRE(world, world_step(world, limit_ms_), "%s:%d waited in vain for %s", __FILE__,          \
            __LINE__, #condition)

/* A world whose nodes have all started and registered, and in which a violation fails the test. */
struct world *script_begin(uint32_t node_count);
struct world *script_begin_with(struct world_options options);

/* "1,3" as a set. */
nodeset script_nodes(const char *list);

/* Names. These go through the running node with the lowest id that is live, and must succeed. */

/* `settings` is `key=value` with spaces between. Returns the id once the partition takes writes. */
uint32_t script_partition(struct world *world, const char *name, const char *replicas,
                          const char *settings);
uint64_t script_file(struct world *world, uint32_t partition, const char *name);
void script_configure(struct world *world, uint32_t partition, const char *settings);

/* Calls. Each returns the answer: 0 or a negative errno. */

/* Waits for the answer to a call of client.h. */
int script_wait(struct sim_client *client);

int script_submit(struct world *world, node_id id, const struct command *command);
int script_elect(struct world *world, node_id id, uint32_t partition, node_id leader, bool unclean);

/* A new client on a node, with the file open. */
struct sim_client *script_open(struct world *world, node_id id, uint64_t file);

/* Writes numbered lines, each a batch of its own, until one fails. */
int script_write(struct sim_client *client, uint32_t line_count);
int script_write_text(struct sim_client *client, const char *text);
int script_sync(struct sim_client *client);

/* Reads the file from its start into `client->bytes`. */
int script_read(struct sim_client *client);

/* The size that a node shows, or a negative errno. */
int64_t script_size(struct world *world, node_id id, uint64_t file);

/* Faults */

/* Cuts, or mends, both ways between these nodes and all others. */
void script_isolate(struct world *world, nodeset nodes);
void script_rejoin(struct world *world, nodeset nodes);

/* Starts a node that is down, and waits until it has registered. */
void script_restart(struct world *world, node_id id);

/* Stops a node gracefully, and waits until it has exited. */
void script_stop(struct world *world, node_id id);

/* Matches messages of one type. A node of 0 means any. */
struct message_rule {
    node_id from, to;
    enum message_type type;
    enum fate fate;
    uint32_t
        count; /* How often it has matched. A held message counts each time that it is asked. */
};

/* Applies the first of the rules that matches each message. They must outlive the next call of
 * this, which also releases what they hold. NULL and 0 let all pass. */
void script_rules(struct world *world, struct message_rule *rules, size_t count);

/* Keeps the commands of one type from the quorum, or releases them. Others overtake them. */
void script_hold_commands(struct world *world, enum command_type type, bool held);

/* Looking inside */

/* As the controller has decided it, which a node may not know yet. */
const struct leadership *script_leadership(const struct world *world, uint32_t partition);

/* A replica's log, or its state. It must be open. */
struct log *script_log(const struct world *world, node_id id, uint32_t partition);
const struct log_state *script_state(const struct world *world, node_id id, uint32_t partition);

/* Whether the ISR is whole, and each replica has the leader's LEO as its LEO and its HW. */
bool script_in_sync(const struct world *world, uint32_t partition_id);
