#include "tools/lib/consume_loop.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "fs/streams/cursor_ioctl.h"
#include "replication/base/text.h"
#include "replication/client/streams/framed_format.h"
#include "tools/lib/dead_letter.h"
#include "tools/lib/sink.h"

enum {
    BLOCK_BYTES = 256 * KIB,
    LINKS_MAX = 40, /* As many as Linux follows. */

    /* A batch ends with the record that takes it past these. */
    PRINTED_BYTES_MAX = MIB,
    COMMAND_BYTES_MAX = 64 * MIB,

    /* With --follow, the cursor moves past other files' records at most this often. */
    IDLE_MOVE_S = 1,

    /* The pause doubles from one retry to the next. */
    RETRY_PAUSE_MS_MIN = 100,
    RETRY_PAUSE_MS_MAX = 1000,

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
    struct dead_letter dead_letter;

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

static int explain(const struct consume_loop *loop, int error)
{
    struct problem *problem = loop->problem;
    struct escaped_text path = text_escape(loop->options->path);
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

/* With --follow the node retries through an outage, so ETIMEDOUT only means that a signal ended the
 * call. */
static int cursor_call(struct consume_loop *loop, int descriptor, unsigned long operation,
                       struct cursor_exchange *answer)
{
    int rc;
    do {
        *answer = (struct cursor_exchange){
            .offset = loop->reached.offset,
            .epoch = loop->reached.epoch,
            .block = loop->options->follow,
        };
        snprintf(answer->cursor, sizeof answer->cursor, "%s", loop->options->cursor);
        snprintf(answer->file, sizeof answer->file, "%s", loop->file_name);
        if (ioctl(descriptor, operation, answer) < 0)
            return explain(loop, errno);
        rc = answer->problem.code;
        if (rc < 0)
            *loop->problem = answer->problem;
    } while (rc == -EINTR || (rc == -ETIMEDOUT && loop->options->follow));
    return rc;
}

static int move(struct consume_loop *loop)
{
    struct cursor_exchange answer;
    int rc = loop->move_due ? cursor_call(loop, loop->holder, CURSOR_MOVE, &answer) : 0;
    loop->move_due = false;
    loop->moved_s = now_s();
    return rc == -ESTALE ? TAKE_AGAIN : rc;
}

static bool loses_cursor_within(const struct consume_loop *loop, int wait_ms)
{
    return poll(&(struct pollfd){.fd = loop->holder, .events = POLLPRI}, 1, wait_ms) > 0;
}

static bool has_lost_cursor(const struct consume_loop *loop)
{
    return loses_cursor_within(loop, 0);
}

/* Batches */

static void report_failure(const struct consume_loop *loop, const struct problem *why,
                           const char *consequence)
{
    fprintf(stderr, "isrfs: cursor %s, at offset %" PRIu64 ": %s; %s\n", loop->options->cursor,
            loop->batch_offset, why->cause, consequence);
}

static int append_dead_letter(struct consume_loop *loop, struct problem *why)
{
    for (;;) {
        int rc =
            dead_letter_append(&loop->dead_letter, loop->holder, buffer_slice(&loop->batch), why);
        if (!loop->options->follow || !dead_letter_outage(&loop->dead_letter, rc))
            return rc;
        report_failure(loop, why, "trying again");
        if (loses_cursor_within(loop, RETRY_PAUSE_MS_MAX))
            return TAKE_AGAIN;
    }
}

/* The records are on the disk before the cursor moves, so a crash repeats them and loses none. */
static int set_batch_aside(struct consume_loop *loop, struct problem *why)
{
    struct problem failure = *why;
    int rc = has_lost_cursor(loop) ? TAKE_AGAIN : append_dead_letter(loop, why);
    if (rc != 0) {
        report_failure(loop, &failure, "it is still in the queue");
        return rc;
    }
    char *consequence = memory_format("appended %u record%s to %s", loop->batch_records,
                                      loop->batch_records == 1 ? "" : "s",
                                      text_escape(loop->dead_letter.path).text);
    report_failure(loop, &failure, consequence);
    free(consequence);
    return 0;
}

/* Returns 0 if the cursor may move past the batch, TAKE_AGAIN, or a negative errno. */
static int run_command(struct consume_loop *loop, struct problem *why)
{
    const struct consume_loop_options *options = loop->options;
    struct job job = {
        .command = options->command,
        .offset = loop->batch_offset,
        .timeout_ms = options->timeout_ms,
    };
    int pause_ms = RETRY_PAUSE_MS_MIN;
    for (uint32_t retries = 0;; retries++) {
        int rc = sink_run(job, buffer_slice(&loop->batch), why);
        if (rc != SINK_FAILED)
            return rc;
        if (retries == options->retries)
            return options->dead_letter ? set_batch_aside(loop, why) : why->code;
        report_failure(loop, why, "trying again");
        if (loses_cursor_within(loop, pause_ms))
            return TAKE_AGAIN;
        pause_ms = MIN(2 * pause_ms, RETRY_PAUSE_MS_MAX);
    }
}

/* Delivers the batch, if there is one, and moves the cursor. */
static int deliver_batch(struct consume_loop *loop)
{
    if (loop->batch_records == 0)
        return move(loop);
    if (has_lost_cursor(loop))
        return TAKE_AGAIN;

    struct problem why;
    int rc = loop->options->command ? run_command(loop, &why)
                                    : sink_print(buffer_slice(&loop->batch), &why);
    if (rc == TAKE_AGAIN)
        return rc;
    if (rc < 0) {
        problem_set(loop->problem, -ECANCELED, "at offset %" PRIu64 ": %s", loop->batch_offset,
                    why.cause);
        return problem_remedy(loop->problem, "the cursor has not moved past it");
    }
    loop->batch.size = loop->batch_records = 0;
    return move(loop);
}

static void advance_past(struct consume_loop *loop, const struct envelope *envelope)
{
    loop->move_due |= envelope->next != loop->reached.offset;
    loop->reached = (struct place){envelope->next, envelope->epoch};
}

static int add_record(struct consume_loop *loop, const struct envelope *envelope,
                      const uint8_t *bytes)
{
    const struct consume_loop_options *options = loop->options;
    if (loop->batch_records++ == 0)
        loop->batch_offset = envelope->offset;
    buffer_append(&loop->batch, bytes, envelope->length);
    advance_past(loop, envelope);

    size_t bytes_max = options->command ? COMMAND_BYTES_MAX : PRINTED_BYTES_MAX;
    bool full = loop->batch_records == options->batch_records || loop->batch.size >= bytes_max;
    return full ? deliver_batch(loop) : 0;
}

/* The report comes before the move, so that it is made at least once. */
static int report_loss(struct consume_loop *loop, const struct envelope *envelope)
{
    int rc = deliver_batch(loop);
    if (rc != 0)
        return rc;
    if (envelope->kind == ENVELOPE_EXPIRED)
        fprintf(stderr,
                "isrfs: cursor %s: retention or rm took the records from offset %" PRIu64
                " up to %" PRIu64 " before they were consumed\n",
                loop->options->cursor, envelope->offset, envelope->next);
    else
        fprintf(stderr,
                "isrfs: cursor %s: an unclean election or a power cut took records back, so it "
                "returns from offset %" PRIu64 " to %" PRIu64 "\n",
                loop->options->cursor, envelope->offset, envelope->next);
    advance_past(loop, envelope);
    return move(loop);
}

/* The stream */

static int parse_envelopes(struct consume_loop *loop)
{
    struct buffer *input = &loop->input;
    struct slice rest = buffer_slice(input);
    int rc = 0;
    while (rc == 0) {
        struct envelope envelope;
        const uint8_t *bytes;
        int taken = envelope_take(&rest, &envelope, &bytes);
        if (taken == -EAGAIN)
            break;
        if (taken < 0) {
            problem_set(loop->problem, taken, "the node's stream cannot be understood");
            return problem_remedy(loop->problem, "use the isrfs program that the node runs");
        }

        if (envelope.kind == ENVELOPE_RECORD)
            rc = add_record(loop, &envelope, bytes);
        else if (envelope.kind == ENVELOPE_CAUGHT_UP)
            advance_past(loop, &envelope);
        else
            rc = report_loss(loop, &envelope);
    }
    memmove(input->data, rest.data, rest.size);
    input->size = rest.size;
    return rc;
}

/* There is nothing more to read for now. */
static int await_records(struct consume_loop *loop)
{
    if (loop->batch_records > 0 || now_s() >= loop->moved_s + IDLE_MOVE_S) {
        int rc = deliver_batch(loop);
        if (rc != 0)
            return rc;
    }
    struct pollfd sources[] = {
        {.fd = loop->holder, .events = POLLPRI},
        {.fd = loop->stream, .events = POLLIN},
    };
    if (poll(sources, COUNT_OF(sources), loop->move_due ? IDLE_MOVE_S * 1000 : -1) < 0)
        return errno == EINTR ? 0 : explain(loop, errno);
    return sources[0].revents ? TAKE_AGAIN : 0;
}

static int read_block(struct consume_loop *loop)
{
    struct buffer *input = &loop->input;
    ssize_t size = read(loop->stream, buffer_extend(input, BLOCK_BYTES), BLOCK_BYTES);
    int error = errno;
    input->size -= BLOCK_BYTES - (size_t)MAX(size, 0);
    if (size > 0)
        return parse_envelopes(loop);
    if (size < 0 && (error == EAGAIN || error == EINTR))
        return error == EAGAIN ? await_records(loop) : 0;

    int rc = deliver_batch(loop);
    if (rc != 0)
        return rc;

    /* The stream broke off within records that were removed. A new one says what was lost. */
    if (size < 0 && error == ESTALE && !has_lost_cursor(loop))
        return TAKE_AGAIN;
    if (size < 0)
        return explain(loop, error);
    return has_lost_cursor(loop) ? TAKE_AGAIN : FINISHED;
}

static int open_stream(struct consume_loop *loop, const struct cursor_exchange *cursor)
{
    bool follow = loop->options->follow;
    char *path = memory_format("%s/%s/" FRAMED_PREFIX "%" PRIu64 ",%d,%" PRIu64 "/%s",
                               loop->directory, follow ? ".follow" : ".from", cursor->offset,
                               cursor->epoch, cursor->id, loop->file_name);
    loop->stream = open(path, O_RDONLY | O_CLOEXEC | (follow ? O_NONBLOCK : 0));
    int rc = loop->stream < 0 ? explain(loop, errno) : 0;
    free(path);
    return rc;
}

static void report_warnings(const char *name, const struct cursor_exchange *cursor)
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
                ": its owner's cursors read a full share of files, so this one no longer "
                "reads its oldest; remove old files, or delete cursors\n",
                name, cursor->offset);
}

/* Consumes for as long as it holds the cursor. */
static int take_and_consume(struct consume_loop *loop)
{
    struct cursor_exchange cursor;
    int rc = cursor_call(loop, loop->holder, CURSOR_TAKE, &cursor);
    if (rc < 0)
        return rc;
    loop->taken = true;
    loop->reached = (struct place){cursor.offset, cursor.epoch};
    loop->input.size = loop->batch.size = loop->batch_records = 0;
    loop->move_due = cursor.shaken || cursor.overflowed;

    rc = open_stream(loop, &cursor);
    if (rc < 0)
        return rc;
    report_warnings(loop->options->cursor, &cursor);
    while (rc == 0)
        rc = read_block(loop);
    close(loop->stream);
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

static int split_path(struct consume_loop *loop)
{
    char *path = resolve_links(loop->options->path);
    const char *slash = strrchr(path, '/');
    int length = snprintf(loop->file_name, sizeof loop->file_name, "%s", slash ? slash + 1 : path);
    loop->directory = memory_string(dirname(path));
    free(path);
    return length > FILE_NAME_BYTES_MAX ? explain(loop, ENAMETOOLONG) : 0;
}

/* A new dead-letter file shows the records to nobody from whom the queue's mode hides them. */
static int check_dead_letter(struct consume_loop *loop, int queue)
{
    struct stat status;
    if (!loop->options->dead_letter)
        return 0;
    if (fstat(queue, &status) == 0)
        loop->dead_letter.mode |= status.st_mode & DEFFILEMODE;
    return dead_letter_check(&loop->dead_letter, queue, loop->problem) < 0 ? -ECANCELED : 0;
}

/* A name that is missing gives -ENOENT. */
static int make_cursor(struct consume_loop *loop)
{
    struct statfs system;
    if (statfs(loop->options->path, &system) < 0)
        return explain(loop, errno);
    if (system.f_type != FUSE_SUPER_MAGIC)
        return explain(loop, ENOTTY);

    int file = open(loop->options->path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return explain(loop, errno);
    struct cursor_exchange answer;
    int rc = check_dead_letter(loop, file);
    if (rc == 0)
        rc = cursor_call(loop, file, CURSOR_MAKE, &answer);
    close(file);
    if (rc == 0)
        snprintf(loop->file_name, sizeof loop->file_name, "%s", answer.file);
    return rc;
}

static int open_holder(struct consume_loop *loop)
{
    char *path = memory_format("%s/.state/cursors", loop->directory);
    loop->holder = open(path, O_RDONLY | O_CLOEXEC);
    int rc = loop->holder < 0 ? explain(loop, errno) : 0;
    free(path);
    return rc;
}

static int consume(struct consume_loop *loop)
{
    /* Between a rotation's two steps no file has the name, but a cursor that exists can go on. */
    int rc = make_cursor(loop);
    bool missing = rc == -ENOENT || rc == -ESTALE;
    if (rc == 0 || missing)
        rc = open_holder(loop);
    if (rc < 0)
        return rc;
    do
        rc = take_and_consume(loop);
    while (rc == TAKE_AGAIN);

    /* Closing would do too, but the next command on another host could get there first. */
    if (rc == FINISHED || rc == -ECANCELED)
        ioctl(loop->holder, CURSOR_RELEASE, &(struct cursor_exchange){0});
    close(loop->holder);
    return missing && rc == -ENOENT && !loop->taken ? explain(loop, ENOENT) : rc;
}

int consume_loop_run(const struct consume_loop_options *options, struct problem *problem)
{
    struct consume_loop loop = {.options = options, .problem = problem};
    loop.dead_letter = (struct dead_letter){
        .path = options->dead_letter,
        .cursor = options->cursor,
        .file_name = loop.file_name,
        .mode = S_IRUSR | S_IWUSR,
        .stream = -1,
    };
    int rc = split_path(&loop);
    if (rc == 0)
        rc = consume(&loop);
    dead_letter_close(&loop.dead_letter);
    free(loop.directory);
    buffer_free(&loop.input);
    buffer_free(&loop.batch);
    return rc == FINISHED || rc == -EWOULDBLOCK ? 0 : rc;
}
