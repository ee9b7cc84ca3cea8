/* One replica on disk: a plain file for each file, a journal of batches, block checksums, the
 * epoch cache and a checkpoint. partition/ appends and truncates; replica/ opens, flushes, reads
 * and repairs.
 *
 * Everything here runs on the event loop, and writes go to the page cache. Flushes and cold reads
 * go to workers, and end with a call of the observer. A few rare steps do sync on the loop:
 * recovery, making the suspect mark, saving bytes in lost+found, a truncation below HW or the
 * recovery point, and a repair that resizes a segment.
 *
 * Memory does not grow with the number of batches. Offsets passed in are batch boundaries. */
#pragma once

#include "replication/base/disk.h"
#include "replication/base/problem.h"
#include "replication/base/workers.h"
#include "replication/wire/batch.h"
#include "replication/wire/epoch_cache.h"

/* What all of a node's logs share: directories, a pool of descriptors, and read buffers. */
struct log_store;
struct log;

struct log_store_options {
    struct disk *disk;
    struct workers *workers;
    const char *directory; /* Exists. Each log is in NAME.ID below it. */
    const char *lost_directory; /* Made when it is first needed. */
    uint32_t descriptors_max;
    uint32_t segment_entries; /* 0 for the default. */
    uint32_t flush_jobs; /* How many may sync logs' files at once; or 0 likewise. */
};

struct log_store *log_store_new(const struct log_store_options *options);

struct log_ring_options {
    const char *directory; /* The parent of the store's. */
    uint64_t bytes; /* Of a new ring; or 0 to go by the size of the disk. */
    bool expected; /* Records may be only there, so its absence is damage. */
    uint64_t storage_id; /* A ring that was written with another counts as absent. */
};

/* Replays the write-ahead ring into the logs' files, or makes it, before any log is opened. It
 * blocks. If the ring is damaged, every log is made suspect. After success, `problem` has a code
 * if there is something that the operator should hear of. A store without a ring works too, but
 * every flush then syncs that log's files. */
int log_store_open_ring(struct log_store *store, const struct log_ring_options *options,
                        struct problem *problem);

/* Ends a turn of the loop: one sync of the ring begins, for all the flushes that were asked for. */
void log_store_step(struct log_store *store);

/* Changes `descriptors_max`, and closes what is over it. */
void log_store_limit_descriptors(struct log_store *store, uint32_t descriptors_max);

/* After its logs are closed. Jobs under way may still finish. */
void log_store_free(struct log_store *store);

/* Calls `visit` for each log on the disk, in order of id. It may remove that log. */
int log_store_list(struct log_store *store,
                   void (*visit)(void *context, const char *name, uint32_t id), void *context);

/* Deletes a log that is not open, in the background. Whatever interrupts that, log_open() finds
 * all of it or nothing. */
void log_store_remove(struct log_store *store, const char *name, uint32_t id);

/* Frees the space of deletions that were interrupted, in the background. */
void log_store_tidy(struct log_store *store);

struct log_observer {
    void *context;

    /* Background work has ended: the state may have changed, or a cold read be worth retrying. */
    void (*on_change)(void *context);

    /* Something was found, repaired or set aside that the operator should hear of. */
    void (*on_problem)(void *context, const struct problem *problem);

    /* For naming what is saved in lost+found. NULL if unknown. */
    const char *(*file_name)(void *context, uint64_t file);

    /* The log has existed before. If log_open() has to make it, it is suspect from the start, so
     * that no crash can pass it off as complete. */
    bool expects_log;
};

/* For `shown_hw`, when the disk has lost it. No HW reaches this. */
#define SHOWN_HW_UNKNOWN (UINT64_MAX / 4)

struct log_state {
    uint64_t leo;
    uint64_t hw; /* At most leo. Only truncation lowers it. It survives a process crash. */
    uint64_t flushed; /* At most leo. Records below it survive a power cut. */
    uint64_t flush_target; /* `flushed` will get this far with no further request. */

    /* The highest HW whose effects this node may have shown. It exceeds `hw` after answers from
     * the leader, or after recovery has cut committed records. It is stored as `hw` is. */
    uint64_t shown_hw;

    /* False until a new epoch, a truncation, or what log_open() found is durable. The log starts
     * that flush by itself. */
    bool appendable;
    bool awaits_first_flush; /* No flush has ended yet: what the last process did may not be
                                durable. */
    bool flushing; /* A flush is under way. */
    uint64_t flush_count; /* Flushes of the log's own files that have ended. */
    bool checkpointed; /* Flushed, and a start would replay nothing below `hw`. */

    bool created; /* log_open() found nothing, and made an empty log. */
    bool suspect; /* It may lack records that it once had. Durable until log_clear_suspect(). */

    /* The node reports only `flushed` to others, so a reboot loses nothing that it has reported.
     * Just after log_open() this says whether the mark was found. The mark may be on the disk
     * whenever this or `awaits_first_flush` is true: the last process may not have synced its
     * removal. */
    bool strict;

    /* 0, or the negative errno of a write or sync that failed. Every later change fails with it,
     * and `flushed` stands still. Reads still work. Only closing and opening again clears it. */
    int failure;
};

/* Opens or makes a log. Recovery checks the tail against the data and cuts at the first mismatch;
 * if a complete entry goes, it first marks the log suspect and saves the bytes in lost+found. A
 * damaged checkpoint or epoch cache is rebuilt from the journal. The tail is written again, in
 * case a sync of it once failed. Returns -EPROTONOSUPPORT for an unknown format version, and
 * -EMEDIUMTYPE for another partition's log. */
int log_open(struct log_store *store, const char *name, uint32_t id,
             const struct log_observer *observer, struct log **out, struct problem *problem);

/* Flushes nothing. Jobs under way finish unobserved; until they have, log_open() of the same log
 * gives -EBUSY, and log_store_remove() waits. */
void log_close(struct log *log);

/* Both stay valid, and current, until the log is closed. */
const struct log_state *log_state(const struct log *log);
const struct epoch_cache *log_epochs(const struct log *log);

/* Writing */

/* Adds (epoch, LEO) to the cache, and suspends appends until that is durable. */
void log_begin_epoch(struct log *log, int32_t epoch);

/* For a leader: fills in the batch's base offset and position, and raises its time if need be. */
void log_place(const struct log *log, struct batch *batch);

/* Appends to an appendable log whose latest epoch is the batch's. The caller vouches for the
 * checksum. Returns 0, -EPROTO (it does not continue the log or its file), -ENOSPC, or the log's
 * failure. The first two change nothing. BATCH_REMOVED batches have no payload. */
int log_append(struct log *log, const struct batch *batch, const uint8_t *payload);

/* Raises HW to `hw`, at most LEO, and writes it down. A lower value is ignored. HW does not enter a
 * merged batch, but waits until it can pass. */
void log_commit(struct log *log, uint64_t hw);

void log_set_shown_hw(struct log *log, uint64_t shown_hw);

/* Whether log_truncate() should be called now. If not, a worker is doing the syncs for which that
 * would block, so ask again later. */
bool log_prepare_cut(struct log *log, uint64_t offset);

/* Cuts the log, the files, the producers' state and the epoch cache back to `offset`, and
 * suspends appends until that is durable. With `save`, or if it cuts below HW, the bytes first go
 * to lost+found and the observer is told. Iterators must be closed. If it meets a damaged entry
 * below `offset`, it cuts there instead, saves the bytes and marks the log suspect. Returns 0,
 * -EINVAL if `offset` is inside a batch, or the log's failure. Inside a merged batch, it cuts back
 * to the start of that. */
int log_truncate(struct log *log, uint64_t offset, bool save);

/* The sequence of this producer's last batch in the log. 0 if it has none, or has been forgotten.
 */
uint64_t log_last_sequence(const struct log *log, producer_id producer);

/* The client's producer will send none of its batches again. That is stored only with the next
 * checkpoint, and a producer that comes back from before then expires like any other. */
void log_forget_producer(struct log *log, uint32_t client, producer_id producer);

/* Whether a producer that appended at or after this time may have been forgotten. `client` is 0 for
 * a node's. */
bool log_may_have_forgotten(const struct log *log, uint32_t client, int64_t since_ms);

/* Durability */

/* Asks for everything up to LEO to be made durable; flush_scheduler.c decides how. Calls during a
 * flush share the next one. The log also flushes and checkpoints by itself when its tail grows
 * long. */
void log_flush(struct log *log);

/* A flush, then a checkpoint at the HW with which that flush began. A full disk may skip it. */
void log_checkpoint(struct log *log);

/* Turning it on makes the state strict at once, and stores the mark once everything up to the
 * present LEO is flushed. Turning it off leaves the state strict until the mark is durably gone. */
void log_set_strict(struct log *log, bool strict);

/* The first blocks until the mark is durable. After the second, a power cut may bring it back until
 * a flush has ended. The state changes even if they fail. */
int log_mark_suspect(struct log *log);
int log_clear_suspect(struct log *log);

/* Files */

struct log_file_state {
    uint64_t size; /* Below HW. */
    int64_t time_ms; /* Of its last batch below HW, or 0. */
    bool pending; /* It has bytes at or above HW. */
};

/* A file that the log does not know is empty. */
struct log_file_state log_file_state(const struct log *log, uint64_t file);

/* A file as of LEO. */
struct log_file_end {
    uint64_t size;
    int64_t time_ms; /* Of its last batch, or 0. */
    uint64_t offset; /* Just past its last record, or 0. */
};

struct log_file_end log_file_end(const struct log *log, uint64_t file);

/* The sizes, as of LEO, of all files that have not been removed. It is a running total. */
uint64_t log_file_bytes(struct log *log);

/* Those bytes, their block checksums, and the journal. */
uint64_t log_disk_bytes(struct log *log);

/* Of the batches above HW, in whichever files. */
uint64_t log_uncommitted_bytes(const struct log *log);

/* Appends the id of each file that has not been removed, as a uint64_t. */
void log_list_files(const struct log *log, struct buffer *ids);

/* Records the removal durably and then frees the space, both in the background. With `keep` the
 * file stays readable until a second call without it, and a log that is opened again has it back.
 * Later batches of this file must be BATCH_REMOVED. In time the log merges the file's entries with
 * those of other removed files, and forgets it altogether. */
void log_remove_file(struct log *log, uint64_t file, bool keep);

/* Reading
 *
 * Every byte is verified. Unless `wait`, bytes that are not in memory give -EAGAIN: a worker
 * fetches them and the observer is called, after which the caller repeats the read with `wait`.
 * Bytes that are missing, unreadable or wrong give -EBADMSG, and fill in `damage`. What a read
 * returns is valid until the next read from any log of this store, or the end of the turn. */

enum damage_kind {
    DAMAGE_BLOCK, /* `length` committed bytes of `file` from `position`; READ_BYTES_MAX at most. */
    DAMAGE_ENTRY, /* The journal entry of the committed batch that starts at `offset`. Of several
                   * in a row it is the first, so it may lie before the iterator. */
    DAMAGE_TAIL, /* Something at or above HW. Opening the log again cuts it off. */
};

struct damage {
    enum damage_kind kind;
    uint64_t file;
    uint64_t position;
    uint32_t length;
    uint64_t offset;
};

/* Reads up to `size` committed bytes, READ_BYTES_MAX at most. Short only at the committed end. */
int log_read(struct log *log, uint64_t file, uint64_t position, size_t size, bool wait,
             struct slice *bytes, struct damage *damage);

/* Whether a worker is still fetching for a read of this log that gave -EAGAIN. */
bool log_prefetching(const struct log *log);

/* Has a worker drop the log's files from memory, so that the next reads come from the disk. Until
 * then log_prefetching() is true. */
void log_evict(struct log *log);

/* Reads batches in order, above HW too. Close it before the log. */
struct log_iterator;

struct log_iterator *log_iterator_open(struct log *log, uint64_t offset);
void log_iterator_close(struct log_iterator *iterator);

/* Reads the next batch and moves on; an error leaves the iterator where it was. Returns -ENODATA at
 * LEO, and -EINVAL if no batch starts at the iterator. A removed file's batch comes as
 * BATCH_REMOVED. Inside a merged batch it gives the rest of that. `payload` may be NULL, to read
 * the journal alone. */
int log_iterator_next(struct log_iterator *iterator, bool wait, struct batch *batch,
                      struct slice *payload, struct damage *damage);

/* A place among the committed batches, for readers that follow offsets. It needs no closing, and
 * survives whatever happens to the log. Set `offset` freely: it may lie inside a batch. */
struct log_walk {
    uint64_t offset;
    uint64_t hint; /* Saves the search when it is right. Any value is safe. */
};

/* Gives the committed batch that holds the walk's offset, and moves to that batch's end. It reads
 * the journal alone; log_read() has the bytes. Returns -ENODATA at or above HW, and otherwise fails
 * as log_read() does, leaving the walk where it was.
 *
 * The records of a BATCH_REMOVED batch are gone with their file. One such batch may stand for a
 * run of many, of any removed files: rely only on its offsets, and on its time being the last's. */
int log_walk_next(struct log *log, struct log_walk *walk, bool wait, struct batch *batch,
                  struct damage *damage);

/* Moves the walk to the first committed batch of `time_ms` or later, or to HW if there is none.
 * Times never fall along a log, whoever led it, so this is a search. Fails as log_read() does. */
int log_walk_seek_time(struct log *log, struct log_walk *walk, int64_t time_ms, bool wait,
                       struct damage *damage);

/* The copy that a peer needs for its damaged entry at `offset`: what an iterator there would give,
 * but merged with as many of the next batches as it can be. */
int log_copy_entry(struct log *log, uint64_t offset, bool wait, struct batch *batch,
                   struct damage *damage);

/* Repair
 *
 * Both return 0, -EBADMSG if what is offered does not fit, which changes nothing, -ENOSPC, or the
 * log's failure. */

/* Repairs DAMAGE_BLOCK with a peer's copy of that range. Unless `trusted`, meaning that the peer's
 * log is known to agree with this one up to HW, the copy must match either the stored checksums
 * or the stored bytes. */
int log_repair_block(struct log *log, const struct damage *damage, struct slice bytes,
                     bool trusted);

/* Repairs DAMAGE_ENTRY with a peer's copy of the batch, which must fit the epoch cache and its
 * undamaged neighbours. Among removed files it may give -EAGAIN: work that the log has begun
 * must end first. */
int log_repair_entry(struct log *log, const struct batch *batch);
