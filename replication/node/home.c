#include "replication/node/home.h"

#include "replication/metadata/view.h"
#include "replication/node/metadata_listener.h"
#include "replication/node/node.h"
#include "replication/runtime/clocks.h"

/* A home that leaves a poll unanswered for this long is given up, if another answers. */
enum { SILENCE_MS = 600, FALSE_STARTS_MAX = 4 };

/* For a removed client to move its spool to lost+found. Its next start goes on with the rest. */
enum { EMPTYING_MS_MAX = 60000 };

static int apply_stored(void *context, struct slice update)
{
    return metadata_listener_on_update(context, update);
}

void home_open(struct node *node)
{
    view_file_open(&node->home.file, &node->runtime, node->options.ledger,
                   node->replicas.storage.directory, apply_stored, node);
}

void home_close(struct node *node)
{
    view_file_close(&node->home.file);
    buffer_free(&node->home.update);
}

/* Choosing a home */

static void subscribe(struct node *node, node_id id)
{
    struct home *home = &node->home;
    node->runtime.polls.home = id;
    node->runtime.again = true;
    home->subscription++;
    home->subscribed = false;
    buffer_free(&home->update);
}

static void set_controller(struct runtime *runtime, node_id controller)
{
    if (controller != runtime->controller)
        proposals_resend(runtime);
    runtime->controller = controller;
}

/* A snapshot can fill a slow link, which then loses packets and stalls. Each new home begins the
 * snapshot again, so the client must grow more patient, or it might never get one. */
static uint64_t silence_deadline_ms(const struct node *node, node_id id)
{
    return node->runtime.peers[id].heard_ms + ((uint64_t)SILENCE_MS << node->home.false_starts);
}

static bool is_silent(const struct node *node, node_id id, uint64_t now_ms)
{
    return node->home.nodes[id].awaited && now_ms >= silence_deadline_ms(node, id);
}

static bool awaits_view(const struct home *home)
{
    return !home->subscribed || home->update.size > 0;
}

/* The rest of its snapshot would only stand in the way of the next. */
static void drop_silent_link(struct node *node, node_id id)
{
    struct home *home = &node->home;
    if (id == node->runtime.polls.home && awaits_view(home))
        home->false_starts = MIN(home->false_starts + 1, FALSE_STARTS_MAX);
    node->options.network->reset(node->options.network, id, LANE_DATA);
}

/* Higher is better. With no controller anywhere, the newest metadata is best. */
static uint64_t merit(const struct node *node, node_id id, uint64_t now_ms)
{
    const struct polled_node *polled = &node->home.nodes[id];
    const struct peer *peer = &node->runtime.peers[id];
    if (!polled->answered)
        return 0;
    if (is_silent(node, id, now_ms))
        return 1;
    return polled->controller ? UINT64_MAX : 2 + peer->applied;
}

static void review_home(struct node *node, uint64_t now_ms)
{
    struct runtime *runtime = &node->runtime;
    node_id best = runtime->polls.home;
    nodeset later = runtime->roster.members;
    for (uint64_t n = node->options.random % MAX(nodeset_count(later), 1); n > 0; n--)
        later &= later - 1;
    node_id first = nodeset_first(later); /* Each client prefers another. */
    NODESET_FOREACH(id, runtime->host.linked) {
        uint64_t offered = merit(node, id, now_ms);
        uint64_t present = merit(node, best, now_ms);
        bool preferred = best != runtime->polls.home && best < first && id >= first;
        if (offered > present || (offered == present && preferred))
            best = id;
    }
    if (best != runtime->polls.home) {
        if (is_silent(node, runtime->polls.home, now_ms) && awaits_view(&node->home))
            drop_silent_link(node, runtime->polls.home);
        subscribe(node, best);
        proposals_resend(runtime);
    }
    set_controller(runtime, node->home.nodes[best].controller);
}

/* What the nodes send */

void home_on_link(struct node *node, node_id id, bool up)
{
    struct runtime *runtime = &node->runtime;
    node->home.nodes[id] = (struct polled_node){0};
    if (up)
        runtime->peers[id].heard_ms = runtime_now(runtime);
    if (id == runtime->polls.home)
        subscribe(node, 0);
}

void home_on_problem(struct node *node, const struct problem *problem)
{
    if (problem->code == -EKEYREVOKED &&
        runtime_wall_s(&node->runtime) > node->options.certificate_expiry_s)
        session_on_refusal(node, problem);
    else
        errors_add(&node->runtime, 0, NULL, problem);
}

static void on_refusal(struct node *node, enum refusal refusal)
{
    struct problem problem;
    refusal_explain(refusal, &problem);
    if (refusal == REFUSAL_CLIENT_REMOVED && !node->home.end_ms) {
        node->home.end_ms = runtime_now(&node->runtime) + EMPTYING_MS_MAX;
        spools_shut_out(&node->client);
    } else if (refusal != node->home.refusal) {
        session_on_refusal(node, &problem);
    }
    node->home.refusal = refusal;
}

static uint64_t step_removed(struct node *node)
{
    if (!spools_emptied(&node->client) && runtime_now(&node->runtime) < node->home.end_ms)
        return node->home.end_ms;
    struct problem problem;
    refusal_explain(REFUSAL_CLIENT_REMOVED, &problem);
    runtime_fail(&node->runtime, &problem);
    return NEVER;
}

static bool any_parked(const struct runtime *runtime)
{
    NODESET_FOREACH(id, runtime->host.linked) {
        if (runtime->peers[id].inbox.parked)
            return true;
    }
    return false;
}

/* No command up to the answer's index concerns this mount, beyond those that it has been sent. */
static void on_view_current(struct runtime *runtime, const struct poll_message *answer)
{
    runtime->metadata->index = MAX(runtime->metadata->index, answer->index);
    if (answer->controller && answer->names_current)
        runtime->polls.current_serial = answer->serial;
}

bool home_on_polled(struct node *node, node_id from, const struct message *message)
{
    struct runtime *runtime = &node->runtime;
    const struct poll_message *answer = &message->poll;
    struct polled_node *polled = &node->home.nodes[from];
    if (!runtime->client || answer->refusal >= REFUSAL_COUNT)
        return false;
    if (answer->refusal) {
        on_refusal(node, answer->refusal);
        return true;
    }

    polled->awaited = false;
    polled->answered = true;
    polled->controller = answer->controller;
    runtime->peers[from].applied = answer->index;
    runtime->peers[from].health.sync_ms = answer->sync_ms;
    runtime->peers[from].health.unreached = answer->unreached;
    forwarding_on_offer(node, from, answer->offered);
    clocks_on_heartbeat(runtime, from, answer->clock);
    bool current = from == runtime->polls.home && node->home.subscribed && answer->complete &&
                   answer->subscription == node->home.subscription;
    if (current)
        on_view_current(runtime, answer);
    if (runtime->polls.current_serial == answer->serial && !any_parked(runtime) &&
        answer->index >= runtime->polls.wanted_index)
        polled->backoff = (struct backoff){0};
    else
        backoff_refused(&polled->backoff, runtime_now(runtime));
    return true;
}

bool home_on_view(struct node *node, node_id from, const struct message *message)
{
    struct home *home = &node->home;
    if (!node->runtime.client)
        return false;
    if (from != node->runtime.polls.home || message->poll.subscription != home->subscription)
        return true;
    buffer_append(&home->update, message->payload.data, message->payload.size);
    if (!message->poll.complete)
        return true;

    struct buffer update = home->update;
    home->update = (struct buffer){0};
    bool is_snapshot = update.data[0] == UPDATE_SNAPSHOT;
    view_file_add(&home->file, buffer_slice(&update), is_snapshot);
    home->subscribed = true;
    home->false_starts = 0;
    int rc = metadata_listener_on_update(node, buffer_slice(&update));
    buffer_free(&update);
    if (!is_snapshot && rc < 0)
        subscribe(node, from);
    return rc == 0 || !is_snapshot;
}

/* Polling */

static void send_poll(struct node *node, node_id id, uint64_t subscription)
{
    struct runtime *runtime = &node->runtime;
    struct polled_node *polled = &node->home.nodes[id];
    polled->asked_ms = runtime_now(runtime);
    polled->awaited = true;
    polled->subscription = subscription;
    struct message message = {.type = MESSAGE_POLL,
                              .poll = {.serial = ++runtime->polls.serial,
                                       .mount_id = runtime->polls.mount_id,
                                       .subscription = subscription,
                                       .index = runtime->metadata->index}};
    outbox_send(runtime, id, &message);
}

/* Whether something waits for this node's next answer: a lookup, a barrier or a parked reply. */
static bool is_wanted(const struct runtime *runtime, node_id id)
{
    const struct polls *polls = &runtime->polls;
    if (runtime->peers[id].applied < polls->wanted_index &&
        runtime_now(runtime) < polls->wanted_until_ms)
        return true;
    if (id != polls->home)
        return false;
    return any_parked(runtime) || polls->current_serial < polls->wanted_serial ||
           !runtime->controller;
}

/* An answer may wait behind a long update. The node must hear from the client meanwhile, or the
 * session would end. */
static void hear_unfinished_frames(struct node *node, node_id id, uint64_t now_ms)
{
    struct network *network = node->options.network;
    struct polled_node *polled = &node->home.nodes[id];
    uint64_t received_bytes = network->state(network, id, LANE_DATA).received_bytes;
    if (received_bytes == polled->received_bytes)
        return;
    polled->received_bytes = received_bytes;
    node->runtime.peers[id].heard_ms = now_ms;
    if (polled->awaited)
        node->runtime.peers[id].data_ms = now_ms;
    if (polled->awaited && now_ms >= polled->asked_ms + LEASE_RENEWAL_MS)
        send_poll(node, id, polled->subscription);
}

/* A node counts as heard from for as long as it owes no answer. Returns when to look again. */
static uint64_t step_node(struct node *node, node_id id, uint64_t now_ms)
{
    struct runtime *runtime = &node->runtime;
    struct polled_node *polled = &node->home.nodes[id];
    struct peer *peer = &runtime->peers[id];
    if (!polled->awaited) {
        peer->heard_ms = now_ms;
        uint64_t subscription = id == runtime->polls.home ? node->home.subscription : 0;
        uint64_t due_ms = polled->asked_ms + MIN(LEASE_RENEWAL_MS, node->options.timeout_ms / 2);
        if (is_wanted(runtime, id))
            due_ms = MIN(due_ms, polled->backoff.until_ms);
        else
            polled->backoff = (struct backoff){0};
        if (polled->answered && subscription == polled->subscription && now_ms < due_ms)
            return due_ms;
        send_poll(node, id, subscription);
    }

    /* TCP would take minutes to give up on a cut link, and to notice that it has healed. */
    uint64_t limit_ms = silence_deadline_ms(node, id) + node->options.timeout_ms;
    if (now_ms >= limit_ms)
        drop_silent_link(node, id);
    return is_silent(node, id, now_ms) ? MAX(limit_ms, now_ms + 1) : silence_deadline_ms(node, id);
}

uint64_t home_step(struct node *node)
{
    if (node->home.end_ms)
        return step_removed(node);
    struct runtime *runtime = &node->runtime;
    uint64_t now_ms = runtime_now(runtime);
    NODESET_FOREACH(id, runtime->host.linked)
        hear_unfinished_frames(node, id, now_ms);
    review_home(node, now_ms);
    if (node->home.subscribed && view_file_wants_snapshot(&node->home.file))
        subscribe(node, runtime->polls.home);
    uint64_t deadline = NEVER;
    NODESET_FOREACH(id, runtime->host.linked)
        deadline = earlier_deadline(deadline, step_node(node, id, now_ms));
    if (peers_in_touch(runtime))
        runtime->in_touch_ms = MIN(peers_silent_since(runtime, runtime->polls.home), now_ms);
    runtime->behind_ms = 0;
    return earlier_deadline(deadline, session_step(node));
}
