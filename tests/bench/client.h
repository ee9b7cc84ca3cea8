/* What the workloads need of a system under test: one log, which exists and is empty at the start.
 *
 * A place is where a node is reached: the log's path on one of the mounts, a server's address,
 * or the directory of the bare processes.
 * Every failure ends the program, since a run with an error measures nothing. */
#pragma once

#include "replication/base/base.h"

enum writer_mode {
    WRITER_WAITS, /* An append returns when it is acknowledged. */
    WRITER_PERSISTS, /* The same, through the loss of a node. */
    WRITER_PIPELINES, /* Only closing waits. */
};

struct writer *writer_open(const char *place, enum writer_mode mode);
void writer_append(struct writer *writer, const char *data, size_t size);
void writer_sync(struct writer *writer);
void writer_close(struct writer *writer);

/* Starts at the log's first byte. A reader that follows waits at the end for more. */
struct reader *reader_open(const char *place, bool follows);
/* The bytes are valid until the next call. None means the end. */
struct slice reader_next(struct reader *reader);
void reader_close(struct reader *reader);
