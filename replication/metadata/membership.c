#include "replication/metadata/membership.h"

#include <stdio.h>
#include <string.h>

#include "replication/base/address.h"
#include "replication/base/text.h"
#include "replication/metadata/cursor_table.h"
#include "replication/metadata/move.h"

static node_number subject_of(const struct command *command)
{
    return node_number_at(command->node, command->lap);
}

/* Votes */

static nodeset first_five(const struct metadata *metadata, nodeset candidates)
{
    nodeset chosen = 0;
    while (candidates && nodeset_count(chosen) < VOTERS_MAX)
        chosen |= nodeset_of(node_numbers_take_first(&metadata->numbers, &candidates));
    return chosen;
}

/* A node gains a vote only while it is live, so one that never starts costs nothing. */
static nodeset fit_to_vote(const struct metadata *metadata)
{
    return (metadata->voters | metadata->live) & ~metadata->leaving;
}

static nodeset drained(const struct metadata *metadata)
{
    nodeset found = 0;
    NODESET_FOREACH(id, metadata->leaving) {
        if (metadata->nodes[id]->replica_count == 0)
            found |= nodeset_of(id);
    }
    return found;
}

/* The members whose storage is on record. */
static nodeset recorded(const struct metadata *metadata)
{
    nodeset found = 0;
    NODESET_FOREACH(id, metadata->members) {
        if (metadata->nodes[id]->storage_id)
            found |= nodeset_of(id);
    }
    return found;
}

struct quorum_plan membership_plan(const struct metadata *metadata)
{
    /* Moving replicas can take hours, and meanwhile a vote that answers is worth having. */
    nodeset lingering = metadata->voters & metadata->leaving & metadata->live & ~drained(metadata);
    return (struct quorum_plan){
        .members = metadata->members,
        .followers = recorded(metadata),
        .voters = first_five(metadata, fit_to_vote(metadata) | lingering),
    };
}

void membership_set_voters(struct metadata *metadata, nodeset voters)
{
    NODESET_FOREACH(id, metadata->members)
        metadata->nodes[id]->voter = nodeset_has(voters, id);
    metadata_derive_node_sets(metadata);
}

/* Leaving */

enum remains membership_remains(const struct leadership *leadership, nodeset lost)
{
    if ((leadership->isr | leadership->elr) & ~lost)
        return REMAINS_WHOLE;
    return leadership_replicas(leadership) & ~lost ? REMAINS_PARTIAL : REMAINS_NOTHING;
}

/* A partition whose only complete replicas would be on nodes that are down and leaving, if this one
 * left. A live node is no obstacle, since it can still be copied from. */
static const struct meta_partition *find_dependent(const struct metadata *metadata, node_id id)
{
    nodeset lost = (metadata->leaving | nodeset_of(id)) & ~metadata->live;
    if (!nodeset_has(lost, id))
        return NULL;
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        if (leadership_slot(&each->leadership, id) >= 0 &&
            membership_remains(&each->leadership, lost) != REMAINS_WHOLE)
            return each;
    }
    return NULL;
}

static enum refusal check_departure(const struct metadata *metadata, node_id id, uint64_t *held)
{
    nodeset voters = first_five(metadata, fit_to_vote(metadata) & ~nodeset_of(id));
    if (!voters || !(metadata_settled(metadata) & ~nodeset_of(id)))
        return REFUSAL_LAST_NODE;
    if (!nodeset_is_majority(metadata->live, voters))
        return REFUSAL_MAJORITY;

    const struct meta_partition *dependent = find_dependent(metadata, id);
    if (!dependent)
        return REFUSAL_NONE;
    *held = dependent->id;
    return REFUSAL_LAST_REPLICA;
}

/* If the node was to take over another's replicas, its own replacement does that instead. */
static void begin_leaving(struct metadata *metadata, node_id id, node_id replacement)
{
    metadata->nodes[id]->leaving = true;
    NODESET_FOREACH(each, metadata->members) {
        if (each == id || metadata->nodes[each]->replacement == id)
            metadata->nodes[each]->replacement = replacement;
    }
    metadata_derive_node_sets(metadata);
}

static void give_up(struct metadata *metadata, node_id id, node_id replacement)
{
    metadata->nodes[id]->lost = true;
    metadata->nodes[id]->state = NODE_STOPPED;
    begin_leaving(metadata, id, replacement);
}

enum refusal membership_remove(struct metadata *metadata, const struct command *command,
                               uint64_t *held)
{
    if (!metadata_has_member(metadata, subject_of(command)))
        return REFUSAL_NO_NODE;
    if (nodeset_has(metadata->leaving, command->node))
        return REFUSAL_NONE;

    enum refusal refusal = check_departure(metadata, command->node, held);
    if (refusal)
        return refusal;
    history_add(&metadata->history, HISTORY_CHANGES, command, "remove node %u",
                subject_of(command));
    begin_leaving(metadata, command->node, 0);
    return REFUSAL_NONE;
}

nodeset membership_released(const struct metadata *metadata)
{
    return drained(metadata) & ~metadata->voters;
}

enum refusal membership_expel(struct metadata *metadata, const struct command *command)
{
    if (!nodeset_has(membership_released(metadata) & ~metadata->live, command->node) ||
        command->node == command->origin)
        return REFUSAL_OUTDATED;
    history_add(&metadata->history, HISTORY_CHANGES, command, "node %u has left",
                metadata_number(metadata, command->node));
    metadata_remove_node(metadata, command->node);
    return REFUSAL_NONE;
}

/* Joining */

bool membership_valid_address(const char *address)
{
    struct address parsed;
    struct problem problem;
    return address_parse(address, &parsed, &problem) == 0 && !address_is_wildcard(&parsed) &&
           strcmp(address_format(&parsed).text, address) == 0;
}

static enum refusal check_address(const struct metadata *metadata, const struct command *command,
                                  node_id yielding)
{
    if (!membership_valid_address(command->address))
        return REFUSAL_ADDRESS;
    NODESET_FOREACH(id, metadata->members & ~metadata->lost & ~nodeset_of(yielding)) {
        if (strcmp(metadata->nodes[id]->address, command->address) == 0)
            return REFUSAL_ADDRESS_TAKEN;
    }
    return REFUSAL_NONE;
}

static enum refusal check_replaceable(const struct metadata *metadata, node_id id, uint64_t *held)
{
    if (!nodeset_has(metadata->members, id))
        return REFUSAL_NO_NODE;
    if (nodeset_has(metadata->live, id))
        return REFUSAL_NODE_UP;
    if (metadata->nodes[id]->replacement)
        return REFUSAL_HAS_REPLACEMENT;

    /* It is shut out at once, so today's voters must be able to take its vote away without it. */
    if (!nodeset_is_majority(metadata->live, metadata->voters))
        return REFUSAL_MAJORITY;
    return check_departure(metadata, id, held);
}

enum refusal membership_add(struct metadata *metadata, const struct command *command,
                            uint64_t *held)
{
    node_number number = node_number_after(metadata_last_number(metadata), metadata->members);
    if (!number)
        return REFUSAL_NODE_LIMIT;
    if (!command->node || subject_of(command) != number)
        return REFUSAL_OUTDATED;
    enum refusal refusal =
        command->replaced ? check_replaceable(metadata, command->replaced, held) : REFUSAL_NONE;
    if (!refusal)
        refusal = check_address(metadata, command, command->replaced);
    if (refusal)
        return refusal;

    struct meta_node *node = metadata_add_node(metadata, command->node);
    snprintf(node->address, sizeof node->address, "%s", command->address);
    node->awaited = true;
    node->witness =
        command->replaced ? metadata->nodes[command->replaced]->witness : command->witness;
    metadata->last_node_id = MAX(metadata->last_node_id, command->node);
    node_numbers_put(&metadata->numbers, number);
    history_add(&metadata->history, HISTORY_CHANGES, command, "add node %u at %s%s", number,
                text_escape(command->address).text, node->witness ? ", as a witness" : "");
    if (command->replaced) {
        history_add(&metadata->history, HISTORY_CHANGES, command, "replace node %u with node %u",
                    metadata_number(metadata, command->replaced), number);
        give_up(metadata, command->replaced, command->node);
    }
    metadata_derive_node_sets(metadata);
    return REFUSAL_NONE;
}

enum refusal membership_move(struct metadata *metadata, const struct command *command)
{
    struct meta_node *node = metadata->nodes[command->node];
    if (!metadata_has_member(metadata, subject_of(command)) || node->lost)
        return REFUSAL_NO_NODE;
    enum refusal refusal = check_address(metadata, command, command->node);
    if (refusal || strcmp(node->address, command->address) == 0)
        return refusal;
    snprintf(node->address, sizeof node->address, "%s", command->address);
    history_add(&metadata->history, HISTORY_CHANGES, command, "move node %u to %s",
                subject_of(command), text_escape(command->address).text);
    return REFUSAL_NONE;
}

enum refusal membership_record_storage(struct metadata *metadata, const struct command *command)
{
    struct meta_node *node = metadata->nodes[command->node];
    if (!node || node->storage_id)
        return REFUSAL_OUTDATED;
    node->storage_id = command->storage_id;
    return REFUSAL_NONE;
}

void membership_roster(const struct metadata *metadata, struct roster *roster)
{
    *roster = (struct roster){.numbers = metadata->numbers};
    NODESET_FOREACH(id, metadata->members & ~metadata->lost)
        roster_add(roster, id, metadata->nodes[id]->address);
    roster_remove(roster, roster_ids(metadata->last_node_id) & ~roster->members);
}

bool membership_has_news(const struct metadata *metadata, const struct roster *roster)
{
    NODESET_FOREACH(id, roster_ids(metadata->last_node_id)) {
        const struct meta_node *node = metadata->nodes[id];
        uint32_t lap = metadata->numbers.laps[id];
        if (!roster_refuses(roster, id, lap) &&
            (!node || node->lost || lap > roster->numbers.laps[id] ||
             strcmp(node->address, roster->address[id]) != 0))
            return true;
    }
    return false;
}

/* Recovery */

/* Who gets the partitions that have no replica left. A witness does only if nobody else can, and
 * is then a witness no more. */
static node_id appoint_fallback(struct metadata *metadata, node_id survivor)
{
    if (!metadata_settled(metadata)) {
        metadata->nodes[survivor]->witness = false;
        metadata_derive_node_sets(metadata);
    }
    nodeset hosts = metadata_settled(metadata);
    return nodeset_has(hosts, survivor) ? survivor : nodeset_first(hosts);
}

enum refusal membership_recover(struct metadata *metadata, const struct command *command)
{
    if ((command->lost & ~metadata->members) ||
        nodeset_has(command->lost | metadata->awaited, command->origin))
        return REFUSAL_NO_NODE;

    history_add(&metadata->history, HISTORY_CHANGES, command, "recover, giving up nodes: %s",
                command->lost ? metadata_nodes_text(metadata, command->lost).text : "none");

    /* There may be nowhere left to go, so every removal that was under way is called off. */
    NODESET_FOREACH(id, metadata->members & ~metadata->lost) {
        metadata->nodes[id]->leaving = false;
        metadata->nodes[id]->replacement = 0;
    }
    NODESET_FOREACH(id, command->lost)
        give_up(metadata, id, 0);
    metadata_derive_node_sets(metadata);

    node_id fallback = appoint_fallback(metadata, command->origin);
    for (struct meta_partition *each = metadata->partitions; each; each = each->by_id.next) {
        if (!(leadership_replicas(&each->leadership) & metadata->lost))
            continue;
        if (membership_remains(&each->leadership, metadata->lost) != REMAINS_WHOLE)
            cursor_table_shake(metadata, each);
        move_write_off(metadata, each, fallback);
    }
    return REFUSAL_NONE;
}
