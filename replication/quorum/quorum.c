/* Hands each event to the role that it concerns, and reports what has changed. */
#include "replication/quorum/quorum.h"

#include "replication/base/node_numbers.h"
#include "replication/quorum/quorum_follower.h"
#include "replication/quorum/quorum_leader.h"
#include "replication/quorum/raft_guards.h"

enum {
    SNAPSHOT_ENTRIES = 4096,
    SNAPSHOT_AFTER_BYTES = 16 * MIB, /* Of entries, however few they are. */
    SNAPSHOT_RETRY_MS = 10000,
    TRAILING_ENTRIES_MAX = 1024,
    SEAL_SYNC_MS = 500, /* After the last append. */
};

struct quorum {
    struct raft_driver driver;
    struct quorum_election election;
    struct quorum_follower follower;
    struct quorum_leader leader;

    node_id named; /* In the last QUORUM_LEADER. */
    nodeset warned; /* Peers whose bad messages have been reported since their links came up. */
    uint32_t snapshot_entries; /* Or 0. */
    uint64_t snapshot_retry_ms; /* While a request for a snapshot is unanswered. */
    uint64_t log_file_bytes; /* As last seen, */
    uint64_t log_file_grew_ms; /* and since when. */
};

int quorum_open(const struct quorum_options *options, uint64_t now_ms, struct quorum **out,
                struct problem *problem)
{
    assert(options->self >= 1 && options->self <= NODES_MAX);
    assert(options->node_count >= 1 && options->node_count <= NODES_MAX);

    uint32_t interval = options->snapshot_entries ? options->snapshot_entries : SNAPSHOT_ENTRIES;
    uint32_t trailing = MIN(interval / 2 + 1, TRAILING_ENTRIES_MAX);
    struct quorum *quorum = memory_zeroed(sizeof *quorum);
    int rc = driver_open(&quorum->driver, options, trailing, now_ms, problem);
    if (rc < 0) {
        free(quorum);
        return rc;
    }
    quorum_election_init(&quorum->election, &quorum->driver, options->seed);
    quorum->follower.driver = &quorum->driver;
    quorum->follower.election = &quorum->election;
    quorum->snapshot_entries = options->snapshot_entries;
    *out = quorum;
    return 0;
}

void quorum_close(struct quorum *quorum)
{
    if (!quorum)
        return;
    quorum_leader_end(&quorum->leader);
    quorum_follower_forget(&quorum->follower);
    driver_close(&quorum->driver);
    free(quorum);
}

static void warn(struct quorum *quorum, const struct problem *problem)
{
    driver_post(&quorum->driver, (struct quorum_event){.kind = QUORUM_WARNING, .problem = problem});
}

static void name_leader(struct quorum *quorum)
{
    struct raft_driver *driver = &quorum->driver;
    node_id leader = quorum->election.leader;
    if (driver_leads(driver) &&
        guard_leader_is_ready(&driver->store.log, driver_term(driver), driver->applied))
        leader = driver->self;
    if (leader != quorum->named)
        driver_post(driver, (struct quorum_event){.kind = QUORUM_LEADER, .peer = leader});
    quorum->named = leader;
}

/* Brings the roles and the node up to date with the library. */
static void settle(struct quorum *quorum)
{
    struct raft_driver *driver = &quorum->driver;
    quorum_election_notice_term(&quorum->election);
    if (quorum->follower.fetch.term != driver_term(driver))
        quorum_follower_forget(&quorum->follower);

    if (driver_leads(driver) && !quorum->leader.driver)
        quorum_leader_begin(&quorum->leader, driver);
    driver_apply(driver); /* Which ends the lead of a node that is no longer a voter. */
    if (!driver_leads(driver) && quorum->leader.driver)
        quorum_leader_end(&quorum->leader);
    name_leader(quorum);
}

static int dispatch(struct quorum *quorum, node_id peer, const struct quorum_message *message)
{
    switch ((enum quorum_message_kind)message->kind) {
    case QUORUM_APPEND:
    case QUORUM_CHUNK:
        return quorum_follower_receive(&quorum->follower, peer, message);
    case QUORUM_APPEND_REPLY:
    case QUORUM_CHUNK_REQUEST:
        if (!driver_leads(&quorum->driver))
            break;
        quorum_leader_receive(&quorum->leader, peer, message);
        /* A follower's later term need not mean that anyone else leads, or is about to. */
        if (!driver_leads(&quorum->driver)) {
            quorum_election_notice_term(&quorum->election);
            quorum_election_hasten(&quorum->election);
        }
        break;
    case QUORUM_VOTE:
    case QUORUM_VOTE_REPLY:
    case QUORUM_TIMEOUT_NOW:
        quorum_election_receive(&quorum->election, peer, message);
        break;
    }
    return 0;
}

static void on_message(struct quorum *quorum, const struct quorum_event *event)
{
    node_id peer = event->peer;
    node_number number = node_number_at(peer, event->lap);
    struct slice bytes = event->bytes;
    struct quorum_message message;
    struct quorum_entry entries[QUORUM_MESSAGE_ENTRIES_MAX];
    int rc = quorum_message_decode(bytes, &message, entries);
    if (rc == 0 && !(event->uncounted &&
                     (message.kind == QUORUM_VOTE_REPLY || message.kind == QUORUM_APPEND_REPLY)))
        rc = dispatch(quorum, peer, &message);
    if (rc == 0 || nodeset_has(quorum->warned, peer))
        return;

    struct problem problem;
    if (rc == -ENOTSUP)
        problem_set(&problem, rc, "node %u speaks quorum protocol version %u, and this node %d",
                    number, bytes.data[0], QUORUM_WIRE_VERSION);
    else
        problem_set(&problem, rc,
                    "ignored a quorum message from node %u that is malformed, or contradicts "
                    "what is committed here",
                    number);
    problem_remedy(&problem, "check that it runs the same isrfs, on its own data directory");
    quorum->warned |= nodeset_of(peer);
    warn(quorum, &problem);
}

static void on_proposal(struct quorum *quorum, struct slice command)
{
    if (command.size > QUORUM_COMMAND_BYTES_MAX) {
        struct problem problem;
        problem_set(&problem, -EMSGSIZE, "dropped a command of %zu bytes: the limit is %d",
                    command.size, QUORUM_COMMAND_BYTES_MAX);
        warn(quorum, &problem);
    } else if (driver_leads(&quorum->driver)) {
        quorum_leader_propose(&quorum->leader, command);
    }
}

static void on_snapshot(struct quorum *quorum, uint64_t index, struct slice state)
{
    struct raft_driver *driver = &quorum->driver;
    struct problem problem;
    if (index <= driver->store.log.snapshot.last.index || index > driver->applied) {
        quorum->snapshot_retry_ms = 0;
    } else if (state.size > QUORUM_SNAPSHOT_BYTES_MAX) {
        problem_set(&problem, -EFBIG, "cannot store %zu bytes of metadata: the limit is %d",
                    state.size, QUORUM_SNAPSHOT_BYTES_MAX);
        problem_remedy(&problem, "remove files or partitions");
        warn(quorum, &problem);
    } else if (!quorum_store_has_room(&driver->store, state.size)) {
        problem_set(&problem, -ENOSPC, "no room to compact %s", driver->store.log_file.path);
        problem_remedy(&problem, "free some space");
        warn(quorum, &problem);
    } else {
        driver_snapshot(driver, index, state);
        quorum->snapshot_retry_ms = 0;
    }
}

static void on_peer_event(struct quorum *quorum, const struct quorum_event *event)
{
    node_id peer = event->peer;
    if (peer == 0 || peer > NODES_MAX || peer == quorum->driver.self)
        return;

    bool leads = driver_leads(&quorum->driver);
    if (event->kind == QUORUM_MESSAGE) {
        on_message(quorum, event);
    } else if (event->kind == QUORUM_PEER_GONE) {
        quorum_election_on_peer_gone(&quorum->election, peer);
        if (leads)
            quorum_leader_on_peer_gone(&quorum->leader, peer);
    } else {
        quorum->warned &= ~nodeset_of(peer);
        quorum_election_on_peer_back(&quorum->election, peer);
        if (leads)
            quorum_leader_on_peer_back(&quorum->leader, peer);
    }
}

/* Returns whether the quorum still works. */
static bool wake(struct quorum *quorum, uint64_t now_ms)
{
    quorum->driver.now_ms = MAX(quorum->driver.now_ms, now_ms);
    driver_release(&quorum->driver);
    settle(quorum); /* A sole voter has led since it was opened. */
    return !quorum->driver.failed;
}

void quorum_receive(struct quorum *quorum, const struct quorum_event *event, uint64_t now_ms)
{
    if (!wake(quorum, now_ms))
        return;

    switch (event->kind) {
    case QUORUM_MESSAGE:
    case QUORUM_PEER_GONE:
    case QUORUM_PEER_BACK:
        on_peer_event(quorum, event);
        break;
    case QUORUM_PROPOSE:
        on_proposal(quorum, event->bytes);
        break;
    case QUORUM_SNAPSHOT:
        on_snapshot(quorum, event->index, event->bytes);
        break;
    case QUORUM_PLAN:
        if (driver_leads(&quorum->driver))
            quorum_leader_plan(&quorum->leader, &event->plan, event->index);
        break;
    case QUORUM_ALLOWANCE:
        driver_set_allowance(&quorum->driver, event->allowance_ms);
        break;
    case QUORUM_ADMITTED:
        quorum->driver.newcomer = false;
        if (!quorum->election.leader)
            quorum_election_hasten(&quorum->election);
        break;
    case QUORUM_RETIRE:
        quorum->election.retired = true;
        if (driver_leads(&quorum->driver))
            quorum_leader_retire(&quorum->leader);
        break;
    default:
        abort(); /* The other kinds only come from the quorum. */
    }
    settle(quorum);
}

/* By default a snapshot also waits until the entries outweigh the last one, so that at most half
 * of what is written is snapshots. */
static bool snapshot_is_due(const struct quorum *quorum)
{
    const struct raft_driver *driver = &quorum->driver;
    const struct quorum_snapshot *snapshot = &driver->store.log.snapshot;
    uint64_t count = driver->applied - snapshot->last.index;
    if (quorum->snapshot_entries)
        return count >= quorum->snapshot_entries;
    return driver->applied_bytes >= snapshot->state.size &&
           (count >= SNAPSHOT_ENTRIES || driver->applied_bytes >= SNAPSHOT_AFTER_BYTES);
}

static void request_snapshot(struct quorum *quorum)
{
    struct raft_driver *driver = &quorum->driver;
    if (driver->now_ms < quorum->snapshot_retry_ms || !snapshot_is_due(quorum))
        return;
    quorum->snapshot_retry_ms = driver->now_ms + SNAPSHOT_RETRY_MS;
    driver_post(driver,
                (struct quorum_event){.kind = QUORUM_WANT_SNAPSHOT, .index = driver->applied});
}

/* Each append makes the seal before it durable. The last one of a burst needs a sync of its own.
 * Returns when that is due. */
static uint64_t sync_seal(struct quorum *quorum)
{
    struct raft_driver *driver = &quorum->driver;
    const struct quorum_log_file *file = &driver->store.log_file;
    if (file->size != quorum->log_file_bytes) {
        quorum->log_file_bytes = file->size;
        quorum->log_file_grew_ms = driver->now_ms;
    }
    uint64_t due_ms = quorum->log_file_grew_ms + SEAL_SYNC_MS;
    driver->holding |= file->seal_unsynced && driver->now_ms >= due_ms;
    return file->seal_unsynced && !driver->holding ? due_ms : NEVER;
}

uint64_t quorum_step(struct quorum *quorum, uint64_t now_ms)
{
    struct raft_driver *driver = &quorum->driver;
    if (!wake(quorum, now_ms))
        return NEVER;

    uint64_t next_ms = NEVER;
    if (driver_leads(driver)) {
        next_ms = quorum_leader_step(&quorum->leader);
        settle(quorum);
    }
    if (!driver_leads(driver)) {
        quorum_election_step(&quorum->election);
        settle(quorum);
        next_ms = driver_leads(driver) ? quorum->leader.heartbeat_ms
                                       : quorum_election_due_ms(&quorum->election);
    }
    request_snapshot(quorum);
    uint64_t seal_ms = sync_seal(quorum);
    return driver->failed ? NEVER : MIN(next_ms, seal_ms);
}

bool quorum_must_sync(const struct quorum *quorum)
{
    return quorum->driver.holding && !quorum->driver.synced && !quorum->driver.failed;
}

void quorum_sync(struct quorum *quorum)
{
    driver_sync(&quorum->driver);
}
