#include "replication/runtime/client_links.h"

#include <utlist.h>

#include "replication/metadata/client_table.h"
#include "replication/runtime/runtime.h"

static const struct budget_limit memory_limit = {.total = (uint64_t)1024 * MIB};

static void wake_partition(void *context, uint32_t partition)
{
    struct local_partition *local = local_partition_find(context, partition);
    if (local)
        local_partition_wake(local);
}

struct client_link *client_links_add(struct runtime *runtime, const struct link_event *event)
{
    struct client_links *links = &runtime->client_links;
    struct client_link *link = memory_zeroed(sizeof *link);
    links->memory.limit = &memory_limit;
    *link = (struct client_link){
        .peer = event->peer,
        .client = event->client,
        .certificate_expiry_s = event->certificate_expiry_s,
        .heard_ms = runtime_now(runtime),
        .scheduler = {.network = runtime->options.network,
                      .peer = event->peer,
                      .wake = wake_partition,
                      .context = runtime,
                      .clock = runtime->options.clock,
                      .commits = &runtime->outbox.commits},
        .memory = {.budget = &links->memory, .holder = shares_holder(event->client, 0)},
    };
    HASH_ADD(hh, links->all, peer, sizeof link->peer, link);
    return link;
}

void client_links_remove(struct runtime *runtime, struct client_link *link)
{
    struct client_links *links = &runtime->client_links;
    assert(links->all);
    if (link->prev)
        DL_DELETE(links->queued, link);
    HASH_DELETE(hh, links->all, link);
    link_scheduler_clear(&link->scheduler);
    peer_inbox_clear(&link->inbox);
    charge_set(&link->memory, 0);
    free(link);
}

struct client_link *client_links_find(const struct runtime *runtime, node_id peer)
{
    struct client_link *link;
    HASH_FIND(hh, runtime->client_links.all, &peer, sizeof peer, link);
    return link;
}

void client_links_drop(struct runtime *runtime, struct client_link *link, const char *reason)
{
    if (link->dropped)
        return;
    link->dropped = true;
    runtime->options.network->reset(runtime->options.network, link->peer, LANE_DATA);
    if (!reason)
        return;
    struct problem problem;
    problem_set(&problem, -EPROTO, "a mount of %s %s, and was disconnected",
                client_table_origin_text(runtime->metadata, link->client).text, reason);
    problem_remedy(&problem, "if this goes on, check its hosts, or use 'isrfs client remove'");
    errors_add(runtime, 0, NULL, &problem);
}

static struct link_state state_of(const struct runtime *runtime, const struct client_link *link)
{
    return runtime->options.network->state(runtime->options.network, link->peer, LANE_DATA);
}

size_t client_links_backlog(const struct runtime *runtime, const struct client_link *link)
{
    size_t bytes = state_of(runtime, link).backlog;
    for (enum traffic traffic = 0; traffic < TRAFFIC_COUNT; traffic++)
        bytes += link->scheduler.shares[traffic].bytes;
    return bytes;
}

void client_links_charge(struct runtime *runtime, struct client_link *link)
{
    uint64_t received_bytes = state_of(runtime, link).received_bytes;
    uint64_t unframed_bytes = received_bytes - MIN(link->framed_bytes, received_bytes);
    uint64_t bytes = unframed_bytes + link->inbox.unfinished_bytes + link->inbox.parked_bytes +
                     link->waiting_bytes + client_links_backlog(runtime, link);
    if (bytes <= link->memory.amount ||
        budget_allows(link->memory.budget, link->memory.holder, bytes - link->memory.amount))
        charge_set(&link->memory, bytes);
    else
        client_links_drop(runtime, link,
                          "took more than that client's share of this node's memory");
}

static void note_queued(struct runtime *runtime, struct client_link *link)
{
    if (link->scheduler.queues && !link->prev)
        DL_APPEND(runtime->client_links.queued, link);
}

void client_links_send(struct runtime *runtime, node_id peer, const struct message *message,
                       struct slice head)
{
    struct client_link *link = client_links_find(runtime, peer);
    if (!link || link->dropped)
        return;
    link_scheduler_send(&link->scheduler, message, head);
    note_queued(runtime, link);
    if (link->prev)
        client_links_charge(runtime, link);
}

bool client_links_congested(struct runtime *runtime, node_id peer, uint32_t partition,
                            enum traffic traffic, size_t size)
{
    struct client_link *link = client_links_find(runtime, peer);
    return !link || link->dropped ||
           link_scheduler_congested(&link->scheduler, partition, traffic, size);
}

void client_links_count_waiting(struct runtime *runtime, node_id peer, ssize_t bytes)
{
    struct client_link *link = client_links_find(runtime, peer);
    if (link)
        link->waiting_bytes += (size_t)bytes;
}

void client_links_step(struct runtime *runtime)
{
    struct client_link *link;
    struct client_link *next;
    DL_FOREACH_SAFE(runtime->client_links.queued, link, next) {
        link_scheduler_step(&link->scheduler);
        if (link->scheduler.queues)
            continue;
        DL_DELETE(runtime->client_links.queued, link);
        link->prev = NULL;
        client_links_charge(runtime, link);
    }
}

void client_links_free(struct runtime *runtime)
{
    while (runtime->client_links.all)
        client_links_remove(runtime, runtime->client_links.all);
    budget_free(&runtime->client_links.memory);
}
