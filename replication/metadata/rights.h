/* Which commands a client may have applied: one table, in which a type without a row is denied. The
 * state machine asks it, so a node decides by the rights as they are at that entry. A client asks
 * its own copy first, only to refuse at once. node/dispatch.c has the table for messages. */
#pragma once

#include "replication/metadata/client_table.h"
#include "replication/metadata/command.h"

/* The client's enum right bits there; none if either is NULL. */
uint32_t rights_on(const struct meta_client *client, const struct meta_partition *partition);

/* Whether any rights could allow a command of this type. */
bool rights_may_propose(enum command_type type);

/* REFUSAL_NONE if the client may have the command applied. A partition, file or cursor that it may
 * not see is refused as if there were none. */
enum refusal rights_check(const struct metadata *metadata, const struct meta_client *client,
                          const struct command *command);

bool rights_may_lock(const struct metadata *metadata, const struct meta_client *client,
                     uint64_t subject);
