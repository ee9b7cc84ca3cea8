#include "tools/consume_loop.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "fs/streams/cursor_ioctl.h"
#include "replication/base/text.h"
#include "replication/client/streams/envelope.h"
#include "tools/sink.h"

enum {
    BLOCK_BYTES = 256 * KIB,
    LINKS_MAX = 40, /* As many as Linux follows. */

    /* A batch ends with the record that takes it past these. */
    PRINTED_BYTES_MAX = MIB,
    COMMAND_BYTES_MAX = 64 * MIB,

    /* Other files' records move a follower's cursor no more often than this. */
    DRIFT_S = 1,

    /* Not errors: the cursor must be taken again; there is nothing more to read. */
    TAKE_AGAIN = 1,
    FINISHED,
};

struct place {
    uint64_t offset;
    int32_t epoch;
};

struct consume_loop {
    const struct consume_loop_options *options;
    struct problem *problem;
    char *directory; /* The partition's. */
    char file_name[FILE_NAME_BYTES_MAX + 1];
    int holder; /* The descriptor that holds the cursor. */
    bool taken; /* At least once. */
    int stream;
    struct buffer input; /* Envelopes, of which the last may be unfinished. */

    struct buffer batch;
    uint32_t batch_records;
    uint64_t batch_offset; /* Of its first record. */

    struct place reached; /* Where the cursor belongs once the batch is delivered. */
    bool move_due;
    time_t moved_s;
};

static time_t now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static int explain(const struct consume_loop *consume_loop, int error)
{
    struct problem *problem = consume_loop->problem;
    struct escaped_text path = text_escape(consume_loop->options->path);
    if (error == ENOTTY) {
        problem_set(problem, -error, "%s is not a file in an isrfs partition", path.text);
        return problem_remedy(problem, "name it as MOUNTPOINT/NAME/FILE");
    }
    if (error == ENOTCONN || error == ECONNABORTED) {
        problem_set(problem, -ENOTCONN, "the node that serves %s has stopped", path.text);
        return problem_remedy(problem, "start it again, or consume on another host");
    }
    if (error == ESTALE)
        return problem_set(problem, -error,
                           "the cursor was deleted, or the partition of %s removed", path.text);
    problem_set(problem, -error, "cannot read %s: %s", path.text, strerror(error));
    return error == EIO ? problem_remedy(problem, "see .cluster/errors") : -error;
}

/* The cursor */

/* A follower's call sits out an outage, so if its outcome is unknown, a signal has ended it. */
static int ask(struct consume_loop *consume_loop, int descriptor, unsigned long operation,
               struct cursor_exchange *answer)
{
    int rc;
    do {
        *answer = (struct cursor_exchange){
            .offset = consume_loop->reached.offset,
            .epoch = consume_loop->reached.epoch,
            .block = consume_loop->options->follow,
        };
        snprintf(answer->cursor, sizeof answer->cursor, "%s", consume_loop->options->cursor);
        snprintf(answer->file, sizeof answer->file, "%s", consume_loop->file_name);
        if (ioctl(descriptor, operation, answer) < 0)
            return explain(consume_loop, errno);
        rc = answer->problem.code;
        if (rc < 0)
            *consume_loop->problem = answer->problem;
    } while (rc == -EINTR || (rc == -ETIMEDOUT && consume_loop->options->follow));
    return rc;
}

static int move(struct consume_loop *consume_loop)
{
    struct cursor_exchange answer;
    int rc =
        consume_loop->move_due ? ask(consume_loop, consume_loop->holder, CURSOR_MOVE, &answer) : 0;
    consume_loop->move_due = false;
    consume_loop->moved_s = now_s();
    return rc == -ESTALE ? TAKE_AGAIN : rc;
}

static bool deposed(const struct consume_loop *consume_loop)
{
    return poll(&(struct pollfd){.fd = consume_loop->holder, .events = POLLPRI}, 1, 0) > 0;
}

/* Batches */

/* Delivers the batch, if there is one, and moves the cursor. */
static int settle(struct consume_loop *consume_loop)
{
    if (consume_loop->batch_records == 0)
        return move(consume_loop);
    if (deposed(consume_loop))
        return TAKE_AGAIN;

    char **command = consume_loop->options->command;
    struct slice records = buffer_slice(&consume_loop->batch);
    struct problem why;
    if ((command ? sink_run(command, records, consume_loop->batch_offset, &why)
                 : sink_print(records, &why)) < 0) {
        problem_set(consume_loop->problem, -ECANCELED, "at offset %" PRIu64 ": %s",
                    consume_loop->batch_offset, why.cause);
        return problem_remedy(consume_loop->problem, "the cursor has not moved past it");
    }
    consume_loop->batch.size = consume_loop->batch_records = 0;
    return move(consume_loop);
}

static void reach(struct consume_loop *consume_loop, const struct envelope *envelope)
{
    consume_loop->move_due |= envelope->next != consume_loop->reached.offset;
    consume_loop->reached = (struct place){envelope->next, envelope->epoch};
}

static int add_record(struct consume_loop *consume_loop, const struct envelope *envelope,
                      const uint8_t *bytes)
{
    const struct consume_loop_options *options = consume_loop->options;
    if (consume_loop->batch_records++ == 0)
        consume_loop->batch_offset = envelope->offset;
    buffer_append(&consume_loop->batch, bytes, envelope->length);
    reach(consume_loop, envelope);

    size_t bytes_max = options->command ? COMMAND_BYTES_MAX : PRINTED_BYTES_MAX;
    bool full = consume_loop->batch_records == options->batch_records ||
                consume_loop->batch.size >= bytes_max;
    return full ? settle(consume_loop) : 0;
}

/* The report comes before the move, so that it is made at least once. */
static int pass_loss(struct consume_loop *consume_loop, const struct envelope *envelope)
{
    int rc = settle(consume_loop);
    if (rc != 0)
        return rc;
    if (envelope->kind == ENVELOPE_EXPIRED)
        fprintf(stderr,
                "isrfs: cursor %s: retention or rm took the records from offset %" PRIu64
                " up to %" PRIu64 " before they were consumed\n",
                consume_loop->options->cursor, envelope->offset, envelope->next);
    else
        fprintf(stderr,
                "isrfs: cursor %s: an unclean election or a power cut took records back, so it "
                "returns from offset %" PRIu64 " to %" PRIu64 "\n",
                consume_loop->options->cursor, envelope->offset, envelope->next);
    reach(consume_loop, envelope);
    return move(consume_loop);
}

/* The stream */

static int open_envelopes(struct consume_loop *consume_loop)
{
    struct buffer *input = &consume_loop->input;
    struct slice rest = buffer_slice(input);
    int rc = 0;
    while (rc == 0) {
        struct envelope envelope;
        const uint8_t *bytes;
        int taken = envelope_take(&rest, &envelope, &bytes);
        if (taken == -EAGAIN)
            break;
        if (taken < 0) {
            problem_set(consume_loop->problem, taken, "the node's stream cannot be understood");
            return problem_remedy(consume_loop->problem,
                                  "use the isrfs program that the node runs");
        }

        if (envelope.kind == ENVELOPE_RECORD)
            rc = add_record(consume_loop, &envelope, bytes);
        else if (envelope.kind == ENVELOPE_CAUGHT_UP)
            reach(consume_loop, &envelope);
        else
            rc = pass_loss(consume_loop, &envelope);
    }
    memmove(input->data, rest.data, rest.size);
    input->size = rest.size;
    return rc;
}

/* There is nothing more to read for now. */
static int await_records(struct consume_loop *consume_loop)
{
    if (consume_loop->batch_records > 0 || now_s() >= consume_loop->moved_s + DRIFT_S) {
        int rc = settle(consume_loop);
        if (rc != 0)
            return rc;
    }
    struct pollfd sources[] = {
        {.fd = consume_loop->holder, .events = POLLPRI},
        {.fd = consume_loop->stream, .events = POLLIN},
    };
    if (poll(sources, COUNT_OF(sources), consume_loop->move_due ? DRIFT_S * 1000 : -1) < 0)
        return errno == EINTR ? 0 : explain(consume_loop, errno);
    return sources[0].revents ? TAKE_AGAIN : 0;
}

static int read_block(struct consume_loop *consume_loop)
{
    struct buffer *input = &consume_loop->input;
    ssize_t size = read(consume_loop->stream, buffer_extend(input, BLOCK_BYTES), BLOCK_BYTES);
    int error = errno;
    input->size -= BLOCK_BYTES - (size_t)MAX(size, 0);
    if (size > 0)
        return open_envelopes(consume_loop);
    if (size < 0 && (error == EAGAIN || error == EINTR))
        return error == EAGAIN ? await_records(consume_loop) : 0;

    int rc = settle(consume_loop);
    if (rc != 0)
        return rc;
    if (size < 0)
        return explain(consume_loop, error);
    return deposed(consume_loop) ? TAKE_AGAIN : FINISHED;
}

static int open_stream(struct consume_loop *consume_loop, const struct cursor_exchange *cursor)
{
    bool follow = consume_loop->options->follow;
    char *path = memory_format("%s/%s/" FRAMED_PREFIX "%" PRIu64 ",%d,%" PRIu64 "/%s",
                               consume_loop->directory, follow ? ".follow" : ".from",
                               cursor->offset, cursor->epoch, cursor->id, consume_loop->file_name);
    consume_loop->stream = open(path, O_RDONLY | O_CLOEXEC | (follow ? O_NONBLOCK : 0));
    int rc = consume_loop->stream < 0 ? explain(consume_loop, errno) : 0;
    free(path);
    return rc;
}

static void report_marks(const char *name, const struct cursor_exchange *cursor)
{
    if (cursor->shaken)
        fprintf(stderr,
                "isrfs: cursor %s, at offset %" PRIu64
                ": records may be lost to an unclean election or a power cut; a replica that has "
                "them saves them in its lost+found\n",
                name, cursor->offset);
    if (cursor->overflowed)
        fprintf(stderr,
                "isrfs: cursor %s, at offset %" PRIu64
                ": the cluster's cursors have reached their limit of files, so this one no longer "
                "reads its oldest; remove old files, or delete cursors\n",
                name, cursor->offset);
}

/* Consumes for as long as it holds the cursor. */
static int take_turn(struct consume_loop *consume_loop)
{
    struct cursor_exchange cursor;
    int rc = ask(consume_loop, consume_loop->holder, CURSOR_TAKE, &cursor);
    if (rc < 0)
        return rc;
    consume_loop->taken = true;
    consume_loop->reached = (struct place){cursor.offset, cursor.epoch};
    consume_loop->input.size = consume_loop->batch.size = consume_loop->batch_records = 0;
    consume_loop->move_due = cursor.shaken || cursor.overflowed;

    rc = open_stream(consume_loop, &cursor);
    if (rc < 0)
        return rc;
    report_marks(consume_loop->options->cursor, &cursor);
    while (rc == 0)
        rc = read_block(consume_loop);
    close(consume_loop->stream);
    return rc;
}

/* Beginning */

/* Follows symbolic links up to the last name, which may be missing. The caller frees it. */
static char *resolve_links(const char *given)
{
    char *path = memory_string(given);
    for (int links = 0; links < LINKS_MAX; links++) {
        char target[PATH_MAX] = {0};
        if (readlink(path, target, sizeof target - 1) < 0)
            break;
        char *next = memory_format("%s/%s", target[0] == '/' ? "" : dirname(path), target);
        free(path);
        path = next;
    }
    return path;
}

static int split_path(struct consume_loop *consume_loop)
{
    char *path = resolve_links(consume_loop->options->path);
    const char *slash = strrchr(path, '/');
    int length = snprintf(consume_loop->file_name, sizeof consume_loop->file_name, "%s",
                          slash ? slash + 1 : path);
    consume_loop->directory = memory_string(dirname(path));
    free(path);
    return length > FILE_NAME_BYTES_MAX ? explain(consume_loop, ENAMETOOLONG) : 0;
}

/* A name that is missing gives -ENOENT. */
static int make_cursor(struct consume_loop *consume_loop)
{
    struct statfs system;
    if (statfs(consume_loop->options->path, &system) < 0)
        return explain(consume_loop, errno);
    if (system.f_type != FUSE_SUPER_MAGIC)
        return explain(consume_loop, ENOTTY);

    int file = open(consume_loop->options->path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return explain(consume_loop, errno);
    struct cursor_exchange answer;
    int rc = ask(consume_loop, file, CURSOR_MAKE, &answer);
    close(file);
    if (rc == 0)
        snprintf(consume_loop->file_name, sizeof consume_loop->file_name, "%s", answer.file);
    return rc;
}

static int open_holder(struct consume_loop *consume_loop)
{
    char *path = memory_format("%s/.state/cursors", consume_loop->directory);
    consume_loop->holder = open(path, O_RDONLY | O_CLOEXEC);
    int rc = consume_loop->holder < 0 ? explain(consume_loop, errno) : 0;
    free(path);
    return rc;
}

static int consume(struct consume_loop *consume_loop)
{
    /* Between a rotation's two steps no file has the name, but a cursor that exists can go on. */
    int rc = make_cursor(consume_loop);
    bool missing = rc == -ENOENT || rc == -ESTALE;
    if (rc == 0 || missing)
        rc = open_holder(consume_loop);
    if (rc < 0)
        return rc;
    do
        rc = take_turn(consume_loop);
    while (rc == TAKE_AGAIN);

    /* Closing would do too, but the next command on another host could get there first. */
    if (rc == FINISHED || rc == -ECANCELED)
        ioctl(consume_loop->holder, CURSOR_RELEASE, &(struct cursor_exchange){0});
    close(consume_loop->holder);
    return missing && rc == -ENOENT && !consume_loop->taken ? explain(consume_loop, ENOENT) : rc;
}

int consume_loop_run(const struct consume_loop_options *options, struct problem *problem)
{
    struct consume_loop consume_loop = {.options = options, .problem = problem};
    int rc = split_path(&consume_loop);
    if (rc == 0)
        rc = consume(&consume_loop);
    free(consume_loop.directory);
    buffer_free(&consume_loop.input);
    buffer_free(&consume_loop.batch);
    return rc == FINISHED || rc == -EWOULDBLOCK ? 0 : rc;
}
