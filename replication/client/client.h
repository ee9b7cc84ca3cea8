/* A mount's way into the cluster: names, handles to append to and read from, and the state of
 * replication. fs/ calls it, and the simulator in its place. Everything runs on the event loop, and
 * nothing blocks. Locks, cursors, streams and inotify have headers of their own in the folders
 * here. */
#pragma once

#include "replication/base/call.h"
#include "replication/client/streams/reader.h"
#include "replication/metadata/command.h"
#include "replication/metadata/rules.h"
#include "replication/partition/status.h"
#include "replication/runtime/errors.h"
#include "replication/wire/epoch_cache.h"
#include "replication/wire/verification.h"

struct client;
struct handle;

/* The cluster */

/* 0 on a client's host. */
node_id client_self(const struct client *client);
node_number client_own_number(const struct client *client);

/* 0 on a node. */
client_id client_own_id(const struct client *client);

/* Returns 0 if this mount has one of these enum right bits on the partition, as a node's always
 * has; or else -EACCES. No client has what 0 asks for. It only spares the caller a wait, since the
 * nodes decide. */
int client_check_rights(const struct client *client, uint32_t partition, uint32_t rights,
                        struct problem *problem);

/* A random number that the mount keeps through restarts of its node. Never 0. */
uint64_t client_mount_id(const struct client *client);

/* Since 1970, by the cluster's clocks and not only this host's. */
int64_t client_time_ns(const struct client *client);

/* 0 while there is none. */
node_id client_controller(const struct client *client);

/* The members that this node takes to be up: unfenced, and not silent towards it. */
nodeset client_up(const struct client *client);

/* This node's copy. Do not keep pointers into it across turns of the loop. */
const struct metadata *client_metadata(const struct client *client);

/* Ends when the copy has every change that has finished; at once, in a healthy cluster. A node that
 * is cut off waits a second, once per outage, and then succeeds. Fails with -EIO only if the node
 * knows that it lacks names: it has lost them, or is new and has yet to get them. */
void client_await_names(struct client *client, struct call *call);

/* Submits one of the commands that users ask for; the node fills in its origin and time. Ends when
 * every live node has applied it, with `call->id` set, also on -EEXIST. After 5 s without a
 * controller it fails with -EROFS (it was never sent) or -ETIMEDOUT. */
void client_submit(struct client *client, const struct command *command, struct call *call);

const char *client_cluster_id(const struct client *client);

/* client_submit() for COMMAND_ADD_NODE and COMMAND_REMOVE_NODE. */
void client_change_members(struct client *client, const struct command *command, struct call *call);

/* Ends when a node that is leaving is no member any more, or after a second with -EINPROGRESS. */
void client_await_removal(struct client *client, node_id id, struct call *call);

/* Partitions. A call on one that does not exist fails with -ENOENT. */

/* Ends when the partition takes writes; fails with -EROFS after 5 s. */
void client_await_writable(struct client *client, uint32_t partition, struct call *call);

/* Moves leadership to `leader`, or if that is 0 to the first assigned replica, and ends when it has
 * moved. With `unclean`, a leaderless partition gets `leader`, or else the replica with the best
 * log of those that answer: `call->id` is then the new leader and `call->size` its LEO. Otherwise
 * `call->size` is UINT64_MAX, as nothing can have been lost. `uid` is for the history. */
void client_elect(struct client *client, uint32_t partition, node_id leader, bool unclean,
                  uint32_t uid, struct call *call);

/* Ends when the partition is not being moved, and every live node knows that; or after a second. */
void client_await_move(struct client *client, uint32_t partition, struct call *call);

/* Has one replica's node check the next part of it and mend what it can, and updates
 * `verification`. Fails with -EHOSTUNREACH if that node is away, or -EIO if its log is not open. */
void client_verify(struct client *client, uint32_t partition, node_id replica,
                   struct verification *verification, struct call *call);

/* Brings the partition's status up to date from its leader. Ends within half a second, whatever
 * the leader does. */
void client_refresh_status(struct client *client, uint32_t partition, struct call *call);

/* The same for every partition whose leader is up. Ends within six seconds. */
void client_refresh_statuses(struct client *client, struct call *call);

struct partition_status {
    bool replica; /* Whether this node holds one. If not, the offsets are the leader's. */
    uint64_t leo;
    uint64_t hw;
    const struct epoch_cache *epochs; /* This replica's; empty without one. */
    uint64_t file_bytes, disk_bytes; /* Likewise: see log_file_bytes() and log_disk_bytes(). */
    struct leader_status leader; /* As last heard. */
};

/* Returns 0 or -ENOENT. The status is good for this turn of the loop. */
int client_status(const struct client *client, uint32_t partition, struct partition_status *status);

/* Files. A call on one that has been removed fails with -ESTALE, but see handle_read(). */

/* Sets `call->size` and `call->mtime_ns`, counting every commit that has finished. A node that
 * cannot reach the leader answers from what it holds or has seen; with neither, -EIO. */
void client_stat(struct client *client, uint64_t file, struct call *call);

/* The same, but under acks=local it gives the last known size instead of -EIO. The kernel asks for
 * the size at every open(), which must work in an outage. */
void client_stat_for_open(struct client *client, uint64_t file, struct call *call);

/* Ends when this mount's spooled lines of the file can be read; in an outage at once, and after a
 * second at the latest. */
void client_await_spool(struct client *client, uint64_t file, struct call *call);

/* client_stat() without asking anyone, so perhaps out of date. */
void client_peek(struct client *client, uint64_t file, uint64_t *size, int64_t *mtime_ns);

/* Does handle_flush() for each of this node's handles on the file, and ends when all that they
 * wrote is committed. */
void client_commit_file(struct client *client, uint64_t file, struct call *call);

/* One open file description. It reads that file, and writes to the live file of its rotation chain.
 * Returns 0 or -ESTALE. */
int handle_open(struct client *client, uint64_t file, struct handle **out);

/* Comes before its first write. After a restart, the handle that is given the same id, before
 * client_resumed(), goes on with the partial line, the queue and the errors of this one. */
void handle_set_id(struct handle *handle, uint64_t id);

/* Every handle of the last process that still exists has its id again, and its waiting write has
 * been made again. The half lines of the others go to lost+found. It frees what the ledger loaded.
 */
void client_resumed(struct client *client);

/* Encodes a handle for the ledger, or opens the one that the last process encoded, even if its file
 * has been removed. That comes last in a value. It leaves NULL if the partition has gone. */
void handle_code(struct client *client, struct codec *codec, struct handle **handle);

/* It will not read, so it need not keep a rotated file on the disk once that is removed. */
void handle_forgo_reading(struct handle *handle);

/* Sends any partial line, and frees the handle. Queued data is still delivered, and calls under way
 * still end. */
void handle_close(struct handle *handle);

/* Appends up to WRITE_BYTES_MAX, which are copied. An unfinished last line, the partial line, is
 * kept back. Ends as the partition's `acks` says. What ends up in lost+found counts against
 * `user`. `unique` tells a write that is made again after a restart, unless it is 0. */
void handle_write(struct handle *handle, uint64_t unique, uint32_t user, struct slice bytes,
                  struct call *call);

/* Whether the last process took or refused that write. If so, handle_write() only gives its
 * outcome. */
bool handle_has_write(const struct handle *handle, uint64_t unique);

/* Returns 0 if the user's share of the mount's memory has room for such a write. If not, returns
 * for how many milliseconds the write should wait for that, since handle_write() would refuse it.
 */
uint64_t handle_room_timeout_ms(struct handle *handle, uint32_t user, size_t size);

/* Fails a write as handle_write() would, so that no line is torn when the writer goes on. */
void handle_refuse_write(struct handle *handle, uint64_t unique, uint32_t user, struct slice bytes,
                         const struct problem *problem, struct call *call);

/* What has been written through a handle, and is not acknowledged yet. */
struct unsent_sizes {
    size_t partial_line_bytes;
    size_t queued_bytes;
};

struct unsent_sizes handle_unsent(const struct handle *handle);

/* The writer is gone, so its partial line goes to lost+found and the next write begins a line.
 * `reason` is a constant clause for the node's errors. */
void handle_abandon_line(struct handle *handle, const char *reason);

/* The writer may not have heard how its last write failed, so the next one fails likewise. */
void handle_repeat_error(struct handle *handle, int code);

/* What close() does: sends any partial line, waits as `acks` says, and reports a failure. */
void handle_flush(struct handle *handle, struct call *call);

/* The same for a handle that has a partial line, which stays unless it is broken. */
void handle_flush_lines(struct handle *handle, struct call *call);

/* What fsync() does: a flush, which ends when the data is on every in-sync replica's disk. */
void handle_sync(struct handle *handle, struct call *call);

/* Sets `call->bytes` to up to `size` committed bytes, READ_BYTES_MAX at most; none at the end of
 * the file. On a replica it still works after the file is removed. */
void handle_read(struct handle *handle, uint64_t position, size_t size, struct call *call);

/* client_stat() through a handle, which also works after the file is removed. */
void handle_stat(struct handle *handle, struct call *call);

/* Errors */

/* Adds to the node's latest errors. The node does so itself for every call that it fails, unless
 * the errno says it all, as ENOENT, EEXIST and EINTR do. `partition` and `name` may be 0 and NULL.
 */
void client_report(struct client *client, uint32_t partition, const char *name,
                   const struct problem *problem);

/* The latest errors, oldest first. NULL past the last. */
const struct node_error *client_error_at(const struct client *client, size_t index);
