#include "replication/quorum/quorum_election.h"

enum {
    NEWS_MS = 3, /* For the others to hear, as we have, that the leader is gone. */
    TURN_MS = 10, /* Between one voter's turn to stand and the next one's. */
    COURTESY_MS = 50, /* For a candidate that has our pre-vote to ask for our vote. */
    PAUSE_MS_MIN = 20,
    PAUSE_MS_MAX = 250,
};

/* From `base_ms` to half as much again, counted from now. */
static uint64_t after_about(struct quorum_election *election, uint32_t base_ms)
{
    return election->driver->now_ms + raft_random(&election->random, base_ms, base_ms * 3 / 2);
}

/* Voters stand in the order of their ids, so that they do not split the vote. */
static uint64_t our_turn(const struct quorum_election *election)
{
    const struct raft_driver *driver = election->driver;
    nodeset ahead = driver_members(driver).voters & ~election->gone;
    ahead &= nodeset_of(driver->self) - 1;
    return driver->now_ms + NEWS_MS + (uint64_t)nodeset_count(ahead) * TURN_MS;
}

static void postpone(struct quorum_election *election, uint64_t until_ms)
{
    election->due_ms = MAX(election->due_ms, until_ms);
}

/* Waits for a leader, a candidate or voters, any of which may be waiting for a disk. */
static void await_peers(struct quorum_election *election)
{
    election->due_ms = election->awaited_ms = after_about(election, QUORUM_ELECTION_MS);
}

static bool may_stand(const struct quorum_election *election)
{
    const struct raft_driver *driver = election->driver;
    return !election->retired && !driver->newcomer &&
           !quorum_store_is_below_floor(&driver->store) &&
           nodeset_has(driver_members(driver).voters, driver->self);
}

void quorum_election_init(struct quorum_election *election, struct raft_driver *driver,
                          uint32_t seed)
{
    *election =
        (struct quorum_election){.driver = driver, .random = seed, .term = driver_term(driver)};
    /* If there is a leader after all, our pre-vote fails and disturbs nobody. */
    quorum_election_hasten(election);
}

void quorum_election_notice_term(struct quorum_election *election)
{
    if (election->term == driver_term(election->driver))
        return;
    assert(driver_term(election->driver) > election->term);
    election->term = driver_term(election->driver);
    election->leader = 0;
    if (driver_is_polling(election->driver, false))
        await_peers(election);
    else
        postpone(election, our_turn(election) + COURTESY_MS);
}

void quorum_election_follow(struct quorum_election *election, node_id peer)
{
    assert(peer != election->driver->self);
    quorum_election_notice_term(election);
    election->leader = peer;
    election->heard_ms = election->driver->now_ms;
    await_peers(election);
    election->pause_ms = PAUSE_MS_MIN;
}

void quorum_election_hasten(struct quorum_election *election)
{
    election->leader = 0;
    election->due_ms = our_turn(election);
    election->awaited_ms = 0;
    election->pause_ms = PAUSE_MS_MIN;
}

void quorum_election_on_peer_gone(struct quorum_election *election, node_id peer)
{
    election->gone |= nodeset_of(peer);
    if (peer == election->leader)
        quorum_election_hasten(election);
}

void quorum_election_on_peer_back(struct quorum_election *election, node_id peer)
{
    election->gone &= ~nodeset_of(peer);
    /* It may be the voter that our last round lacked. */
    if (driver_is_polling(election->driver, true) && !election->yielded) {
        election->due_ms = MIN(election->due_ms, our_turn(election));
        election->pause_ms = PAUSE_MS_MIN;
    }
}

static void on_vote(struct quorum_election *election, node_id peer,
                    const struct quorum_message *request)
{
    struct raft_driver *driver = election->driver;
    if (peer == election->leader && request->term > election->term)
        election->leader = 0; /* It would not stand if it still led. */
    if (!quorum_store_may_support(&driver->store, request->vote.last))
        return;

    bool leaderless = !driver_leads(driver) &&
                      (election->leader == 0 ||
                       driver->now_ms - election->heard_ms >= driver_election_ms(driver));
    if (!driver_receive_vote(driver, peer, request, leaderless))
        return;
    if (!request->vote.pre_vote) {
        await_peers(election);
        return;
    }
    postpone(election, our_turn(election) + COURTESY_MS);
    /* Two that stand at once grant each other's pre-votes. Only one may go on. */
    if (peer < driver->self ||
        quorum_position_before(quorum_log_last(&driver->store.log), request->vote.last))
        election->yielded = true;
}

/* The library reads its candidate's state whether or not it is a candidate, and takes a late
 * pre-vote for news of a later term. So it sees only replies to the round under way. */
static bool is_awaited(const struct quorum_election *election, const struct quorum_message *reply)
{
    if (election->retired || !driver_is_polling(election->driver, reply->vote_reply.pre_vote))
        return false;
    if (reply->vote_reply.pre_vote && reply->vote_reply.granted)
        return !election->yielded && reply->term == election->term + 1;
    return true;
}

static void on_timeout_now(struct quorum_election *election, node_id peer,
                           const struct quorum_message *message)
{
    struct raft_driver *driver = election->driver;
    if (!may_stand(election) || peer != election->leader || message->term != election->term)
        return;
    if (driver_members(driver).voters == nodeset_of(driver->self))
        driver_campaign(driver);
    else
        driver_receive(driver, peer, message);
}

void quorum_election_receive(struct quorum_election *election, node_id peer,
                             const struct quorum_message *message)
{
    if (message->kind == QUORUM_VOTE)
        on_vote(election, peer, message);
    else if (message->kind == QUORUM_TIMEOUT_NOW)
        on_timeout_now(election, peer, message);
    else if (is_awaited(election, message))
        driver_receive(election->driver, peer, message);
}

uint64_t quorum_election_due_ms(const struct quorum_election *election)
{
    if (!election->awaited_ms)
        return election->due_ms;
    return MAX(election->due_ms, election->awaited_ms + election->driver->allowance_ms);
}

void quorum_election_step(struct quorum_election *election)
{
    if (election->driver->now_ms < quorum_election_due_ms(election))
        return;
    election->leader = 0;
    election->awaited_ms = 0;
    if (!may_stand(election)) {
        election->due_ms = NEVER; /* Only a leader can change that, and it will set the timer. */
        return;
    }
    election->yielded = false;
    election->due_ms = after_about(election, election->pause_ms);
    election->pause_ms = MIN(2 * election->pause_ms, PAUSE_MS_MAX);
    driver_campaign(election->driver);
}
