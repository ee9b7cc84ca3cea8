/* Raft's messages and their encoding. They travel as the payload of MESSAGE_RAFT. No message names
 * its sender: the connection does. */
#pragma once

#include "replication/quorum/quorum_log.h"

enum {
    QUORUM_WIRE_VERSION = 2,
    QUORUM_MESSAGE_ENTRIES_MAX = 256,

    /* Of a snapshot, or of several entries. Each message is answered, so both ends hear from each
     * other well within an election timeout, even at 1 Mbit/s. One request brings many chunks, for
     * the sake of a long round trip. */
    QUORUM_CHUNK_BYTES_MAX = 16 * KIB,
    QUORUM_REQUEST_BYTES = 16 * QUORUM_CHUNK_BYTES_MAX,
};

enum quorum_message_kind {
    QUORUM_APPEND,
    QUORUM_APPEND_REPLY,
    QUORUM_VOTE,
    QUORUM_VOTE_REPLY,
    QUORUM_CHUNK, /* Of a snapshot. An empty one offers the snapshot. */
    QUORUM_CHUNK_REQUEST,
    QUORUM_TIMEOUT_NOW, /* The leader invites the receiver to stand at once. */
};

struct quorum_append {
    struct quorum_position previous;
    uint64_t commit;
    uint32_t count;
    const struct quorum_entry *entries;
    bool news; /* It only tells of a commit, and wants no reply. */
};

struct quorum_message {
    uint32_t kind; /* An enum quorum_message_kind. */
    uint64_t term;
    union {
        struct quorum_append append;
        struct {
            uint64_t rejected; /* The `previous` index that did not match, or 0. */
            uint64_t last_index; /* How far the logs match; after a rejection, a hint. */
        } append_reply;
        struct {
            struct quorum_position last;
            bool pre_vote;
            bool invited; /* By the leader, so voters need not wait for it to fall silent. */
        } vote;
        struct {
            bool pre_vote;
            bool granted;
        } vote_reply;
        struct {
            struct quorum_snapshot snapshot; /* Its state is this chunk only, and may be empty. */
            uint32_t offset;
            uint32_t total_bytes;
        } chunk;
        struct {
            uint64_t index;
            uint32_t offset;
        } chunk_request;
        struct {
            struct quorum_position last;
        } timeout_now;
    };
};

void quorum_message_encode(const struct quorum_message *message, struct buffer *output);

/* The result points into `bytes` and `entries`. Gives -ENOTSUP for another version, and -EPROTO
 * for anything else that no sound peer could have sent. */
int quorum_message_decode(struct slice bytes, struct quorum_message *message,
                          struct quorum_entry entries[QUORUM_MESSAGE_ENTRIES_MAX]);

/* How many of these entries fit in one message: at least one, if there are any. */
uint32_t quorum_message_capacity(const struct quorum_entry *entries, uint32_t count);

/* The entries that follow the first `count`, as a message of their own. */
struct quorum_append quorum_append_skip(struct quorum_append append, uint32_t count);
