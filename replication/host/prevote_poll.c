#include "replication/host/prevote_poll.h"

#include "replication/metadata/membership.h"
#include "replication/net/connection.h"
#include "replication/net/events.h"
#include "replication/net/transport.h"
#include "replication/quorum/quorum_recovery.h"
#include "replication/wire/message.h"

struct round {
    struct prevote_poll *poll;
    struct network *network;
    nodeset pending;
    struct problem problem; /* Why a node that runs could not be asked. */
    bool late;
};

static void ask(struct round *round, node_id peer)
{
    struct buffer head = {0};
    struct message message = {.type = MESSAGE_RAFT, .payload = round->poll->question};
    message_encode(&message, &head);
    round->network->send(round->network, peer, LANE_CONTROL, buffer_slice(&head), message.payload);
    buffer_free(&head);
}

static bool is_genuine(const struct prevote_poll *poll, const struct link_event *event)
{
    struct storage_version known =
        version_table_known(poll->versions, poll->metadata, event->peer, &event->chain);
    return event->lap > poll->versions->numbers.laps[event->peer] ||
           storage_chain_contains(&event->chain, &known);
}

static void on_link(void *context, const struct link_event *event)
{
    struct round *round = context;
    struct prevote_poll *poll = round->poll;
    if (event->change == LINK_DISOWNED) {
        poll->disowner = event->peer;
        round->pending = 0;
    } else if (event->change == LINK_DUPLICATE) {
        problem_set(&round->problem, -EBUSY, "node %u says that node %u is running elsewhere",
                    metadata_number(poll->metadata, event->peer),
                    metadata_number(poll->metadata, poll->self));
        problem_remedy(&round->problem, "recover the node itself, and not a copy, if need be");
        round->pending = 0;
    } else if (event->change == LINK_CONTESTED ||
               (event->change == LINK_UP && event->lane == LANE_CONTROL &&
                is_genuine(poll, event))) {
        poll->reached |= nodeset_of(event->peer);
    } else if (event->change == LINK_REFUSED) {
        round->pending &= ~nodeset_of(event->peer);
    }
}

/* A node that has only just started ignores the question, so each heartbeat brings it again. */
static void on_heartbeat(struct round *round, node_id peer, const struct heartbeat *heartbeat)
{
    struct prevote_poll *poll = round->poll;
    if (storage_chain_contains(&poll->versions->chain, &heartbeat->your_version)) {
        ask(round, peer);
        return;
    }
    poll->outdated = true;
    poll->objecting |= nodeset_of(peer);
    round->pending &= ~nodeset_of(peer);
}

static bool on_frame(void *context, node_id peer, enum lane lane, struct slice frame)
{
    (void)lane;
    struct round *round = context;
    struct prevote_poll *poll = round->poll;
    struct message message;
    if (!nodeset_has(poll->reached, peer) || message_decode(frame, &message) < 0)
        return true;
    if (message.type == MESSAGE_HEARTBEAT)
        on_heartbeat(round, peer, &message.heartbeat);
    if (message.type != MESSAGE_RAFT)
        return true;

    enum quorum_opinion opinion = quorum_recovery_opinion(message.payload);
    if (opinion != QUORUM_NO_OPINION) {
        *(opinion == QUORUM_CONSENTS ? &poll->consenting : &poll->objecting) |= nodeset_of(peer);
        round->pending &= ~nodeset_of(peer);
    }
    return true;
}

/* A name that no longer resolves, or an address that has passed to something else, counts as a lost
 * node. But a node that refuses us over a certificate or a protocol version is running, so that is
 * an error. */
static void on_problem(void *context, const struct problem *problem)
{
    int code = problem->code;
    if (code == -EKEYEXPIRED || code == -EKEYREVOKED || code == -EPROTONOSUPPORT)
        ((struct round *)context)->problem = *problem;
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    ((struct round *)context)->late = true;
}

int prevote_poll_run(struct prevote_poll *poll, struct problem *problem)
{
    struct event_base *events = event_base_new();
    if (!events)
        return problem_set(problem, -EMFILE, "cannot set up an event loop");
    struct roster roster;
    struct roster recorded;
    cluster_roster(poll->cluster, &roster);
    membership_roster(poll->metadata, &recorded);
    roster_merge(&roster, &recorded);

    struct listener none = {0};
    struct transport *transport =
        transport_new(&(struct transport_options){.events = events,
                                                  .tls = poll->tls,
                                                  .listener = &none,
                                                  .cluster = poll->cluster,
                                                  .self = poll->self});
    struct round round = {
        .poll = poll,
        .network = transport_network(transport),
        .pending = roster.members & ~nodeset_of(poll->self),
    };
    round.network->set_roster(round.network, &roster);
    transport_start(transport, &poll->versions->chain,
                    (struct network_receiver){&round, on_link, on_frame, on_problem});

    struct event *deadline = events_new(events, -1, 0, on_deadline, &round);
    events_add_after(deadline, HANDSHAKE_TIMEOUT_MS);
    while (round.pending && !round.late && event_base_loop(events, EVLOOP_ONCE) == 0)
        transport_flush(transport);

    event_free(deadline);
    transport_free(transport);
    event_base_free(events);
    *problem = round.problem;
    return problem->code;
}
