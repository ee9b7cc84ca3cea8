#include "replication/quorum/raft_driver.h"

#include <string.h>

#include "replication/quorum/raft_convert.h"
#include "replication/quorum/raft_guards.h"

static_assert(RAFT_VERSION_NUMBER == 2200 || RAFT_VERSION_NUMBER == 2201,
              "C-Raft 0.22.0 or 0.22.1 is needed: other versions differ in who frees what");

/* The library's clock runs this far ahead of ours, so that a timer set to 0 has always expired. */
enum { CLOCK_LEAD_MS = 2 * (QUORUM_ELECTION_MS + QUORUM_ALLOWANCE_MS_MAX) };

/* Sent to a follower and not yet acknowledged. So many may share one of its syncs. */
enum { INFLIGHT_ENTRIES_MAX = 16 * QUORUM_MESSAGE_ENTRIES_MAX };

void driver_post(struct raft_driver *driver, struct quorum_event event)
{
    if (driver->holding && !event.problem) {
        buffer_append(&driver->held, &event, sizeof event);
        buffer_append(&driver->held, event.bytes.data, event.bytes.size);
    } else if (!driver->failed) {
        driver->output.post(driver->output.context, &event);
    }
}

static void fail(struct raft_driver *driver, const struct problem *problem)
{
    driver_post(driver, (struct quorum_event){.kind = QUORUM_FAILURE, .problem = problem});
    driver->failed = true;
}

static int describe_status(struct problem *problem, int status)
{
    problem_set(problem, -EIO, "the Raft library failed: %s", raft_strerror(status));
    return problem_remedy(problem, "start the node again");
}

void driver_send(struct raft_driver *driver, node_id peer, const struct quorum_message *message)
{
    driver->encoded.size = 0;
    quorum_message_encode(message, &driver->encoded);
    assert(driver->encoded.size <= QUORUM_MESSAGE_BYTES_MAX);
    driver_post(driver, (struct quorum_event){.kind = QUORUM_MESSAGE,
                                              .peer = peer,
                                              .bytes = buffer_slice(&driver->encoded)});
}

/* The library starts again from a follower's match whenever a heartbeat passes without a reply,
 * which would fill a slow link with repeats. So what is on its way is left out, until a rejection
 * shows that it was lost. Entries that continue nothing that was sent get one message at first. */
static struct quorum_append choose_unsent(struct raft_driver *driver, node_id peer,
                                          struct quorum_append append)
{
    uint64_t *sent = &driver->sent_index[peer];
    if (append.previous.index < *sent)
        append =
            quorum_append_skip(append, (uint32_t)MIN(*sent - append.previous.index, append.count));
    else if (append.previous.index > *sent)
        append.count = quorum_message_capacity(append.entries, append.count);
    *sent = MAX(*sent, append.previous.index + append.count);
    return append;
}

/* Fills in the entries, in as many messages as they need. */
static void send_append(struct raft_driver *driver, node_id peer, struct quorum_message message)
{
    struct quorum_append rest = message.append;
    if (nodeset_has(driver->silent | guard_being_demoted(&driver->raft), peer))
        rest.count = 0;
    if (rest.count > 0) {
        rest.entries = quorum_log_entry(&driver->store.log, rest.previous.index + 1);
        rest = choose_unsent(driver, peer, rest);
    }
    do {
        message.append = rest;
        message.append.count = quorum_message_capacity(rest.entries, rest.count);
        driver_send(driver, peer, &message);
        rest = quorum_append_skip(rest, message.append.count);
    } while (rest.count > 0);
}

static void send_message(struct raft_driver *driver, const struct raft_message *outgoing)
{
    node_id peer = (node_id)outgoing->server_id;
    struct quorum_message message = convert_raft_message(outgoing);
    if (message.kind == QUORUM_APPEND) {
        send_append(driver, peer, message);
        return;
    }
    /* An empty chunk is an offer. The follower asks for the rest at its own pace. */
    if (message.kind == QUORUM_CHUNK)
        message = guard_snapshot_chunk(&driver->store.log.snapshot, message.term, 0, 0);
    if (message.kind == QUORUM_VOTE_REPLY) {
        /* The library answers a pre-vote in the candidate's term. A candidate with the best log
         * and an old term would then be refused for ever, and never learn why. */
        message.term = MAX(message.term, driver_term(driver));
        driver->votes_granted += message.vote_reply.granted;
    }
    driver_send(driver, peer, &message);
}

void driver_sync(struct raft_driver *driver)
{
    assert(driver->holding && !driver->failed);
    quorum_store_flush(&driver->store, &driver->sync_problem);
    driver->synced = true;
}

void driver_release(struct raft_driver *driver)
{
    if (!driver->synced)
        return;
    driver->holding = driver->synced = false;
    if (driver->sync_problem.code)
        fail(driver, &driver->sync_problem);
    struct quorum_event event;
    for (size_t at = 0; at < driver->held.size; at += sizeof event + event.bytes.size) {
        memcpy(&event, driver->held.data + at, sizeof event);
        event.bytes.data = driver->held.data + at + sizeof event;
        driver_post(driver, event);
    }
    buffer_free(&driver->held);
}

static void stage_entries(struct raft_driver *driver, const struct raft_update *update)
{
    const struct raft_entry *entries = update->entries.batch;
    assert(update->entries.index > driver->applied);
    for (unsigned i = 0; i < update->entries.n; i++) {
        struct quorum_entry entry = convert_raft_entry(&entries[i]);
        quorum_store_stage_entry(&driver->store, update->entries.index + i, &entry);
    }
    /* 0.22.0 gives its own barrier no batch. */
    raft_free(entries[0].batch ? entries[0].batch : entries[0].buf.base);
}

static void send_messages(struct raft_driver *driver, const struct raft_update *update,
                          bool vote_requests)
{
    for (unsigned i = 0; i < update->messages.n; i++) {
        if ((update->messages.batch[i].type == RAFT_REQUEST_VOTE) == vote_requests)
            send_message(driver, &update->messages.batch[i]);
    }
}

/* The term and vote are durable before anything is sent but a request for votes. That promises
 * nothing, and no answer to it has any effect until our own vote is durable. So a candidate syncs
 * while its voters do.
 *
 * Entries need not be durable: a follower's reply comes from the step that reports them persisted,
 * and so does a leader's own part in a commit. A leader therefore writes while its followers do. */
static void vote_and_send(struct raft_driver *driver, int status, const struct raft_update *update)
{
    struct problem problem;
    if (status != 0) {
        describe_status(&problem, status);
        fail(driver, &problem);
        return;
    }
    send_messages(driver, update, true);
    node_id candidate = (node_id)raft_voted_for(&driver->raft);
    driver->holding |= quorum_store_stage_vote(&driver->store, driver_term(driver), candidate);

    if (update->flags & (RAFT_UPDATE_ENTRIES))
        stage_entries(driver, update);
    send_messages(driver, update, false);
}

static raft_time library_time(const struct raft_driver *driver)
{
    return driver->now_ms + CLOCK_LEAD_MS;
}

static void persist_entries(struct raft_driver *driver)
{
    driver->holding = true;
    if (driver->failed)
        return;
    struct raft_event event = {
        .time = library_time(driver),
        .type = RAFT_PERSISTED_ENTRIES,
        .persisted_entries.index = quorum_log_last(&driver->store.log).index,
    };
    struct raft_update update;
    vote_and_send(driver, raft_step(&driver->raft, &event, &update), &update);
}

/* Does what an update asks, but for a snapshot. Its entries and messages are dead afterwards. */
static void perform(struct raft_driver *driver, int status, const struct raft_update *update)
{
    vote_and_send(driver, status, update);
    if (update->flags & (RAFT_UPDATE_ENTRIES))
        persist_entries(driver);
    driver->commit = MAX(driver->commit, raft_commit_index(&driver->raft));
}

static void step(struct raft_driver *driver, struct raft_event event)
{
    if (driver->failed)
        return;
    struct raft_update update;
    event.time = library_time(driver);
    perform(driver, raft_step(&driver->raft, &event, &update), &update);
}

/* Makes the step send to every follower. Otherwise one that the library is probing, as it does
 * after any pause, would get new entries only with its next heartbeat. */
static void step_and_broadcast(struct raft_driver *driver, struct raft_event event)
{
    if (driver->failed)
        return;
    struct raft_update update;
    event.time = library_time(driver);
    raft_set_heartbeat_timeout(&driver->raft, 0);
    int status = raft_step(&driver->raft, &event, &update);
    raft_set_heartbeat_timeout(&driver->raft, 2 * QUORUM_HEARTBEAT_MS);
    perform(driver, status, &update);
}

static void restore(struct raft_driver *driver)
{
    const struct quorum_snapshot *snapshot = &driver->store.log.snapshot;
    assert(snapshot->last.index >= driver->applied);
    driver->applied = snapshot->last.index;
    driver->applied_bytes = 0;
    driver_post(driver, (struct quorum_event){.kind = QUORUM_RESTORE,
                                              .index = snapshot->last.index,
                                              .bytes = snapshot->state});
}

static void install(struct raft_driver *driver, const struct quorum_snapshot *snapshot,
                    struct raft_snapshot_metadata metadata)
{
    quorum_store_stage_snapshot(&driver->store, snapshot, 0);
    driver->holding = true;
    step(driver, (struct raft_event){.type = RAFT_PERSISTED_SNAPSHOT,
                                     .persisted_snapshot = {.metadata = metadata, .last = true}});
    restore(driver);
}

void driver_receive(struct raft_driver *driver, node_id peer, const struct quorum_message *message)
{
    if (driver->failed)
        return;
    struct convert_address address = convert_address(peer);
    struct raft_message incoming = convert_message(message, peer, &address);

    /* The library frees the batch, unless it asks us to persist entries from it. */
    uint32_t count = message->kind == QUORUM_APPEND ? message->append.count : 0;
    struct raft_entry *entries = NULL;
    if (count > 0) {
        entries = convert_entries(message->append.entries, count, convert_token());
        incoming.append_entries.entries = entries;
        incoming.append_entries.n_entries = count;
    }

    struct raft_event event = {
        .time = library_time(driver), .type = RAFT_RECEIVE, .receive.message = &incoming};
    struct raft_update update;
    int status = raft_step(&driver->raft, &event, &update);
    guard_stale_replies(message->term, &update);
    if (message->kind == QUORUM_APPEND && message->append.news)
        update.messages.n = 0;
    perform(driver, status, &update);
    convert_free_entries(entries, count);

    if (status == 0 && (update.flags & (RAFT_UPDATE_SNAPSHOT))) {
        assert(message->chunk.snapshot.state.size == message->chunk.total_bytes);
        raft_free(update.snapshot.chunk.base);
        install(driver, &message->chunk.snapshot, update.snapshot.metadata);
    }
}

bool driver_receive_vote(struct raft_driver *driver, node_id peer,
                         const struct quorum_message *request, bool leaderless)
{
    if (driver->failed)
        return false;
    struct convert_address address = convert_address(peer);
    struct raft_message incoming = convert_message(request, peer, &address);
    struct raft_event event = {
        .time = library_time(driver), .type = RAFT_RECEIVE, .receive.message = &incoming};
    struct raft_update update;
    uint64_t granted = driver->votes_granted;
    perform(driver, guard_step_vote_request(&driver->raft, &event, leaderless, &update), &update);
    return driver->votes_granted > granted;
}

struct quorum_members driver_members(const struct raft_driver *driver)
{
    return convert_configuration(&driver->raft.configuration);
}

void driver_campaign(struct raft_driver *driver)
{
    struct raft *raft = &driver->raft;
    assert(!driver_leads(driver) && !quorum_store_is_below_floor(&driver->store));

    if (raft_state(raft) == RAFT_CANDIDATE) {
        /* Left alone, a candidate that has once passed its pre-vote raises the term every round. */
        raft->candidate_state.in_pre_vote = true;
        raft->candidate_state.disrupt_leader = false;
    } else if (driver_members(driver).voters == nodeset_of(driver->self)) {
        /* A sole voter would take the lead within the current term, which may have had a leader. */
        raft->current_term++;
        raft->voted_for = driver->self;
    }
    raft->election_timer_start = 0;
    step(driver, (struct raft_event){.type = RAFT_TIMEOUT});
}

void driver_heartbeat(struct raft_driver *driver)
{
    assert(driver_leads(driver));
    step_and_broadcast(driver, (struct raft_event){.type = RAFT_TIMEOUT});
}

bool driver_may_change_members(const struct raft_driver *driver)
{
    return guard_leader_is_ready(&driver->store.log, driver_term(driver), driver->applied) &&
           driver->raft.configuration_uncommitted_index == 0;
}

void driver_submit(struct raft_driver *driver, const struct quorum_entry *entries, size_t count)
{
    assert(driver_leads(driver) && count > 0);
    assert(entries[0].term == driver_term(driver));
    assert(entries[0].kind != QUORUM_ENTRY_MEMBERS || count == 1);
    if (driver->failed)
        return;
    struct raft_entry *converted = convert_entries(entries, count, convert_token());
    step_and_broadcast(
        driver, (struct raft_event){.type = RAFT_SUBMIT, .submit = {converted, (unsigned)count}});
    convert_free_entries(converted, count);
}

static void apply_until(struct raft_driver *driver, uint64_t last)
{
    while (!driver->failed && driver->applied < last) {
        uint64_t index = ++driver->applied;
        const struct quorum_entry *entry = quorum_log_entry(&driver->store.log, index);
        driver->applied_bytes += sizeof *entry + entry->command.size;
        driver_post(driver, (struct quorum_event){.kind = QUORUM_APPLY,
                                                  .index = index,
                                                  .bytes = entry->command,
                                                  .voters = entry->members.voters});
        if (entry->kind == QUORUM_ENTRY_MEMBERS)
            step(driver,
                 (struct raft_event){.type = RAFT_CONFIGURATION,
                                     .configuration = {index, convert_members(entry->members)}});
    }
}

void driver_apply(struct raft_driver *driver)
{
    apply_until(driver, driver->commit);
}

void driver_snapshot(struct raft_driver *driver, uint64_t index, struct slice state)
{
    const struct quorum_log *log = &driver->store.log;
    assert(index <= driver->applied);
    struct quorum_snapshot snapshot = {.last = {quorum_log_term(log, index), index},
                                       .state = state};
    snapshot.members_index = quorum_log_members(log, index, &snapshot.members);
    quorum_store_stage_snapshot(&driver->store, &snapshot, driver->trailing);
    driver->holding = true;
    driver->applied_bytes = 0;
    step(driver, (struct raft_event){.type = RAFT_SNAPSHOT,
                                     .snapshot = {convert_snapshot(&snapshot), driver->trailing}});
}

uint64_t driver_match(const struct raft_driver *driver, node_id peer)
{
    raft_index match;
    return raft_match_index(&driver->raft, peer, &match) == 0 ? match : 0;
}

void driver_set_allowance(struct raft_driver *driver, uint32_t allowance_ms)
{
    driver->allowance_ms = MIN(allowance_ms, QUORUM_ALLOWANCE_MS_MAX);
    raft_set_election_timeout(&driver->raft, driver_election_ms(driver));
    raft_set_install_snapshot_timeout(&driver->raft, driver_election_ms(driver));
}

static void configure(struct raft_driver *driver, uint32_t seed)
{
    struct raft *raft = &driver->raft;
    raft_seed(raft, seed);
    raft_set_pre_vote(raft, true);
    driver_set_allowance(driver, 0);
    raft_set_max_inflight_entries(raft, INFLIGHT_ENTRIES_MAX);
#if RAFT_VERSION_NUMBER == 2200
    raft_set_snapshot_trailing(raft, driver->trailing);
#endif
}

/* A sole voter leads as soon as this returns. Its first heartbeats are left unsent. */
static int start(struct raft_driver *driver)
{
    const struct quorum_log *log = &driver->store.log;
    uint64_t first = log->snapshot.last.index + 1;
    size_t count = quorum_log_last(log).index + 1 - first;
    struct raft_snapshot_metadata metadata = convert_snapshot(&log->snapshot);
    struct raft_event event = {
        .time = library_time(driver),
        .type = RAFT_START,
        .start = {.term = driver->store.vote.term,
                  .voted_for = driver->store.vote.candidate,
                  .metadata = first > 1 ? &metadata : NULL,
                  .start_index = first,
                  .entries =
                      convert_entries(count ? quorum_log_entry(log, first) : NULL, count, NULL),
                  .n_entries = (unsigned)count},
    };

    /* A log that was cut short may name this node as the only voter, which it no longer is. The
     * library does not elect a node that it cannot find among the members. */
    struct raft_update update;
    if (driver->newcomer || quorum_store_is_below_floor(&driver->store))
        driver->raft.id = NODES_MAX + 1;
    int status = raft_step(&driver->raft, &event, &update);
    driver->raft.id = driver->self;
    if (status == 0) /* Otherwise memory has run out, and the library has freed them. */
        convert_free_entries(event.start.entries, count);
    return status;
}

/* As in driver_campaign(), a sole voter needs a term of its own. */
static int claim_term_if_alone(struct raft_driver *driver, struct problem *problem)
{
    struct quorum_store *store = &driver->store;
    struct quorum_members members;
    quorum_log_members(&store->log, quorum_log_last(&store->log).index, &members);
    if (members.voters != nodeset_of(driver->self) || driver->newcomer ||
        quorum_store_is_below_floor(store))
        return 0;
    return quorum_store_vote(store, store->vote.term + 1, driver->self, problem);
}

static void replay(struct raft_driver *driver, uint64_t applied)
{
    const struct quorum_log *log = &driver->store.log;
    applied = MIN(applied, quorum_log_last(log).index);
    driver->commit = MAX(applied, raft_commit_index(&driver->raft));
    if (log->snapshot.last.index != 0)
        restore(driver);
    apply_until(driver, applied);
}

int driver_open(struct raft_driver *driver, const struct quorum_options *options, uint32_t trailing,
                uint64_t now_ms, struct problem *problem)
{
    driver->output = options->output;
    driver->self = options->self;
    driver->newcomer = options->newcomer;
    driver->trailing = trailing;
    driver->now_ms = now_ms;

    int rc = quorum_store_open(&driver->store, options, problem);
    if (rc == 0)
        rc = claim_term_if_alone(driver, problem);
    if (rc < 0) {
        quorum_store_close(&driver->store);
        return rc;
    }

    int status =
        raft_init(&driver->raft, NULL, NULL, driver->self, convert_address(driver->self).text);
    if (status != 0) {
        quorum_store_close(&driver->store);
        return describe_status(problem, status);
    }
    configure(driver, options->seed);
    status = start(driver);
    if (status != 0) {
        driver_close(driver);
        return describe_status(problem, status);
    }
    replay(driver, options->applied);
    return 0;
}

void driver_close(struct raft_driver *driver)
{
    raft_close(&driver->raft, NULL);
    quorum_store_close(&driver->store);
    buffer_free(&driver->encoded);
    buffer_free(&driver->held);
}
