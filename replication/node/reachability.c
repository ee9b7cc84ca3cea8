#include "replication/node/reachability.h"

#include "replication/node/node.h"

enum { RECHECK_MS = 30000, RETRY_MS = 500 };

static nodeset linked_members(const struct runtime *runtime)
{
    return runtime->host.linked & runtime->roster.members & ~nodeset_of(runtime->host.self);
}

static void check(struct node *node, node_id id)
{
    struct network *network = node->options.network;
    node->reachability.of[id].due_ms = NEVER;
    network->check_address(network, id, node->runtime.roster.address[id]);
}

static void record(struct node *node, node_id id, bool reached)
{
    struct reachability *reachability = &node->reachability;
    reachability->of[id].due_ms = runtime_now(&node->runtime) + (reached ? RECHECK_MS : RETRY_MS);
    if (reached == nodeset_has(reachability->confirmed, id))
        return;
    reachability->confirmed ^= nodeset_of(id);
    peers_send_heartbeats(&node->runtime);
}

void reachability_on_link(struct node *node, const struct link_event *event)
{
    struct reachability *reachability = &node->reachability;
    node_id id = event->peer;
    if (event->change == LINK_REACHED || event->change == LINK_UNREACHED)
        record(node, id, event->change == LINK_REACHED);
    if (event->change != LINK_UP || event->lane != LANE_CONTROL)
        return;
    if (event->chain.token != reachability->of[id].token)
        reachability->confirmed &= ~nodeset_of(id);
    reachability->of[id].token = event->chain.token;
    if (nodeset_has(node->runtime.roster.members, id))
        check(node, id);
}

void reachability_on_address(struct node *node, node_id id)
{
    node->reachability.confirmed &= ~nodeset_of(id);
    node->reachability.of[id].due_ms = 0;
    peers_send_heartbeats(&node->runtime);
}

void node_set_listening(struct node *node, bool listening)
{
    node->reachability.deaf = !listening;
}

void reachability_review(struct node *node)
{
    NODESET_FOREACH(id, linked_members(&node->runtime)) {
        if (runtime_now(&node->runtime) >= node->reachability.of[id].due_ms)
            check(node, id);
    }
}

nodeset reachability_unreached(const struct node *node)
{
    nodeset unconfirmed = node->runtime.client ? 0 : ~node->reachability.confirmed;
    nodeset self = node->reachability.deaf ? nodeset_of(node->runtime.host.self) : 0;
    return self | (linked_members(&node->runtime) & (unconfirmed | forwarding_in_use(node)));
}
