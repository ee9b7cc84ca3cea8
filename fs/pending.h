/* The node's side of the inbox: the requests that it has read and not answered, and the one that it
 * is working on, against which a crash is counted. device.c adds and removes them. */
#pragma once

#include "fs/keeper/inbox.h"

struct open_file;
struct waiter;
struct writer_bit;

struct pending {
    struct inbox inbox; /* Closed once it is the keeper's. */
    struct inbox_entry *arriving; /* The one that libfuse is handing to an operation, or NULL. */
    struct waiter *waiters; /* The others, hashed by unique. */
    volatile uint64_t in_hand;
    struct writer_bit *writer_bits; /* Those that open files have set in the inbox's filter. */
};

/* Returns as inbox_open() does. Only one may be open, since it handles the signals of crashes. */
int pending_open(struct pending *pending, int inbox);
void pending_close(struct pending *pending);

/* Calls inbox_make_room(), and returns as inbox_receive() does. */
int pending_receive(struct pending *pending, int device, bool any_open, struct inbox_entry **out);

/* These come before and after a request is given to libfuse. */
void pending_begin(struct pending *pending, struct inbox_entry *entry);
void pending_end(struct pending *pending);

/* A reply has been written. It may be to no request that is pending. */
void pending_note_reply(struct pending *pending, uint64_t unique);

/* Names the request in hand, or with 0 none. Returns the one that was. */
static inline uint64_t pending_work_on(struct pending *pending, uint64_t unique)
{
    uint64_t last = pending->in_hand;
    pending->in_hand = unique;
    return last;
}

/* Tells the keeper that a FLUSH from the file's last writer must wait for a node. Call it whenever
 * the writer changes, or writes again after it was forgotten. */
void pending_note_writer(struct pending *pending, struct open_file *open_file);

/* For a file that the last node had open: notes its writer if that node had. */
void pending_restore_writer(struct pending *pending, struct open_file *open_file);

/* No FLUSH of the file need wait any more. The kernel gives the lock owner of a writer that has
 * exited to another process, which must not wait in its place. */
void pending_forget_writer(struct pending *pending, struct open_file *open_file);
