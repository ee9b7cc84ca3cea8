/* What holds for clients alone: each stores only what it may, and knows what it may see and no
 * more. The rest of the oracle treats their hosts as it does nodes. */
#pragma once

#include "replication/metadata/client_table.h"
#include "tests/sim/oracle.h"

/* After the oracle has applied a command that had this result. */
void oracle_clients_follow(struct oracle *oracle, const struct command *command, client_id changed);

/* That of the host's latest mount, or NULL. */
const struct meta_session *oracle_clients_session(const struct machine *host);

/* False for a node. */
bool oracle_clients_removed(const struct machine *host);

/* A leader is about to append a batch from this origin. */
void oracle_clients_check_append(const struct replica_model *leader, uint32_t origin);

/* If the host's view has reached the latest command, it must be what a snapshot would give. */
void oracle_clients_check_view(struct machine *host);
