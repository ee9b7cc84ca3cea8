/* Seeds in which the only fault is slowness. While `world->only_slow` is set, nobody may be fenced,
 * no controller may be elected, no call may time out, and no loop may wait for a sync. seed.c runs
 * them, and the rest of the simulator reports to the checks. */
#pragma once

#include "tests/sim/client.h"

/* Gives each machine's disk a sync time, from 0.1 ms to a second. Any seed may call it. */
void liveness_slow_disks(struct world *world);

/* Likewise gives some machines an uplink that the workload can fill. */
void liveness_slow_links(struct world *world);

/* Founds the cluster, and then runs it for a while, as things grow slower and faster. */
void liveness_found(struct world *world);
void liveness_run(struct world *world, uint64_t duration_ms);

void liveness_check_answer(const struct sim_client *client);
void liveness_check_command(const struct world *world, const struct command *command);
void liveness_check_quorum_event(const struct machine *machine, const struct quorum_event *event);

/* After the loop has run, and before its syncs are paid for. */
void liveness_check_turn(const struct machine *machine);
