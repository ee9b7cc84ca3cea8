#include "replication/net/connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "replication/net/capacity.h"
#include "replication/net/events.h"
#include "replication/net/framing.h"
#include "replication/net/handshaker.h"
#include "replication/net/socket.h"
#include "replication/net/tls_stream.h"

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    RECORDS_PER_KEY = 1 << 16, /* Far below AES-GCM's limit, which OpenSSL does not watch. */
    IDLE_BUFFER_BYTES = 64 * KIB,
    IDLE_AFTER_MS = 2000,

    /* Senders stop long before this, except with a whole snapshot of the metadata. */
    BACKLOG_BYTES_MAX = 256 * MIB,
};

enum phase { PHASE_HANDSHAKE, PHASE_GREETING, PHASE_ESTABLISHED, PHASE_DISMISSED, PHASE_ENDED };

struct connection {
    struct connection_shared *shared;
    const struct connection_handler *handler;
    void *context;
    char *who;
    int fd;
    enum phase phase;
    int error; /* Why it was dismissed or ended. */

    SSL *session; /* NULL until an accepted connection has sent a byte. */
    struct tls_peer peer;
    struct tls_stream stream; /* The encrypted side, both ways. */
    uint64_t records_written;

    /* While `step.session` is set, `session`, `peer` and `stream` are the handshaker's. */
    struct handshake_step step;
    uint8_t *step_input;
    bool freed; /* Meanwhile, so the rest goes when the step is done. */

    struct event *readable;
    struct event *writable; /* Added only while `blocked`. */
    struct event *notice; /* Made active to reach the handler from the loop. */
    struct event *timer; /* The deadline until it is established, then the idle check. */

    struct buffer input; /* Decrypted, from the start of the next frame. */
    bool paused;
    bool resumed; /* `input` may hold whole frames. */

    struct buffer staged; /* Not yet encrypted: less than a record. */
    size_t sent; /* How much of `stream.written` has left. */
    bool blocked; /* The socket's buffer is full. */
    uint64_t blocked_ms; /* Since when. */
    struct capacity capacity;
    bool backed_up; /* The backlog has reached that, so on_drained() is due when it falls. */
    uint64_t sent_bytes;
    uint64_t received_bytes;

    bool oversized; /* A buffer has outgrown IDLE_BUFFER_BYTES, so the timer runs. */
    bool busy; /* The extra room was used since the timer last ran. */
};

static bool is_open(const struct connection *connection)
{
    return connection->phase < PHASE_DISMISSED;
}

static void note_use(struct connection *connection, const struct buffer *buffer)
{
    if (buffer->size <= IDLE_BUFFER_BYTES || connection->phase != PHASE_ESTABLISHED)
        return;
    if (!connection->oversized)
        events_add_after(connection->timer, IDLE_AFTER_MS);
    connection->oversized = connection->busy = true;
}

static void drop_front(struct buffer *buffer, size_t size)
{
    if (size == 0)
        return;
    buffer->size -= size;
    memmove(buffer->data, buffer->data + size, buffer->size);
}

static void begin_session(struct connection *connection, bool dialing)
{
    connection->session = tls_session(connection->shared->tls, dialing, &connection->peer);
    tls_stream_attach(&connection->stream, connection->session);
}

/* Sending */

static size_t connection_backlog(const struct connection *connection)
{
    return connection->staged.size + connection->stream.written.size - connection->sent;
}

struct link_state connection_state(const struct connection *connection)
{
    if (!is_open(connection))
        return (struct link_state){0};
    return (struct link_state){connection_backlog(connection), connection->capacity.bytes,
                               connection->sent_bytes, connection->received_bytes};
}

static void note_backlog(struct connection *connection)
{
    connection->backed_up |= connection_backlog(connection) >= connection->capacity.bytes;
    note_use(connection, &connection->stream.written);
}

static bool has_drained(const struct connection *connection)
{
    return connection->backed_up && connection_backlog(connection) < connection->capacity.bytes / 2;
}

static void encrypt_record(struct connection *connection, const uint8_t *data, size_t size)
{
    if (!is_open(connection))
        return;
    /* This fails only while OpenSSL is part way through the peer's own update. */
    if (++connection->records_written % RECORDS_PER_KEY == 0 &&
        !SSL_key_update(connection->session, SSL_KEY_UPDATE_NOT_REQUESTED))
        ERR_clear_error();
    if (SSL_write(connection->session, data, (int)size) <= 0) {
        ERR_clear_error();
        connection_end(connection, -EPROTO);
    }
}

static void encrypt_staged(struct connection *connection)
{
    if (connection->staged.size > 0)
        encrypt_record(connection, connection->staged.data, connection->staged.size);
    connection->staged.size = 0;
}

/* Small frames share a TLS record. Whole records are encrypted from where they are. */
static void queue_bytes(struct connection *connection, struct slice bytes)
{
    while (bytes.size > 0) {
        size_t size = MIN(bytes.size, RECORD_BYTES - connection->staged.size);
        if (size == RECORD_BYTES)
            encrypt_record(connection, bytes.data, size);
        else
            buffer_append(&connection->staged, bytes.data, size);
        if (connection->staged.size == RECORD_BYTES)
            encrypt_staged(connection);
        bytes = (struct slice){bytes.data + size, bytes.size - size};
    }
}

void connection_send(struct connection *connection, struct slice head, struct slice body)
{
    assert(connection->phase != PHASE_HANDSHAKE);
    if (connection_backlog(connection) > BACKLOG_BYTES_MAX)
        connection_end(connection, -ENOBUFS);
    if (!is_open(connection))
        return;

    uint8_t header[FRAME_HEADER_BYTES];
    framing_header(header, head.size + body.size);
    queue_bytes(connection, (struct slice){header, sizeof header});
    queue_bytes(connection, head);
    queue_bytes(connection, body);
    note_backlog(connection);
}

/* What is in the socket can no longer be overtaken, so that too is kept short. */
static void limit_unsent(struct connection *connection)
{
    socket_limit_unsent(connection->fd, MAX(connection->capacity.bytes / 2, LINK_CAPACITY_MIN));
    note_backlog(connection);
}

static void note_sent(struct connection *connection, size_t size)
{
    bool blocked = connection->stream.written.size > 0;
    uint64_t now_ms = blocked || connection->blocked ? events_now_ms() : 0;
    uint64_t waited_ms = connection->blocked ? now_ms - connection->blocked_ms : 0;
    if (blocked && !connection->blocked)
        event_add(connection->writable, NULL);
    else if (!blocked && connection->blocked)
        event_del(connection->writable);
    connection->blocked = blocked;
    connection->blocked_ms = now_ms;

    connection->sent_bytes += size;
    if (capacity_on_sent(&connection->capacity, size, waited_ms, connection->backed_up))
        limit_unsent(connection);
    if (has_drained(connection))
        event_active(connection->notice, 0, 0);
}

static void transmit(struct connection *connection)
{
    /* Without MSG_EOR the kernel fills its last buffer up to 64 KiB, whatever the limit. */
    struct buffer *output = &connection->stream.written;
    ssize_t size =
        send(connection->fd, output->data + connection->sent, output->size - connection->sent,
             MSG_NOSIGNAL | (connection->backed_up ? MSG_EOR : 0));
    if (size < 0 && errno != EAGAIN && errno != EINTR) {
        connection_end(connection, -errno);
        return;
    }

    /* The rest moves to the front only when it is no longer than what was sent, so each byte sent
     * costs at most one byte moved. */
    connection->sent += (size_t)MAX(size, 0);
    if (connection->sent >= output->size - connection->sent) {
        drop_front(output, connection->sent);
        connection->sent = 0;
    }
    note_sent(connection, (size_t)MAX(size, 0));
}

void connection_flush(struct connection *connection)
{
    encrypt_staged(connection);
    note_backlog(connection);
    if (is_open(connection) && !connection->blocked && connection->stream.written.size > 0)
        transmit(connection);
}

/* Ending */

void connection_end(struct connection *connection, int error)
{
    if (is_open(connection))
        connection->error = error;
    connection->phase = PHASE_ENDED;
    event_active(connection->notice, 0, 0);
}

/* Closing a socket that has unread input resets it, which can destroy the last frames before the
 * other end has read them. So input is discarded until that end closes, or the deadline comes. */
void connection_dismiss(struct connection *connection, int error)
{
    connection_flush(connection);
    if (connection->phase >= PHASE_ESTABLISHED) {
        connection_end(connection, error);
        return;
    }
    connection->phase = PHASE_DISMISSED;
    connection->error = error;
    shutdown(connection->fd, SHUT_WR);
}

static void refuse(struct connection *connection, const struct problem *problem)
{
    connection_dismiss(connection, problem->code);
    connection->handler->on_problem(connection->context, problem);
}

/* Deals with an OpenSSL call that made no progress. */
static void check_session(struct connection *connection, int result)
{
    int error = SSL_get_error(connection->session, result);
    if (error == SSL_ERROR_ZERO_RETURN) {
        connection_end(connection, -ECONNRESET);
    } else if (error != SSL_ERROR_WANT_READ) {
        struct problem problem;
        tls_explain(connection->session, connection->who, &problem);
        connection->staged.size = 0;
        refuse(connection, &problem);
    }
}

/* Receiving */

static void deliver(struct connection *connection)
{
    struct slice rest = buffer_slice(&connection->input);
    while (is_open(connection) && !connection->paused) {
        size_t limit = connection->phase == PHASE_ESTABLISHED ? FRAME_BYTES_MAX : HELLO_BYTES_MAX;
        struct slice frame;
        int rc = framing_split(rest, limit, &frame);
        if (rc == -EAGAIN)
            break;
        if (rc < 0) {
            struct problem problem;
            problem_set(&problem, rc, "%s sent a malformed frame: %zu bytes, where %zu is the most",
                        connection->who, frame.size, limit);
            problem_remedy(&problem, "check that it runs the same release of isrfs");
            refuse(connection, &problem);
        } else if (connection->handler->on_frame(connection->context, frame)) {
            rest = (struct slice){frame.data + frame.size,
                                  rest.size - FRAME_HEADER_BYTES - frame.size};
        } else {
            connection->paused = true;
        }
    }
    drop_front(&connection->input, connection->input.size - rest.size);
}

/* Frames are delivered after each record, so less than a record is ever moved to the front. */
static void decrypt(struct connection *connection)
{
    struct buffer *input = &connection->input;
    while (is_open(connection) &&
           (connection->stream.unread.size > 0 || SSL_pending(connection->session) > 0)) {
        int size = SSL_read(connection->session, buffer_extend(input, RECORD_BYTES), RECORD_BYTES);
        note_use(connection, input);
        input->size -= (size_t)(RECORD_BYTES - MAX(size, 0));
        if (size > 0)
            deliver(connection);
        else
            check_session(connection, size);
    }
}

/* What is left of the input may hold the first frame. */
static void on_handshake_result(struct connection *connection, int result)
{
    if (result == 1) {
        connection->phase = PHASE_GREETING;
        connection->handler->on_secure(connection->context);
        decrypt(connection);
    } else {
        check_session(connection, result);
    }
    connection->stream.unread.size = 0;
    connection_flush(connection);
}

static void free_memory(struct connection *connection)
{
    SSL_free(connection->session);
    buffer_free(&connection->input);
    buffer_free(&connection->staged);
    buffer_free(&connection->stream.written);
    free(connection->who);
    free(connection);
}

static void on_step_done(struct handshake_step *step, int result)
{
    struct connection *connection = CONTAINER_OF(step, struct connection, step);
    step->session = NULL;
    if (is_open(connection)) {
        event_add(connection->readable, NULL);
        on_handshake_result(connection, result);
    }
    free(connection->step_input);
    if (connection->freed)
        free_memory(connection);
}

/* Our own dials are few, and must not wait behind strangers, so they stay on the loop. */
static void shake_hands(struct connection *connection)
{
    if (!connection->session)
        begin_session(connection, false);
    if (!SSL_is_server(connection->session)) {
        on_handshake_result(connection, SSL_do_handshake(connection->session));
        return;
    }
    struct slice *unread = &connection->stream.unread;
    unread->data = connection->step_input = memory_copy(unread->data, unread->size);
    event_del(connection->readable);
    event_del(connection->writable);
    connection->blocked = false;
    connection->step =
        (struct handshake_step){.session = connection->session, .done = on_step_done};
    handshaker_submit(connection->shared->handshaker, &connection->step);
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct connection *connection = context;
    if (connection->paused) {
        /* Most pauses are over before more input comes, and so cost no epoll_ctl(). */
        event_del(connection->readable);
        return;
    }

    ssize_t size = recv(fd, connection->shared->received, RECEIVE_BYTES_MAX, 0);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        connection_end(connection, size == 0 ? -ECONNRESET : -errno);
    if (size < 0 || !is_open(connection))
        return;

    connection->received_bytes += (size_t)size;
    bool established = connection->phase == PHASE_ESTABLISHED;
    connection->stream.unread = (struct slice){connection->shared->received, (size_t)size};
    if (connection->phase == PHASE_HANDSHAKE) {
        shake_hands(connection);
        return;
    }
    decrypt(connection);
    connection->stream.unread.size = 0;
    if (!established)
        connection_flush(connection);
}

bool connection_host_answers(const struct connection *connection)
{
    return socket_host_answers(connection->fd);
}

bool connection_paused(const struct connection *connection)
{
    return connection->paused;
}

void connection_resume(struct connection *connection)
{
    if (!connection->paused)
        return;
    connection->paused = false;
    connection->resumed = true;
    event_active(connection->notice, 0, 0);
}

/* The other events */

static void on_writable(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct connection *connection = context;
    if (is_open(connection))
        transmit(connection);
    else
        connection_end(connection, connection->error);
}

static void on_notice(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct connection *connection = context;
    const struct connection_handler *handler = connection->handler;
    if (connection->phase == PHASE_ENDED) {
        handler->on_end(connection->context, connection->error);
        return;
    }
    if (has_drained(connection)) {
        connection->backed_up = false;
        handler->on_drained(connection->context);
    }
    if (connection->resumed) {
        connection->resumed = false;
        deliver(connection);
        if (!connection->paused)
            event_add(connection->readable, NULL);
    }
}

static void shrink(struct buffer *buffer)
{
    buffer->capacity = buffer->size;
    buffer->data = memory_resize(buffer->data, buffer->capacity);
}

static void on_timer(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct connection *connection = context;
    if (connection->phase != PHASE_ESTABLISHED) {
        connection_end(connection, -ETIMEDOUT);
    } else if (connection->busy) {
        connection->busy = false;
        events_add_after(connection->timer, IDLE_AFTER_MS);
    } else {
        connection->oversized = false;
        shrink(&connection->input);
        shrink(&connection->stream.written);
        connection->capacity = CAPACITY_UNKNOWN; /* The next burst may meet another path. */
        limit_unsent(connection);
    }
}

struct connection *connection_new(struct connection_shared *shared,
                                  const struct connection_options *options)
{
    struct connection *connection = memory_zeroed(sizeof *connection);
    int fd = options->fd;
    *connection = (struct connection){
        .shared = shared,
        .handler = shared->handler,
        .context = options->context,
        .who = memory_string(options->who),
        .fd = fd,
        .capacity = CAPACITY_UNKNOWN,
        .peer = {.allowed = options->allowed},
        .readable = events_new(shared->events, fd, EV_READ | EV_PERSIST, on_readable, connection),
        .writable = events_new(shared->events, fd, EV_WRITE | EV_PERSIST, on_writable, connection),
        .notice = events_new(shared->events, -1, 0, on_notice, connection),
        .timer = events_new(shared->events, -1, 0, on_timer, connection),
    };
    if (options->roster) {
        connection->peer.shut_out = options->roster->shut_out;
        connection->peer.numbers = options->roster->numbers;
    }
    socket_send_promptly(fd);
    event_add(connection->readable, NULL);
    events_add_after(connection->timer, shared->handshake_timeout_ms);

    if (options->dialing) {
        begin_session(connection, true);
        if (SSL_get_error(connection->session, SSL_connect(connection->session)) !=
            SSL_ERROR_WANT_READ) {
            ERR_clear_error();
            connection_end(connection, -EPROTO);
        }
        connection_flush(connection);
    }
    return connection;
}

void connection_establish(struct connection *connection, const char *who, int silence_max_ms)
{
    assert(connection->phase == PHASE_GREETING);
    connection->phase = PHASE_ESTABLISHED;
    free(connection->who);
    connection->who = memory_string(who);
    event_del(connection->timer);
    socket_limit_silence(connection->fd, silence_max_ms);
    limit_unsent(connection);
}

void connection_hand_over(struct connection *connection, const struct connection_handler *handler,
                          void *context)
{
    connection->handler = handler;
    connection->context = context;
    SSL_set_mode(connection->session, SSL_MODE_RELEASE_BUFFERS);
}

const struct identity *connection_identity(const struct connection *connection)
{
    return &connection->peer.identity;
}

void connection_free(struct connection *connection)
{
    event_free(connection->readable);
    event_free(connection->writable);
    event_free(connection->notice);
    event_free(connection->timer);
    close(connection->fd);
    connection->phase = PHASE_ENDED;
    connection->freed = true;
    if (!connection->step.session)
        free_memory(connection);
}
