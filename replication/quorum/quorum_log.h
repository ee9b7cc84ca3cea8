/* The quorum's log in memory: a snapshot and the entries around it. quorum_store.c keeps it on
 * disk. No I/O.
 *
 *                first        snapshot.last.index                  last
 *                  |  trailing entries  |   entries that the file holds     |
 *
 * Trailing entries spare a follower that is a little behind from fetching the snapshot. */
#pragma once

#include "replication/base/codec.h"
#include "replication/quorum/quorum.h"

/* A place in the log. Of two logs, the one that ends at the later position is more up to date. */
struct quorum_position {
    uint64_t term;
    uint64_t index;
};

/* The three sets are disjoint, and there is always a voter. */
struct quorum_members {
    nodeset voters;
    nodeset standbys; /* They get entries, but do not vote. */
    nodeset spares; /* They get nothing. */
};

enum quorum_entry_kind {
    QUORUM_ENTRY_COMMAND,
    QUORUM_ENTRY_BARRIER, /* Raft's no-op, with which a leader begins its term. */
    QUORUM_ENTRY_MEMBERS,
};

struct quorum_entry {
    uint64_t term;
    uint32_t kind; /* An enum quorum_entry_kind. */
    struct slice command; /* Only in a command. */
    struct quorum_members members; /* Only in a change of members. */
};

struct quorum_snapshot {
    struct quorum_position last; /* Zero if there is no snapshot. */
    struct quorum_members members;
    uint64_t members_index; /* The entry that made them the members. */
    struct slice state;
};

/* A zeroed log is empty. It owns the bytes of its snapshot and of its commands. */
struct quorum_log {
    struct quorum_snapshot snapshot;
    uint64_t dropped; /* The index before the first entry held. At most the snapshot's. */
    struct buffer entries; /* An array of struct quorum_entry. */
};

static inline bool quorum_position_before(struct quorum_position a, struct quorum_position b)
{
    return a.term != b.term ? a.term < b.term : a.index < b.index;
}

/* Encodings that the log file and the wire share. Decoders refuse what Raft could not have made. */
void quorum_code_counter(struct codec *codec, uint64_t *term_or_index);
void quorum_code_position(struct codec *codec, struct quorum_position *position);
void quorum_code_entry(struct codec *codec, struct quorum_entry *entry);
void quorum_code_snapshot(struct codec *codec, struct quorum_snapshot *snapshot, size_t bytes_max);

void quorum_log_free(struct quorum_log *log);
struct quorum_position quorum_log_last(const struct quorum_log *log);

/* The entry must be held. Later ones follow it in memory, until the log changes. */
const struct quorum_entry *quorum_log_entry(const struct quorum_log *log, uint64_t index);

/* 0 if the log does not reach `index`, or has dropped it. */
uint64_t quorum_log_term(const struct quorum_log *log, uint64_t index);

/* The members as of `index`, which is not before the snapshot. Returns the index that set them. */
uint64_t quorum_log_members(const struct quorum_log *log, uint64_t index,
                            struct quorum_members *members);

void quorum_log_append(struct quorum_log *log, const struct quorum_entry *entry);

/* Removes the entries from `index` on. */
void quorum_log_truncate(struct quorum_log *log, uint64_t index);

/* Adopts a later snapshot. If it is of this log's own entries, the last `trailing` of those stay,
 * with all that follow. Otherwise none do. */
void quorum_log_compact(struct quorum_log *log, const struct quorum_snapshot *snapshot,
                        uint32_t trailing);
