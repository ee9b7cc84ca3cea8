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

#include "fs/cursor_ioctl.h"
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

struct consumption {
    const struct consumption_options *options;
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

static int explain(const struct consumption *consumption, int error)
{
    struct problem *problem = consumption->problem;
    struct escaped_text path = text_escape(consumption->options->path);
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
static int ask(struct consumption *consumption, int descriptor, unsigned long operation,
               struct cursor_exchange *answer)
{
    int rc;
    do {
        *answer = (struct cursor_exchange){
            .offset = consumption->reached.offset,
            .epoch = consumption->reached.epoch,
            .block = consumption->options->follow,
        };
        snprintf(answer->cursor, sizeof answer->cursor, "%s", consumption->options->cursor);
        snprintf(answer->file, sizeof answer->file, "%s", consumption->file_name);
        if (ioctl(descriptor, operation, answer) < 0)
            return explain(consumption, errno);
        rc = answer->problem.code;
        if (rc < 0)
            *consumption->problem = answer->problem;
    } while (rc == -EINTR || (rc == -ETIMEDOUT && consumption->options->follow));
    return rc;
}

static int move(struct consumption *consumption)
{
    struct cursor_exchange answer;
    int rc =
        consumption->move_due ? ask(consumption, consumption->holder, CURSOR_MOVE, &answer) : 0;
    consumption->move_due = false;
    consumption->moved_s = now_s();
    return rc == -ESTALE ? TAKE_AGAIN : rc;
}

static bool deposed(const struct consumption *consumption)
{
    return poll(&(struct pollfd){.fd = consumption->holder, .events = POLLPRI}, 1, 0) > 0;
}

/* Batches */

/* Delivers the batch, if there is one, and moves the cursor. */
static int settle(struct consumption *consumption)
{
    if (consumption->batch_records == 0)
        return move(consumption);
    if (deposed(consumption))
        return TAKE_AGAIN;

    char **command = consumption->options->command;
    struct slice records = buffer_slice(&consumption->batch);
    struct problem why;
    if ((command ? delivery_run(command, records, consumption->batch_offset, &why)
                 : delivery_print(records, &why)) < 0) {
        problem_set(consumption->problem, -ECANCELED, "at offset %" PRIu64 ": %s",
                    consumption->batch_offset, why.cause);
        return problem_remedy(consumption->problem, "the cursor has not moved past it");
    }
    consumption->batch.size = consumption->batch_records = 0;
    return move(consumption);
}

static void reach(struct consumption *consumption, const struct envelope *envelope)
{
    consumption->move_due |= envelope->next != consumption->reached.offset;
    consumption->reached = (struct place){envelope->next, envelope->epoch};
}

static int add_record(struct consumption *consumption, const struct envelope *envelope,
                      const uint8_t *bytes)
{
    const struct consumption_options *options = consumption->options;
    if (consumption->batch_records++ == 0)
        consumption->batch_offset = envelope->offset;
    buffer_append(&consumption->batch, bytes, envelope->length);
    reach(consumption, envelope);

    size_t bytes_max = options->command ? COMMAND_BYTES_MAX : PRINTED_BYTES_MAX;
    bool full = consumption->batch_records == options->batch_records ||
                consumption->batch.size >= bytes_max;
    return full ? settle(consumption) : 0;
}

/* The report comes before the move, so that it is made at least once. */
static int pass_loss(struct consumption *consumption, const struct envelope *envelope)
{
    int rc = settle(consumption);
    if (rc != 0)
        return rc;
    if (envelope->kind == ENVELOPE_EXPIRED)
        fprintf(stderr,
                "isrfs: cursor %s: retention or rm took the records from offset %" PRIu64
                " up to %" PRIu64 " before they were consumed\n",
                consumption->options->cursor, envelope->offset, envelope->next);
    else
        fprintf(stderr,
                "isrfs: cursor %s: an unclean election or a power cut took records back, so it "
                "returns from offset %" PRIu64 " to %" PRIu64 "\n",
                consumption->options->cursor, envelope->offset, envelope->next);
    reach(consumption, envelope);
    return move(consumption);
}

/* The stream */

static int open_envelopes(struct consumption *consumption)
{
    struct buffer *input = &consumption->input;
    struct slice rest = buffer_slice(input);
    int rc = 0;
    while (rc == 0) {
        struct envelope envelope;
        const uint8_t *bytes;
        int taken = envelope_take(&rest, &envelope, &bytes);
        if (taken == -EAGAIN)
            break;
        if (taken < 0) {
            problem_set(consumption->problem, taken, "the node's stream cannot be understood");
            return problem_remedy(consumption->problem, "use the isrfs program that the node runs");
        }

        if (envelope.kind == ENVELOPE_RECORD)
            rc = add_record(consumption, &envelope, bytes);
        else if (envelope.kind == ENVELOPE_CAUGHT_UP)
            reach(consumption, &envelope);
        else
            rc = pass_loss(consumption, &envelope);
    }
    memmove(input->data, rest.data, rest.size);
    input->size = rest.size;
    return rc;
}

/* There is nothing more to read for now. */
static int await_records(struct consumption *consumption)
{
    if (consumption->batch_records > 0 || now_s() >= consumption->moved_s + DRIFT_S) {
        int rc = settle(consumption);
        if (rc != 0)
            return rc;
    }
    struct pollfd sources[] = {
        {.fd = consumption->holder, .events = POLLPRI},
        {.fd = consumption->stream, .events = POLLIN},
    };
    if (poll(sources, COUNT_OF(sources), consumption->move_due ? DRIFT_S * 1000 : -1) < 0)
        return errno == EINTR ? 0 : explain(consumption, errno);
    return sources[0].revents ? TAKE_AGAIN : 0;
}

static int read_block(struct consumption *consumption)
{
    struct buffer *input = &consumption->input;
    ssize_t size = read(consumption->stream, buffer_extend(input, BLOCK_BYTES), BLOCK_BYTES);
    int error = errno;
    input->size -= BLOCK_BYTES - (size_t)MAX(size, 0);
    if (size > 0)
        return open_envelopes(consumption);
    if (size < 0 && (error == EAGAIN || error == EINTR))
        return error == EAGAIN ? await_records(consumption) : 0;

    int rc = settle(consumption);
    if (rc != 0)
        return rc;
    if (size < 0)
        return explain(consumption, error);
    return deposed(consumption) ? TAKE_AGAIN : FINISHED;
}

static int open_stream(struct consumption *consumption, const struct cursor_exchange *cursor)
{
    bool follow = consumption->options->follow;
    char *path = memory_format("%s/%s/" FRAMED_PREFIX "%" PRIu64 ",%d,%" PRIu64 "/%s",
                               consumption->directory, follow ? ".follow" : ".from", cursor->offset,
                               cursor->epoch, cursor->id, consumption->file_name);
    consumption->stream = open(path, O_RDONLY | O_CLOEXEC | (follow ? O_NONBLOCK : 0));
    int rc = consumption->stream < 0 ? explain(consumption, errno) : 0;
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
static int take_turn(struct consumption *consumption)
{
    struct cursor_exchange cursor;
    int rc = ask(consumption, consumption->holder, CURSOR_TAKE, &cursor);
    if (rc < 0)
        return rc;
    consumption->taken = true;
    consumption->reached = (struct place){cursor.offset, cursor.epoch};
    consumption->input.size = consumption->batch.size = consumption->batch_records = 0;
    consumption->move_due = cursor.shaken || cursor.overflowed;

    rc = open_stream(consumption, &cursor);
    if (rc < 0)
        return rc;
    report_marks(consumption->options->cursor, &cursor);
    while (rc == 0)
        rc = read_block(consumption);
    close(consumption->stream);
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

static int split_path(struct consumption *consumption)
{
    char *path = resolve_links(consumption->options->path);
    const char *slash = strrchr(path, '/');
    int length = snprintf(consumption->file_name, sizeof consumption->file_name, "%s",
                          slash ? slash + 1 : path);
    consumption->directory = memory_string(dirname(path));
    free(path);
    return length > FILE_NAME_BYTES_MAX ? explain(consumption, ENAMETOOLONG) : 0;
}

/* A name that is missing gives -ENOENT. */
static int make_cursor(struct consumption *consumption)
{
    struct statfs system;
    if (statfs(consumption->options->path, &system) < 0)
        return explain(consumption, errno);
    if (system.f_type != FUSE_SUPER_MAGIC)
        return explain(consumption, ENOTTY);

    int file = open(consumption->options->path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return explain(consumption, errno);
    struct cursor_exchange answer;
    int rc = ask(consumption, file, CURSOR_MAKE, &answer);
    close(file);
    if (rc == 0)
        snprintf(consumption->file_name, sizeof consumption->file_name, "%s", answer.file);
    return rc;
}

static int open_holder(struct consumption *consumption)
{
    char *path = memory_format("%s/.state/cursors", consumption->directory);
    consumption->holder = open(path, O_RDONLY | O_CLOEXEC);
    int rc = consumption->holder < 0 ? explain(consumption, errno) : 0;
    free(path);
    return rc;
}

static int consume(struct consumption *consumption)
{
    /* Between a rotation's two steps no file has the name, but a cursor that exists can go on. */
    int rc = make_cursor(consumption);
    bool missing = rc == -ENOENT || rc == -ESTALE;
    if (rc == 0 || missing)
        rc = open_holder(consumption);
    if (rc < 0)
        return rc;
    do
        rc = take_turn(consumption);
    while (rc == TAKE_AGAIN);

    /* Closing would do too, but the next command on another host could get there first. */
    if (rc == FINISHED || rc == -ECANCELED)
        ioctl(consumption->holder, CURSOR_RELEASE, &(struct cursor_exchange){0});
    close(consumption->holder);
    return missing && rc == -ENOENT && !consumption->taken ? explain(consumption, ENOENT) : rc;
}

int consumption_run(const struct consumption_options *options, struct problem *problem)
{
    struct consumption consumption = {.options = options, .problem = problem};
    int rc = split_path(&consumption);
    if (rc == 0)
        rc = consume(&consumption);
    free(consumption.directory);
    buffer_free(&consumption.input);
    buffer_free(&consumption.batch);
    return rc == FINISHED || rc == -EWOULDBLOCK ? 0 : rc;
}
