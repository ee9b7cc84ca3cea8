#include "fs/device.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fs/operations.h"
#include "fs/resume.h"
#include "replication/client/requests.h"
#include "replication/net/events.h"

enum {
    /* Requests read in one turn of the loop share their sends. These keep a turn short. */
    TURN_REQUESTS_MAX = 32,
    TURN_BYTES_MAX = MIB,

    /* For a caller that has been answered to wake up, and make its next call. */
    POLL_NS = 30000,
    POLL_SKIPS_MAX = 255,

    REST_MS = 2,
    CROWDED_MS_MAX = 2000,

    /* Pages are slow to get back, and a script may open and close a file again and again. */
    RELEASE_MS = 3000,
};

/* Requests */

static void process(const struct fs *fs, const void *request, size_t size)
{
    fuse_session_process_buf(fs->session, &(struct fuse_buf){.mem = (void *)request, .size = size});
}

static void note_reply(struct fs *fs, uint64_t unique)
{
    pending_note_reply(&fs->pending, unique);
    if (fs->client)
        client_end_request(fs->client, unique);
}

/* Returns whether the request has been answered already. */
static bool dispatch(struct fs *fs, struct inbox_entry *entry)
{
    const struct fuse_in_header *request = &entry->request;
    if (request->opcode == FUSE_INIT)
        ledger_put(fs->ledger, SAVED_INIT, 0, (struct slice){(const void *)request, request->len});
    pending_begin(&fs->pending, entry);
    int rc = resume_admit(fs, request);
    if (rc < 0) {
        inbox_reply(fs->options.device, entry, rc);
        note_reply(fs, request->unique);
    } else {
        process(fs, request, request->len);
    }
    ledger_commit(fs->ledger);
    bool answered = entry->state == INBOX_DONE;
    pending_end(&fs->pending);
    return answered;
}

/* Unmounting drops any RELEASE that we had not read yet, so file handles may still be open. */
static void disconnect(struct fs *fs)
{
    fs->serving = false;
    device_stop(fs);
    operations_release_all(fs);
    fs->options.on_unmounted(fs->options.context);
}

static bool is_crowded(const struct fs *fs, uid_t user)
{
    const struct budget *writes = &fs->budgets[BUDGET_WRITES];
    return budget_held(writes, user) > 0 && !budget_allows(writes, user, WRITE_BYTES_MAX);
}

/* A WRITE that has been read takes memory, so one for which there is none can wait only in the
 * kernel. That holds up all requests behind it. So it is done only for root and the mounting user,
 * and only while their writes keep ending. */
static bool must_rest(struct fs *fs)
{
    if (!is_crowded(fs, 0) && !is_crowded(fs, fs->uid)) {
        fs->crowded_ms = 0;
        return false;
    }
    if (!fs->crowded_ms)
        fs->crowded_ms = session_now_ms();
    return session_now_ms() < fs->crowded_ms + CROWDED_MS_MAX;
}

static void on_rested(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct fs *fs = context;
    if (must_rest(fs))
        events_add_after(fs->rest, REST_MS);
    else
        event_add(fs->readable, NULL);
}

static void on_release_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct fs *fs = context;
    if (!fs->file_handles)
        inbox_release_pages(&fs->pending.inbox, false);
}

static int receive(struct fs *fs, struct inbox_entry **entry)
{
    return pending_receive(&fs->pending, fs->options.device, fs->file_handles != NULL, entry);
}

/* A program that writes in a loop calls again sooner than this thread can sleep and be woken, and
 * that would be a third of a write's time. So it polls the device for a moment. Each poll in vain
 * doubles the number that are skipped, so other programs cost it next to nothing. */
static int poll_for_request(struct fs *fs, struct inbox_entry **entry)
{
    if (fs->poll_skips_left > 0) {
        fs->poll_skips_left--;
        return -EAGAIN;
    }
    int rc = -EAGAIN;
    for (int64_t end_ns = session_now_ns() + POLL_NS; rc == -EAGAIN && session_now_ns() < end_ns;)
        rc = receive(fs, entry);
    if (rc == -EAGAIN)
        fs->poll_skips_left = fs->poll_skips = MIN(2 * fs->poll_skips + 1, POLL_SKIPS_MAX);
    else
        fs->poll_skips /= 2;
    return rc;
}

static void on_readable(evutil_socket_t device, short what, void *context)
{
    (void)device, (void)what;
    struct fs *fs = context;
    if (!evtimer_pending(fs->release_timer, NULL))
        events_add_after(fs->release_timer, RELEASE_MS);
    size_t bytes = 0;
    bool all_answered = true; /* Else some call waits for the end of this turn. */
    for (int count = 0; count < TURN_REQUESTS_MAX && bytes < TURN_BYTES_MAX; count++) {
        if (must_rest(fs)) {
            event_del(fs->readable);
            events_add_after(fs->rest, REST_MS);
            return;
        }
        struct inbox_entry *entry;
        int rc = receive(fs, &entry);
        if (rc == -EAGAIN && count > 0 && all_answered)
            rc = poll_for_request(fs, &entry);
        if (rc == -EAGAIN)
            return;
        if (rc < 0) {
            disconnect(fs);
            return;
        }
        bytes += entry->request.len;
        all_answered &= dispatch(fs, entry);
    }
}

/* The kernel takes a second reply to INIT for one whose caller has gone, and ignores it. */
void device_replay(struct fs *fs)
{
    const struct ledger_value *init = ledger_find(fs->ledger, SAVED_INIT, 0);
    if (init)
        process(fs, init->bytes.data, init->bytes.size);
    struct inbox *inbox = &fs->pending.inbox;
    for (struct inbox_entry *entry = NULL; (entry = inbox_next(inbox, entry));) {
        if (!resume_review(fs, entry)) {
            inbox_finish(inbox, entry);
            continue;
        }
        client_repeat_request(fs->client, entry->request.unique);
        dispatch(fs, entry);
    }
}

/* The session */

/* libfuse writes every reply and notification through this. */
static ssize_t write_reply(int device, struct iovec *parts, int count, void *context)
{
    struct fs *fs = context;
    ledger_commit(fs->ledger);
    ssize_t size = writev(device, parts, count);
    int error = errno;
    note_reply(fs, ((const struct fuse_out_header *)parts[0].iov_base)->unique);
    errno = error;
    return size;
}

/* libfuse insists on having this, but reads nothing unless it is asked to. */
static ssize_t read_request(int fd, void *buffer, size_t size, void *context)
{
    (void)context;
    return read(fd, buffer, size);
}

/* On success the session owns the device. */
static struct fuse_session *new_session(struct fs *fs)
{
    static const struct fuse_custom_io io = {.writev = write_reply, .read = read_request};
    char *words[] = {"isrfs", "-oallow_root"};
    struct fuse_args arguments = FUSE_ARGS_INIT(fs->options.owner_and_root_only ? 2 : 1, words);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations_table, sizeof operations_table, fs);
    fuse_opt_free_args(&arguments);
    if (session && fuse_session_custom_io(session, &io, fs->options.device) < 0) {
        fuse_session_destroy(session);
        return NULL;
    }
    return session;
}

int device_open(struct fs *fs, struct problem *problem)
{
    int rc = pending_open(&fs->pending, fs->options.inbox);
    if (rc < 0) {
        problem_set(problem, rc, "cannot use the memory that holds the mount's requests: %s",
                    rc == -EBADMSG ? "it is damaged" : strerror(-rc));
        return problem_remedy(problem, "check the limits on memory and file size, and mount again");
    }
    fs->session = new_session(fs);
    fs->readable =
        events_new(fs->options.events, fs->options.device, EV_READ | EV_PERSIST, on_readable, fs);
    fs->rest = events_new(fs->options.events, -1, 0, on_rested, fs);
    fs->release_timer = events_new(fs->options.events, -1, 0, on_release_timer, fs);
    if (fs->session && evutil_make_socket_nonblocking(fs->options.device) == 0 &&
        event_add(fs->readable, NULL) == 0)
        return 0;
    problem_set(problem, -EIO, "cannot start a FUSE session");
    return problem_remedy(problem, "check that libfuse is version 3.14 or later");
}

void device_stop(struct fs *fs)
{
    if (!fs->readable)
        return;
    event_free(fs->readable);
    event_free(fs->rest);
    event_free(fs->release_timer);
    fs->readable = fs->rest = fs->release_timer = NULL;
}

/* The session holds on to the descriptor's number, so that is made to lead elsewhere. */
void device_leave(struct fs *fs)
{
    device_stop(fs);
    pending_close(&fs->pending);
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int moved = dup3(null, fs->options.device, O_CLOEXEC);
    assert(moved >= 0);
    close(null);
}

void device_close(struct fs *fs)
{
    if (fs->session)
        fuse_session_destroy(fs->session);
    else
        close(fs->options.device);
    pending_close(&fs->pending);
}
