/* The messages between nodes, and their encoding. Each frame holds one, and the link's hello
 * carries the version.
 *
 *     | type u8 | size of the fields u16 | fields | payload, to the end of the frame |
 *
 * A receiver skips types that it does not know, and fields after those that it knows. So a later
 * release can add either without a new version, and be rolled out one node at a time. */
#pragma once

#include "replication/base/memory.h"
#include "replication/wire/batch.h"
#include "replication/wire/network.h"
#include "replication/wire/node_health.h"

/* These numbers are on the wire: add new ones at the end. */
enum message_type {
    /* On the control lane. */
    MESSAGE_HEARTBEAT, /* Any payload is the storage versions of all the sender's peers. */
    MESSAGE_RAFT, /* The payload is for the quorum. */
    MESSAGE_PROPOSE, /* The payload is a command, for the controller. */

    /* Between a follower and its leader. */
    MESSAGE_FETCH, /* Asks for a follower session. */
    MESSAGE_DIVERGED, /* Instead of a session: where to truncate. It carries no HW. */
    MESSAGE_SESSION_END, /* The fetch is refused, or the session is over: fetch again. */
    MESSAGE_APPEND, /* HW, and perhaps a batch, whose bytes are the payload. */
    MESSAGE_ACK, /* The follower's new position. */

    /* Between a mount and a leader. */
    MESSAGE_PRODUCE, /* Without a payload it only asks whether a write would succeed. */
    MESSAGE_PRODUCED,

    /* Requests. Each is answered by one MESSAGE_REPLY, and may be repeated. */
    MESSAGE_STAT, /* Of the leader: a file's committed size. */
    MESSAGE_READ, /* The same, and some of its bytes. */
    MESSAGE_SYNC, /* Of the leader: reply once `point` is committed, or flushed too. */
    MESSAGE_STATUS, /* Of the leader: its view of the replicas. */
    MESSAGE_LOG_INFO, /* Of a replica without a leader: its LEO and epochs, once flushed. */
    MESSAGE_COPY_BLOCK, /* Of a replica: committed bytes, to mend a damaged copy. */
    MESSAGE_COPY_ENTRY, /* Likewise the batch at `position`, without its payload. */
    MESSAGE_VERIFY, /* Of a replica: check a stretch of it, from `file` and `position` on. */
    MESSAGE_CONSUMER_FETCH, /* Of the leader: a fetch_request, or no payload to cancel one. */
    MESSAGE_REPLY,

    /* Between a node without a replica and the leader, for inotify. */
    MESSAGE_WATCH, /* As a request: say when HW is no longer `position`. */
    MESSAGE_WATCH_REPLY, /* As a reply: the ids of the files that grew from there up to `offset`. */

    /* For the data lane itself. */
    MESSAGE_PIECE, /* The payload is the next part of a message that is too long for one turn. */
    MESSAGE_PROBE, /* Its arrival shows that long packets pass. The payload means nothing. */
    MESSAGE_MARK, /* Asks to be echoed, to time the link. */
    MESSAGE_ECHO,

    /* Between a client and a node. A client has one link to each, which carries both lanes. */
    MESSAGE_POLL, /* In place of heartbeats. */
    MESSAGE_POLLED,
    MESSAGE_VIEW, /* The payload is the next part of an update of metadata/view.h. */

    MESSAGE_LEASES, /* To the controller: the payload lists the sessions that were heard from. */

    /* For a tunnel, one on each lane. See runtime/tunnel.h. */
    MESSAGE_FORWARD_CONTROL,
    MESSAGE_FORWARD_DATA,

    /* Requests of the leader, for `isrfs mirror`, `backup` and `restore`. */
    MESSAGE_DESCRIBE, /* See replica/description.h. */
    MESSAGE_IMPORT, /* See partition/leader_import.h. */

    MESSAGE_TYPE_COUNT,
};

enum {
    WATCH_REPLY_FILES_MAX = 1024,
    PROBE_BYTES = 10 * KIB, /* More than a jumbo frame. */
    FORWARD_BYTES_MAX = 64 * KIB,
};

/* What a message on the data lane is for, the most urgent first. */
enum traffic {
    TRAFFIC_CALL, /* Acknowledgements, and whatever is of no other kind. */
    TRAFFIC_COMMIT, /* Batches that HW waits for. */
    TRAFFIC_SHORT_READ, /* Readers' requests and short replies, of which there may be thousands. */
    TRAFFIC_READ, /* Long replies. */
    TRAFFIC_CATCH_UP, /* Batches for a follower that HW does not wait for. */
    TRAFFIC_COUNT,
};

enum error_code {
    ERROR_NONE,
    ERROR_RETRY, /* Nothing was done: the wrong node, the wrong epoch, or not yet. */
    ERROR_FULL, /* Nothing was done, for lack of disk space. */
    ERROR_NO_FILE,
    ERROR_NOT_FRESH, /* The leader's HW has yet to reach the start of its epoch. */
    ERROR_LACKING, /* This replica has no good copy of what was asked for. */
    ERROR_ROTATING, /* Nothing was done: a rotation waits for the controller. */
    ERROR_LOCK_LOST, /* Nothing was done: the batch was written under a lock that has gone. */
    ERROR_UNKNOWN_PRODUCER, /* The log can no longer tell whether it has the batch. */
    ERROR_DENIED, /* Nothing was done: the client lacks the right. */
    ERROR_QUOTA, /* Nothing was done: the batch would take the partition beyond quota.bytes. */
    ERROR_FRESH_SOON, /* As ERROR_NOT_FRESH, but HW only waits for a saturated link. */
    ERROR_CODE_COUNT,
};

/* Names a log's first `end` records. An epoch has one leader, which writes each offset once. So any
 * log with a record of `epoch` at `end - 1` has the same records up to there. */
struct log_point {
    int32_t epoch;
    uint64_t end;
};

struct heartbeat {
    uint32_t incarnation;
    bool stalled; /* Alive, but its disk or its metadata is stuck: it asks to be fenced. */
    struct storage_version version; /* The sender's. */
    struct storage_version your_version; /* What it remembers of the receiver. */
    bool rivalled; /* The sender has just turned away another process of the receiver. */
    uint32_t pause_count; /* Rises when the sender asks for a heartbeat after a pause. */
    uint32_t your_pause_count; /* As last heard. */
    struct node_health health;
    uint64_t data_bytes; /* Sent to the receiver on the present link of the data lane. */
    nodeset blocked_from; /* The nodes whose heartbeats reach the sender, but not their data. */
    nodeset offered; /* The nodes to which the sender can forward. */
};

/* How far a replica has got: flushed <= counted <= leo. */
struct position {
    uint64_t leo;
    uint64_t counted; /* What counts towards HW: `leo`, or `flushed` if its log is strict. */
    uint64_t flushed;
};

/* FETCH, DIVERGED, SESSION_END, APPEND and ACK. */
struct session_message {
    uint64_t id; /* Chosen by the follower, and new for each fetch. */

    uint64_t replica_epoch; /* FETCH */
    int32_t last_epoch; /* FETCH */
    struct position position; /* FETCH, ACK */
    uint64_t received_bytes; /* ACK: on this session, as message_weight() counts them. */

    struct log_point divergence; /* DIVERGED: the leader's end-of(last_epoch). */

    uint64_t hw; /* APPEND */
    uint64_t flush_to; /* APPEND: flush as soon as the log reaches this. */
    bool has_batch; /* APPEND */
    struct batch batch;

    bool catching_up; /* Not on the wire: HW does not wait for this follower. */
};

struct produce_message {
    uint32_t incarnation;
    uint64_t sequence; /* 0 without a payload. */

    /* PRODUCE: the writer's earlier batches end here. PRODUCED: this one ends here, or before. */
    struct log_point point;

    uint64_t floor; /* PRODUCE: the lowest sequence that is still being retried. */
    uint64_t chain; /* PRODUCE: a rotation chain, whose live file takes the batch. */
    uint64_t fencing_token; /* PRODUCE: its node's, if it was written under a lock; or 0. */
    bool one_record; /* PRODUCE */
    bool await_commit; /* PRODUCE: reply once it is below HW, not once it is appended. */
    bool flush_now; /* PRODUCE: a sync is likely to follow. */
    producer_id producer;

    /* PRODUCE: each byte has a sequence, and `sequence` is that of the last. So the same lines may
     * come again in other batches. */
    bool numbers_bytes;

    /* PRODUCE: the cluster's time before any earlier send that may have put it in a log; or 0. */
    int64_t doubtful_since_ms;

    uint32_t probed_bytes; /* PRODUCE without a payload: the size of batch that it asks about. */

    enum error_code error; /* PRODUCED */
    bool earlier_lost; /* PRODUCED: the log does not hold the request's `point`. */
};

struct request_message {
    uint64_t id;
    bool repeated;
    bool durable; /* SYNC */
    uint64_t file;
    uint64_t position;
    uint32_t size;
    struct log_point point; /* SYNC; and for copies, the asker's HW. */
};

struct reply_message {
    uint64_t id;
    enum error_code error;
    uint64_t offset; /* STAT, READ: the leader's HW. LOG_INFO: the LEO. */
    uint64_t size; /* STAT, READ: the file's, below that HW. */
    int64_t time_ms; /* STAT, READ: of its last batch. */
    bool agrees; /* Copies: the log holds the request's `point`. */
    bool to_sync; /* Not sent. It keeps the reply from queueing behind those to readers. */
};

struct piece_message {
    uint32_t queue; /* An enum traffic. With the partition, it says which message this goes on. */
    uint32_t size; /* Of that whole message. */
};

/* MARK and ECHO. The fields mean something only to the sender of the mark. */
struct mark_message {
    uint64_t sent; /* Bytes so far, */
    uint64_t in_flight; /* and of those, the ones that no echo had covered. */
    uint64_t time_ms;
};

/* POLL, POLLED and VIEW. */
struct poll_message {
    uint64_t serial;
    uint64_t subscription; /* Chosen by the client for its home. Another asks for a snapshot. */
    uint64_t index; /* Of the sender's metadata. */
    uint64_t mount_id; /* POLL */
    bool complete; /* POLLED: all updates up to `index` were sent. VIEW: it is the last part. */

    /* POLLED */
    uint32_t refusal; /* An enum refusal. If there is one, the other fields say nothing. */
    bool names_current; /* The node knows of no later change of names. */
    node_id controller; /* 0 while the node is out of touch. */
    uint32_t sync_ms;
    struct clock_report clock;
    nodeset offered; /* As in a heartbeat. */
    nodeset unreached; /* As in the node's health. */
};

enum forward_kind { FORWARD_OPEN, FORWARD_ACCEPT, FORWARD_BYTES, FORWARD_CLOSE };

/* From a relay to a node, the payload of the first two kinds is the far node's lap and chain. */
struct forward_message {
    enum forward_kind kind;
    uint64_t id; /* Of the tunnel. The end that opens it chooses it. */
    uint64_t position; /* The bytes that were sent in it before. */
    uint64_t taken; /* Of those that came the other way. */

    /* FORWARD_OPEN. The last three are the relay's word on who asks: a node or a client. */
    node_id target;
    node_id source;
    client_id client;
    int64_t certificate_expiry_s;
};

struct message {
    enum message_type type;

    /* The sender's metadata index. On the data lane it is that of the last command that may concern
     * the partition, and the receiver applies that far first. */
    uint64_t index;
    uint64_t names_index; /* On the control lane: the sender's, as in struct runtime. */
    uint32_t partition;
    int32_t epoch; /* The leader epoch that the sender means. */

    union {
        struct heartbeat heartbeat;
        struct session_message session;
        struct produce_message produce;
        struct request_message request;
        struct reply_message reply;
        struct piece_message piece;
        struct mark_message mark;
        struct poll_message poll;
        struct forward_message forward;
    };
    struct slice payload;

    /* Not on the wire. For a client's request, node/client_requests.c takes them from the link. */
    client_id client;
    uint64_t mount_id;
};

enum lane message_lane(enum message_type type);
enum traffic message_traffic(const struct message *message);

/* What a message counts for in a session's window: its payload, and roughly its fields. */
static inline uint64_t message_weight(const struct message *message)
{
    return message->payload.size + 128;
}

/* Appends all but the payload, which follows it to the end of the frame. */
void message_encode(const struct message *message, struct buffer *head);

/* Returns 0, -ENOMSG (a type from a later release) or -EPROTO. The payload points into the
 * frame. */
int message_decode(struct slice frame, struct message *message);

/* For payloads that contain a point or a batch. */
struct codec;
void message_code_point(struct codec *codec, struct log_point *point);
void message_code_batch(struct codec *codec, struct batch *batch);
