/* State that outlives the process, in a memory file that the keeper holds open. fs/ and the client
 * share one, so a write and its descriptor are saved together.
 *
 * A ledger maps a kind and a key to a value. Changes are appended as records, with no system call,
 * and ledger_commit() makes all of them count with one store. So a successor finds the values as
 * they were at some commit, wherever the process was killed. Commit before anything that others can
 * see, such as a reply or a message.
 *
 *     | magic: 4 | version: 4 | committed end: 8 | ... | first half | second half |
 *
 * When the half in use has grown enough, a commit copies the present values to the other one. A
 * NULL ledger is empty, and saves nothing. */
#pragma once

#include "replication/base/codec.h"
#include "replication/base/problem.h"

/* Raise it whenever the encoding of any value changes. */
enum { LEDGER_VERSION = 1 };

/* Kinds run from 1 to this. */
enum { LEDGER_KIND_MAX = 63 };

struct ledger;

/* A value that the last process left. */
struct ledger_value {
    struct ledger_value *prev, *next; /* Among those of its kind, oldest key first. */
    uint64_t key;
    struct slice bytes;
};

/* Work for the next commit, so that what changes many times in between is saved once. The owner
 * embeds it, zeroed but for `save`. */
struct ledger_change {
    void (*save)(struct ledger_change *change);
    struct ledger_change *prev, *next; /* `prev` is NULL unless it is waiting. */
};

/* Maps the memory file `fd`, which may be closed afterwards. An empty one becomes a new ledger.
 * Fails with -EPROTONOSUPPORT for another version, and -EBADMSG if nothing of it can be read. */
int ledger_open(int fd, struct ledger **out, struct problem *problem);

/* It does not commit, so it leaves what a crash would. */
void ledger_close(struct ledger *ledger);

/* What ledger_open() has found. Both return NULL if there is none. */
const struct ledger_value *ledger_loaded(const struct ledger *ledger, uint32_t kind);
const struct ledger_value *ledger_find(const struct ledger *ledger, uint32_t kind, uint64_t key);

/* How many bytes it had to skip. If any, each value may be out of date, or lack a part. */
uint64_t ledger_damaged_bytes(const struct ledger *ledger);

/* Frees what ledger_open() has found. The ledger still has those values. */
void ledger_free_loaded(struct ledger *ledger);

void ledger_put(struct ledger *ledger, uint32_t kind, uint64_t key, struct slice bytes);

/* Adds to the end of a value, which is empty if there is none. */
void ledger_append(struct ledger *ledger, uint32_t kind, uint64_t key, struct slice bytes);

/* There need be no such value. */
void ledger_remove(struct ledger *ledger, uint32_t kind, uint64_t key);

/* ledger_put() of what `code` encodes. */
void ledger_encode(struct ledger *ledger, uint32_t kind, uint64_t key,
                   void (*code)(struct codec *codec, void *object), void *object);

/* Has the next commit call `change->save` first, once; or no longer. */
void ledger_defer(struct ledger *ledger, struct ledger_change *change);
void ledger_cancel(struct ledger *ledger, struct ledger_change *change);

void ledger_commit(struct ledger *ledger);

/* For the end of each turn of the loop. It commits, and gives back memory once a burst is over. */
void ledger_step(struct ledger *ledger, uint64_t now_ms);

/* From now on commits do nothing, so a successor finds what a crash at this point would leave. */
void ledger_freeze(struct ledger *ledger);
