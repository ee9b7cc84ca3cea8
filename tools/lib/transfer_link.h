/* The exchanges of fs/virtual/transfer_protocol.h with one mount, about one partition, for
 * exporter.c and importer.c. All but transfer_link_submit() wait out an outage by themselves. */
#pragma once

#include "fs/virtual/transfer_protocol.h"
#include "replication/metadata/manifest.h"
#include "replication/wire/fetch_result.h"
#include "tools/lib/target.h"

struct transfer_link {
    struct target target;
    char path[2 * PATH_MAX]; /* For messages. */
    int fd;
    uint32_t partition; /* Its id, once it has been described. Until then it goes by the name. */
    bool endless; /* It waits however long an outage lasts, and for room on a disk. */
    struct buffer answer;
};

/* Nothing is left to close after a failure. */
int transfer_link_open(struct transfer_link *link, const char *path, bool writable,
                       struct problem *problem);
void transfer_link_close(struct transfer_link *link);

/* One run of failures. It begins zeroed. */
struct outage {
    uint64_t since_ms;
    bool reported;
};

/* Returns whether to try again, after a pause. That is so for -EAGAIN, and not for ever. */
bool transfer_link_retry(const struct transfer_link *link, struct outage *outage,
                         const struct problem *problem);

/* The caller frees what these two give. */
int transfer_link_describe(struct transfer_link *link, struct manifest *manifest,
                           struct problem *problem);
int transfer_link_fetch(struct transfer_link *link, struct log_point from,
                        struct fetch_result *result, uint64_t *expired_offset,
                        struct problem *problem);

/* TRANSFER_APPEND, of which the caller has set the point and what it awaits. */
int transfer_link_append(struct transfer_link *link, struct transfer_exchange *exchange,
                         struct slice records, struct problem *problem);

/* `name` is NULL for the partition's. `file` is the command's, and becomes the one that was made.
 * After -EAGAIN the step may or may not have been taken, so look at the target again. */
int transfer_link_submit(struct transfer_link *link, const struct import_step *step,
                         const char *name, uint64_t *file, struct problem *problem);

/* On the monotonic clock. */
uint64_t transfer_now_ms(void);
