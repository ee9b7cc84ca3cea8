/* An open stream: a partition's committed records from some START on, on any node. fs/streams/
 * calls it. It takes one call at a time, which call_interrupt() ends at once with -EINTR, having
 * consumed nothing. */
#pragma once

#include "replication/base/call.h"
#include "replication/client/streams/credentials.h"
#include "replication/client/streams/start.h"
#include "replication/metadata/file_filter.h"

struct client;
struct reader;

/* All that it points to is copied. */
struct reader_options {
    uint32_t partition;
    struct file_filter filter;
    struct start start;
    bool follow; /* Else it ends on reaching the HW that reader_seek() finds. */
    const char *path; /* Within the partition, for errors. */

    /* The caller has checked that they may read file_filter_head(). A stream of all files leaves
     * out those that they may not read. A stream of one rotation chain fails with -EACCES at such a
     * file. */
    struct credentials credentials;
};

/* Returns 0, or -ESTALE if the partition or the file was removed. Closing the node frees it. */
int reader_open(struct client *client, const struct reader_options *options, struct reader **out);

/* A call under way ends with -ENOTCONN. */
void reader_close(struct reader *reader);

/* Finds START, counting every commit that has finished. It must succeed before any other call.
 * Fails with -EINVAL if START is beyond HW or before what is kept, and -EIO if neither the leader
 * nor this node's log can tell. A framed `follow` stream from an offset fails for neither
 * reason. */
void reader_seek(struct reader *reader, struct call *call);

/* Instead of reading: finds the first byte that it would give. `call->id` is that byte's file, or 0
 * if there is none, and `call->size` its position there. It fails as a read would. */
void reader_locate(struct reader *reader, struct call *call);

/* Sets `call->bytes` to up to `size` more bytes; none at the end. With `follow` there is no end,
 * and it waits through any outage; unless `wait`, it fails with -EAGAIN rather than wait for a
 * commit. These failures are permanent: -ESTALE if records expired unread or were taken back,
 * -EACCES, and -EIO. */
void reader_read(struct reader *reader, size_t size, bool wait, struct call *call);

/* The last bytes that a read gave. They stay until another gives some, a skip, or the close,
 * unless stream_memory.h needs their room. */
struct slice reader_last(const struct reader *reader);

/* Has it give again the last `back` bytes of its last read, if reader_last() no longer has them.
 * Returns false if it cannot. Labels and notices may come out differently the second time, so a
 * stream that has those goes back only by the whole read. */
bool reader_rewind(struct reader *reader, uint64_t back);

/* What a restart needs of it, once START is found. That changes with each read and skip. */
void reader_encode(struct codec *codec, struct reader *reader);

/* Opens it again where it was, with the same options but for the credentials, which are saved.
 * Returns NULL and fails the codec if it cannot. */
struct reader *reader_decode(struct codec *codec, struct client *client,
                             struct reader_options options);

/* Leaves the next `size` bytes out of what it gives. */
void reader_skip(struct reader *reader, uint64_t size);

/* Whether a read would end at once. If not, `on_ready` is called, once, when that may have changed;
 * it replaces any earlier one. */
bool reader_poll(struct reader *reader, void (*on_ready)(void *context), void *context);
