/* Reads and checks a whole log without opening it, for `isrfs dump`. It writes nothing and takes no
 * lock, so it may run beside a live node. */
#pragma once

#include "replication/base/disk.h"
#include "replication/base/problem.h"
#include "replication/wire/batch.h"

enum payload_state { PAYLOAD_SOUND, PAYLOAD_REMOVED, PAYLOAD_MERGED, PAYLOAD_DAMAGED };

struct inspected_batch {
    struct batch batch;
    bool committed;
    enum payload_state state;
    struct slice payload; /* Empty unless it is sound. Valid during the call. */
};

struct inspector {
    void *context;
    void (*on_batch)(void *context, const struct inspected_batch *inspected);

    /* For every finding, a damaged payload too. */
    void (*on_damage)(void *context, const struct problem *problem);

    uint64_t storage_id; /* The node's, which its ring must bear. 0 if it is not known. */
};

struct inspected_log {
    uint64_t leo;
    uint64_t hw;
    bool suspect;
    bool interrupted; /* A live node truncated it meanwhile, so the reading stopped early. */
};

/* `directory` holds the logs, and has the write-ahead ring beside it. Damage is no error; a log
 * that is missing, foreign or closed to this user is. */
int inspect_log(struct disk *disk, const char *directory, const char *name, uint32_t id,
                const struct inspector *inspector, struct inspected_log *summary,
                struct problem *problem);
