/* The node's latest errors, which .cluster/errors shows, and its log lines, which go to syslog or
 * standard error. Every part of the node reports here. */
#pragma once

#include "replication/base/budget.h"
#include "replication/base/call.h"

struct local_partition;
struct runtime;

enum { ERRORS_MAX = 128 };

/* In place of a partition's id, for an error that may name a file of any. */
#define ERROR_ANY_PARTITION UINT32_MAX

enum severity { SEVERITY_NOTICE, SEVERITY_WARNING };

struct logger {
    void *context;
    void (*write)(void *context, enum severity severity, const char *line);
};

struct node_error {
    int64_t time_ms;
    uint32_t partition; /* It is shown only to those who may enter this one. 0 for none. */
    char *path; /* From the mount point, escaped; "." for the node as a whole. */
    struct problem problem;
};

struct errors {
    struct node_error *kept[ERRORS_MAX]; /* Oldest first. */
    size_t count; /* Ever added. */
    uint64_t second; /* The log is rate-limited: in this second of the monotonic clock, */
    struct budget lines; /* so many lines of each kind were written, */
    bool left_out; /* and others were not. */
};

/* Keeps the problem and logs it as a warning. `partition` and `name` may be 0 and NULL. */
void errors_add(struct runtime *runtime, uint32_t partition, const char *name,
                const struct problem *problem);

/* Oldest first. NULL past the last. */
const struct node_error *errors_at(const struct runtime *runtime, size_t index);

/* Only logs a line. */
void errors_notice(struct runtime *runtime, const char *format, ...) PRINTF_LIKE(2, 3);

/* errors_add() for a partition that may have left the metadata. */
void errors_add_local(struct local_partition *local, const char *name,
                      const struct problem *problem);

/* The same by id. `file` may be 0. */
void errors_report(struct local_partition *local, uint64_t file, const struct problem *problem);

/* Reports the problem and fails the call with it. */
void errors_refuse(struct local_partition *local, uint64_t file, const struct problem *problem,
                   struct call *call);

/* Sets the problem of a call that fails because the node is stopping, and returns its code. */
int errors_explain_stop(struct problem *problem);
void errors_free(struct errors *errors);
