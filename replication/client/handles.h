/* The state of an open file, for the modules that read, write and sync through one. client.h has
 * the calls that fs/ makes. A file with a handle is pinned: the replica keeps it after it is
 * removed. */
#pragma once

#include "replication/base/multimap.h"

struct client_partition;

struct handle {
    struct handle *prev, *next;
    struct multimap_entry by_opened_file, by_file, by_chain;
    struct client_partition *partition;
    uint64_t id; /* What it is known by after a restart; or 0. */
    uint64_t opened_file; /* What the kernel knows it by. */
    uint64_t file; /* What it reads: the same, until handles_switch_to_live(). */
    uint64_t chain; /* What it writes. */
    bool write_only;
    uint32_t references; /* Its owner's, and one for each read or sync under way. */
    uint32_t sync_count; /* Under way. */
    struct appender *appender; /* NULL until it writes. */
    uint64_t read_end; /* It has been given bytes up to here. */
    bool stale; /* Some of them are no longer in the log, so reads fail with -ESTALE. */
};

/* A partition's handles, by the three fields of those names. */
struct handle_index {
    struct multimap by_opened_file, by_file, by_chain;
};

struct handle *handle_new(struct client_partition *partition, uint64_t file, uint64_t chain);

/* Opens it at the first call. */
struct appender *handle_appender(struct handle *handle);

/* Drops a reference. The last one frees the handle, and lets a removed file be deleted. */
void handle_release(struct handle *handle);

/* Whether any handle pins the file. */
bool handles_pin(const struct client_partition *partition, uint64_t file);

/* Moves write-only handles from removed files to the live ones that they write to: those on one
 * file, or all. */
void handles_leave_file(struct client_partition *partition, uint64_t file);
void handles_switch_to_live(struct client_partition *partition);

/* Marks the handles that have read more than this node's log now has. */
void handles_mark_truncated(struct client_partition *partition);

/* Marks the handles on removed files, whose bytes go with the open log. */
void handles_mark_removed(struct client_partition *partition);
