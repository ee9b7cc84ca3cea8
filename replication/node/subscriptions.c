#include "replication/node/subscriptions.h"

#include "replication/metadata/cursor_table.h"
#include "replication/metadata/view.h"
#include "replication/node/node.h"

enum {
    BACKLOG_BYTES_MAX = 4 * MIB,
    PART_BYTES_MAX = 256 * KIB,

    /* A snapshot counts as one command for each so many bytes, and so many partitions or cursors
     * that had to be looked at. */
    WORK_BYTES = 32 * KIB,
    WORK_ENTRIES = 500,
    TURN_WORK_MAX = 64,

    /* `isrfs recover` may have taken the index back below that of the client's view. */
    CATCH_UP_MS_MAX = 5000,
};

static struct lock_holder session_of(const struct client_link *link)
{
    return (struct lock_holder){link->client, link->mount_id};
}

static void send_update(struct node *node, const struct client_link *link, struct slice update)
{
    for (size_t at = 0; at < update.size; at += PART_BYTES_MAX) {
        size_t size = MIN(update.size - at, PART_BYTES_MAX);
        struct message message = {
            .type = MESSAGE_VIEW,
            .poll = {.subscription = link->subscription, .complete = at + size == update.size},
            .payload = {update.data + at, size},
        };
        outbox_send(&node->runtime, link->peer, &message);
    }
}

/* Snapshots */

static void owe_snapshot(struct node *node, struct client_link *link)
{
    link->stale = node->gateway.owes_snapshots = node->runtime.again = true;
}

static bool may_send_snapshot(const struct node *node, const struct client_link *link)
{
    const struct runtime *runtime = &node->runtime;
    bool new_enough =
        runtime->metadata->index >= link->least_index ||
        (peers_in_touch(runtime) && runtime->metadata->index >= runtime->highest_index &&
         runtime_now(runtime) >= link->subscribed_ms + CATCH_UP_MS_MAX);
    return link->stale && !link->dropped && new_enough && runtime->replicas_open &&
           client_table_find(runtime->metadata, link->client) &&
           client_links_backlog(runtime, link) < BACKLOG_BYTES_MAX / 2 &&
           budget_allows(&node->gateway.work, link->memory.holder, 1);
}

/* Returns how much work it was. */
static uint64_t send_snapshot(struct node *node, struct client_link *link)
{
    const struct metadata *metadata = node->runtime.metadata;
    struct buffer update = {0};
    view_encode_snapshot(metadata, session_of(link), &update);
    send_update(node, link, buffer_slice(&update));
    link->stale = false;

    uint64_t entries = HASH_CNT(by_id, metadata->partitions) + HASH_CNT(by_id, metadata->cursors);
    uint64_t work = 1 + update.size / WORK_BYTES + entries / WORK_ENTRIES;
    budget_add(&node->gateway.work, link->memory.holder, work);
    buffer_free(&update);
    return work;
}

void subscriptions_send_snapshots(struct node *node)
{
    uint64_t work = 0;
    struct client_link *link = node->runtime.client_links.all;
    for (; link && work < TURN_WORK_MAX; link = link->hh.next) {
        if (may_send_snapshot(node, link))
            work += send_snapshot(node, link);
    }
    node->gateway.owes_snapshots = link;
}

void subscriptions_on_applied(struct node *node, struct client_link *link,
                              const struct command *command, const struct change *change)
{
    struct buffer update = {0};
    if (link->stale ||
        !view_encode_change(node->runtime.metadata, session_of(link), command, change, &update) ||
        (update.size > 0 && client_links_backlog(&node->runtime, link) > BACKLOG_BYTES_MAX))
        owe_snapshot(node, link);
    else
        send_update(node, link, buffer_slice(&update));
    buffer_free(&update);
}

/* Polls */

void subscriptions_refuse(struct node *node, struct client_link *link, enum refusal refusal)
{
    outbox_send(&node->runtime, link->peer,
                &(struct message){.type = MESSAGE_POLLED, .poll = {.refusal = refusal}});
}

/* The answer follows every update up to its index, as the two share a queue. */
static void answer(struct node *node, const struct client_link *link, uint64_t serial)
{
    struct runtime *runtime = &node->runtime;
    bool in_touch = runtime->phase == PHASE_RUNNING && peers_in_touch(runtime) &&
                    !pause_catching_up(runtime) && !peers_self_stalled(runtime);
    struct message message = {
        .type = MESSAGE_POLLED,
        .poll =
            {
                .serial = serial,
                .subscription = link->subscription,
                .index = runtime->metadata->index,
                .complete = link->subscription && !link->stale,
                .names_current = runtime->metadata->index >= runtime->names_index,
                .controller = in_touch ? runtime->controller : 0,
                .sync_ms = runtime->peers[runtime->host.self].health.sync_ms,
                .clock = cluster_clock_report(&runtime->host.cluster_clock),
                .offered = forwarding_offer(node),
                .unreached = reachability_unreached(node),
            },
    };
    outbox_send(runtime, link->peer, &message);
}

void subscriptions_on_poll(struct node *node, struct client_link *link,
                           const struct poll_message *poll)
{
    if (!poll->mount_id || (link->mount_id && link->mount_id != poll->mount_id)) {
        client_links_drop(&node->runtime, link, "claimed to be another mount");
        return;
    }
    link->mount_id = poll->mount_id;
    if (poll->subscription != link->subscription) {
        link->subscription = poll->subscription;
        link->least_index = poll->index;
        link->subscribed_ms = runtime_now(&node->runtime);
        link->stale = link->subscription != 0;
    }
    if (may_send_snapshot(node, link))
        send_snapshot(node, link);
    answer(node, link, poll->serial);
}
