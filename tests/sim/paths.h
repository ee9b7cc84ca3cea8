/* The rare paths through the product, counted as they show from outside it. A check that no run
 * comes near proves nothing. */
#pragma once

#include "replication/base/base.h"

#define PATHS(PATH)                                                                                \
    PATH(WRITE_ACKNOWLEDGED, "a write succeeds")                                                   \
    PATH(SYNC_ACKNOWLEDGED, "a sync succeeds")                                                     \
    PATH(READ_ANSWERED, "a read returns bytes")                                                    \
    PATH(WRITE_EROFS, "a write gets EROFS")                                                        \
    PATH(WRITE_ETIMEDOUT, "a write gets ETIMEDOUT")                                                \
    PATH(WRITE_ENOSPC, "a write gets ENOSPC")                                                      \
    PATH(WRITE_EDQUOT, "a write gets EDQUOT")                                                      \
    PATH(WRITE_ESTALE, "a write gets ESTALE")                                                      \
    PATH(WRITE_EINTR, "a write gets EINTR")                                                        \
    PATH(WRITE_EACCES, "a write gets EACCES")                                                      \
    PATH(CLIENT_WRITES, "a write succeeds on a client")                                            \
    PATH(CLIENT_READS, "a read returns bytes on a client")                                         \
    PATH(VIEW_CHECKED, "a client's view is compared with the metadata")                            \
    PATH(SESSION_EXPIRED, "a silent session is ended")                                             \
    PATH(CLIENT_REMOVED, "a removed client's mount ends")                                          \
    PATH(CALL_REPLAYED, "a writer's call is made again after a crash")                             \
    PATH(WRITE_KNOWN, "such a write had been taken")                                               \
    PATH(SPOOLED, "a spooled line is known to have arrived")                                       \
    PATH(READ_EIO, "a read gets EIO")                                                              \
    PATH(READ_REMOVED, "a removed file is read")                                                   \
    PATH(READ_REMOTE, "bytes are read from the leader")                                            \
    PATH(STREAM_RECORD, "a stream shows a record")                                                 \
    PATH(STREAM_EXPIRED, "a stream reports expired records")                                       \
    PATH(STREAM_RESUMED, "a stream outlives its node")                                             \
    PATH(STREAM_TAKEN_BACK, "a stream reports records taken back")                                 \
    PATH(NOT_FRESH, "a new leader withholds a size")                                               \
    PATH(PRODUCE_RETRY, "a batch is turned away, to be resent")                                    \
    PATH(EARLIER_LOST, "a writer hears that its earlier batches are gone")                         \
    PATH(STREAM_END, "a fetch is refused or a stream ended")                                       \
    PATH(DIVERGED, "a fetch has diverged")                                                         \
    PATH(CUT, "a tail is cut")                                                                     \
    PATH(CUT_EMPTY_EPOCH, "only an empty epoch is cut")                                            \
    PATH(CUT_BELOW_HW, "a log is cut below its HW")                                                \
    PATH(REMOVED_BATCH, "a batch is stored without its payload")                                   \
    PATH(ROTATED, "a file is rotated")                                                             \
    PATH(ROTATION_OVERTAKEN, "a rotation is overtaken by a change of leader or ISR")               \
    PATH(EXPIRED, "retention removes a file")                                                      \
    PATH(WRITE_PAST_REMOVAL, "a writer outlives the file that it opened")                          \
    PATH(JOURNAL_MERGED, "segments of a journal are merged")                                       \
    PATH(MERGED_BATCH, "a follower is sent a merged batch")                                        \
    PATH(CUT_MERGED, "a cut falls inside a merged batch")                                          \
    PATH(REPLICA_DELETED, "a removed partition is deleted")                                        \
    PATH(APPEND_ENOSPC, "a log runs out of space")                                                 \
    PATH(RECOVERED_SHORT, "a log comes back short")                                                \
    PATH(BLOCK_REPAIRED, "a block is repaired from a peer")                                        \
    PATH(ENTRY_REPAIRED, "a journal entry is repaired from a peer")                                \
    PATH(ISR_SHRINKS, "a leader drops a follower")                                                 \
    PATH(ISR_GROWS, "a follower joins the ISR")                                                    \
    PATH(PROPOSAL_REFUSED, "an ISR change is refused")                                             \
    PATH(HAND_OVER, "a leader hands over")                                                         \
    PATH(REPLICA_GAINED, "a partition gains a replica by itself")                                  \
    PATH(REPLICA_REPLACED, "or replaces one")                                                      \
    PATH(MOVE_CHANGED, "a move under way gets another target")                                     \
    PATH(MOVE_LEADERLESS, "a partition that is being moved loses its leader")                      \
    PATH(MOVE_FINISHED, "a move drops its old replicas")                                           \
    PATH(DROP_DELETED, "a dropped replica is deleted")                                             \
    PATH(DROP_KEPT, "a dropped replica is kept, after an election that passed it over")            \
    PATH(VERIFY_MENDED, "a check has damage mended")                                               \
    PATH(SUSPECT, "a running replica reports itself suspect")                                      \
    PATH(DISK_FULL, "a node reports a full disk")                                                  \
    PATH(LAST_KNOWN, "a replica becomes last known")                                               \
    PATH(ELR_ELECTION, "an ELR member is elected")                                                 \
    PATH(RECOVERY_ELECTION, "a recovery election")                                                 \
    PATH(UNCLEAN_ELECTION, "an unclean election")                                                  \
    PATH(LOSS_TO_POWER, "a recovery election loses unsynced records")                              \
    PATH(LOSS_UNCLEAN, "an unclean election loses records")                                        \
    PATH(LOCK_GRANTED, "a lock is granted")                                                        \
    PATH(LOCK_REFUSED, "a lock is found taken")                                                    \
    PATH(LOCK_INTERRUPTED, "a wait for a lock is interrupted")                                     \
    PATH(LOCK_LOST, "a fenced node loses a lock")                                                  \
    PATH(LOCK_RESUMED, "a lock outlives its node")                                                 \
    PATH(RECORD_CONSUMED, "a record is consumed")                                                  \
    PATH(CONSUMER_DEPOSED, "a deposed consumer's move is refused")                                 \
    PATH(NODE_ADDED, "a node is added")                                                            \
    PATH(WITNESS_ADDED, "a witness is added")                                                      \
    PATH(NODE_REPLACED, "a dead node is replaced")                                                 \
    PATH(VOTE_GIVEN, "a stand-by becomes a voter")                                                 \
    PATH(VOTE_TAKEN, "a voter becomes a stand-by")                                                 \
    PATH(NODE_DEPARTS, "a node that is being removed stops by itself")                             \
    PATH(NODE_EXPELLED, "a removal is complete")                                                   \
    PATH(REMOVED_REFUSED, "a removed node is refused")                                             \
    PATH(STALLED, "a stalled node asks to be fenced")                                              \
    PATH(SNAPSHOT_RESTORED, "a running node is sent a Raft snapshot")                              \
    PATH(QUORUM_WARNING, "the quorum survives a fault")                                            \
    PATH(FRAME_DECLINED, "a frame waits for metadata")                                             \
    PATH(LINK_DRAINED, "a backlog fills and drains")                                               \
    PATH(LINK_RESET, "a node resets a link")                                                       \
    PATH(GRACEFUL_STOP, "a graceful stop")                                                         \
    PATH(POWER_CUT, "a power cut")                                                                 \
    PATH(CRASH_BETWEEN_CALLS, "a crash between two disk calls")                                    \
    PATH(CRASH_IN_RECOVERY, "a crash during recovery")                                             \
    PATH(NODE_FAILED, "a node exits because of its disk")                                          \
    PATH(WIPED_REFUSED, "a wiped node is refused")

enum path {
#define PATH(name, text) PATH_##name,
    PATHS(PATH)
#undef PATH
        PATH_COUNT
};

const char *paths_text(enum path path);

struct sim_client;
struct command;
struct leadership;
struct machine;
struct message;
struct quorum_event;
struct world;

void paths_answer(const struct sim_client *client);
void paths_message(struct world *world, const struct message *message);
void paths_quorum_event(const struct machine *machine, const struct quorum_event *event);

/* After the oracle has applied the command. */
void paths_command(struct world *world, const struct command *command);
void paths_leadership(struct world *world, const struct leadership *before,
                      const struct leadership *after);
