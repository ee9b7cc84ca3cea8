/* Converts our values to C-Raft's and back, for raft_driver.c. The library's own encodings never
 * reach the disk or the wire: its decoder trusts its input. */
#pragma once

#include <raft.h>

#include "replication/quorum/quorum_message.h"

/* The library wants a distinct address for each node, and never looks inside one. */
struct convert_address {
    char text[12];
};

struct convert_address convert_address(node_id id);

/* A byte from the library's heap, to stand for memory that it may free but never reads. */
void *convert_token(void);

/* These two allocate a configuration, which the library takes over when it is given it. */
struct raft_configuration convert_members(struct quorum_members members);
struct raft_snapshot_metadata convert_snapshot(const struct quorum_snapshot *snapshot);

struct quorum_members convert_configuration(const struct raft_configuration *configuration);

/* Commands are borrowed from `entries`, and `batch` stays the caller's. */
struct raft_entry *convert_entries(const struct quorum_entry *entries, size_t count, void *batch);
void convert_free_entries(struct raft_entry *entries, size_t count);

/* The result borrows the command. */
struct quorum_entry convert_raft_entry(const struct raft_entry *entry);

/* An append gets no entries yet. A chunk stands for its whole snapshot: the library takes over the
 * configuration, and also a token for the data unless it asks us to persist that. */
struct raft_message convert_message(const struct quorum_message *message, node_id sender,
                                    const struct convert_address *address);

/* An append gets a count but no entries, and a chunk only its term. */
struct quorum_message convert_raft_message(const struct raft_message *message);
