/* The rules by which nodes join and leave. The state machine applies them, and the node asks them
 * what to propose. No I/O.
 *
 * The functions that return a refusal make every check before their first change. Those that take
 * `held` set it, on REFUSAL_LAST_REPLICA, to the id of a partition that stands in the way. */
#pragma once

#include "replication/base/roster.h"
#include "replication/metadata/command.h"
#include "replication/wire/quorum_plan.h"

/* Whether peers can dial it, and it is in the one spelling by which addresses are compared. */
bool membership_valid_address(const char *address);

enum refusal membership_add(struct metadata *metadata, const struct command *command,
                            uint64_t *held);
enum refusal membership_remove(struct metadata *metadata, const struct command *command,
                               uint64_t *held);
enum refusal membership_move(struct metadata *metadata, const struct command *command);
enum refusal membership_record_storage(struct metadata *metadata, const struct command *command);
enum refusal membership_expel(struct metadata *metadata, const struct command *command);
enum refusal membership_recover(struct metadata *metadata, const struct command *command);

/* Follows the quorum, which has committed a change of its members. */
void membership_set_voters(struct metadata *metadata, nodeset voters);

/* The members that the quorum should have. */
struct quorum_plan membership_plan(const struct metadata *metadata);

/* The leaving nodes that hold neither a replica nor a vote. */
nodeset membership_released(const struct metadata *metadata);

void membership_roster(const struct metadata *metadata, struct roster *roster);

/* Whether merging that into `roster` would change it. */
bool membership_has_news(const struct metadata *metadata, const struct roster *roster);

/* What is left of a partition without the nodes in `lost`. */
enum remains {
    REMAINS_WHOLE, /* A replica that held every committed record, as far as this metadata knows. */
    REMAINS_PARTIAL, /* Only replicas that were behind, or suspect. */
    REMAINS_NOTHING,
};

enum remains membership_remains(const struct leadership *leadership, nodeset lost);
