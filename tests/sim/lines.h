/* What writers wrote, and what became of it.
 *
 * Every write is made of fragments: `#17abc\n` ends a line, and `#18abc;` leaves it unfinished.
 * The number is unique, so any stored byte can be traced to the call that wrote it. */
#pragma once

#include "tests/sim/oracle.h"

enum promise { PROMISE_NONE, PROMISE_APPENDED, PROMISE_COMMITTED, PROMISE_SYNCED };

struct fragment {
    uint32_t id; /* From 1. */
    uint32_t previous; /* The one before it on its descriptor, or 0. */
    uint32_t next;
    uint64_t file;
    uint32_t size;
    uint64_t index; /* Of its node's metadata when it was written. */
    bool ends_line;
    bool flushed; /* It was the last before a flush, and so may end a batch. */
    bool refused; /* Its writer was told that nothing was appended. */
    bool doubtful; /* Its writer was told of a failure. */
    bool accepted; /* acks=close has queued it, so no timeout excuses its loss. */
    struct machine *spooled_on; /* Whose spool took it, and when; or NULL. */
    uint64_t spooled_us, faults_before;
    bool appended;
    enum promise promise;
    enum loss loss;
    struct stored_batch *stored; /* The one in the history that holds it. */
};

/* Valid until the next is made. */
struct fragment *lines_fragment(const struct oracle *oracle, uint32_t id);

/* Appends the text of a new fragment, with `filler` more bytes than it needs. Returns its id. */
uint32_t lines_compose(struct oracle *oracle, struct fragment fragment, uint32_t filler,
                       struct buffer *text);

/* A log has stored this batch for the first time. */
void lines_store(struct partition_model *partition, const struct stored_batch *stored);

/* It has entered the history; or it was committed, and is not there. */
void lines_commit(struct partition_model *partition, struct stored_batch *stored);
void lines_lose(struct partition_model *partition, struct stored_batch *stored);

/* What a writer has been told of a fragment. */
void lines_promise(struct oracle *oracle, struct fragment *fragment, enum promise promise);
void lines_refuse(struct oracle *oracle, struct fragment *fragment);

/* That machine has emptied its spool of the file's lines. Unless its power or its disk has failed
 * since, each of them must have been committed. */
void lines_check_spooled(struct oracle *oracle, const struct machine *machine, uint64_t chain);
