/* Lines of the trace. Each does nothing unless the world is traced. */
#pragma once

#include "tests/sim/client.h"
#include "tests/sim/links.h"

const char *describe_command_type(enum command_type type);

/* Heartbeats and Raft's own messages are left out: they are most of all, and say the least. */
void describe_delivery(const struct world *world, const struct delivery *delivery);

/* After the oracle has applied it. */
void describe_command(const struct world *world, uint64_t index, const struct command *command);

void describe_leadership(const struct world *world, const struct meta_partition *partition);
void describe_answer(const struct sim_client *client);
