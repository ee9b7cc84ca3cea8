#include "replication/net/dialer.h"

#include <netdb.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "replication/net/events.h"
#include "replication/net/lookup.h"

enum {
    CONNECT_TIMEOUT_MS = 2500, /* Time for the kernel to send a lost SYN again. */
    LOOKUP_LIFE_MS = 5000,
};

struct dialer {
    struct event_base *events;
    struct address address;
    struct dialer_handler handler;
    struct event *timer;

    /* The latest answer is used while a newer one is fetched, so a redial waits for no name
     * server, and works without one. */
    struct endpoints known;
    uint64_t known_until_ms;
    struct event *lookup;
    bool awaiting_lookup;

    struct endpoints trying; /* `known`, as it was when this dial began. */
    size_t next; /* Taken modulo the count. It stays on an endpoint that works. */
    size_t untried;
    int error;
    struct event *attempt;
};

/* Frees an event, and returns its descriptor. */
static int take_descriptor(struct event **event)
{
    int fd = event_get_fd(*event);
    event_free(*event);
    *event = NULL;
    return fd;
}

/* Which error the dial reports. One that leaves the peer possibly alive, such as a timeout, beats a
 * refusal. A refusal beats an endpoint that this host cannot use, such as ::1 without IPv6. */
static int weight(int error)
{
    if (error == 0)
        return 0;
    if (error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL || error == -ENETUNREACH)
        return 1;
    return error == -ECONNREFUSED ? 2 : 3;
}

static void note_failure(struct dialer *dialer, int error)
{
    if (weight(error) > weight(dialer->error))
        dialer->error = error;
    dialer->next++;
}

static void on_attempt(int fd, short what, void *context);

static void try_next(struct dialer *dialer)
{
    while (dialer->untried > 0) {
        dialer->untried--;
        int fd = socket_connect(&dialer->trying.at[dialer->next % dialer->trying.count]);
        if (fd >= 0) {
            dialer->attempt = events_new(dialer->events, fd, EV_WRITE, on_attempt, dialer);
            events_add_after(dialer->attempt, CONNECT_TIMEOUT_MS);
            return;
        }
        note_failure(dialer, fd);
    }
    dialer->handler.on_dialed(dialer->handler.context, dialer->error);
}

static void on_attempt(int fd, short what, void *context)
{
    struct dialer *dialer = context;
    take_descriptor(&dialer->attempt);
    int error = what & EV_WRITE ? socket_outcome(fd) : -ETIMEDOUT;
    if (error == 0) {
        dialer->handler.on_dialed(dialer->handler.context, fd);
        return;
    }
    close(fd);
    note_failure(dialer, error);
    try_next(dialer);
}

static void try_known(struct dialer *dialer)
{
    dialer->trying = dialer->known;
    dialer->untried = dialer->known.count;
    dialer->error = dialer->known.count > 0 ? 0 : -EHOSTUNREACH;
    try_next(dialer);
}

static void note_answer(struct dialer *dialer, int error)
{
    if (error == 0)
        dialer->known_until_ms = events_now_ms() + LOOKUP_LIFE_MS;
    else
        dialer->handler.on_unresolved(dialer->handler.context, gai_strerror(error));
}

static void on_lookup(int fd, short what, void *context)
{
    (void)what;
    struct dialer *dialer = context;
    int error = lookup_finish(fd, &dialer->known);
    close(take_descriptor(&dialer->lookup));
    note_answer(dialer, error);
    if (dialer->awaiting_lookup) {
        dialer->awaiting_lookup = false;
        try_known(dialer);
    }
}

static void refresh(struct dialer *dialer)
{
    if (dialer->address.numeric) {
        note_answer(dialer, socket_resolve(&dialer->address, &dialer->known));
        return;
    }
    int fd = lookup_start(&dialer->address);
    if (fd >= 0) {
        dialer->lookup = events_new(dialer->events, fd, EV_READ, on_lookup, dialer);
        event_add(dialer->lookup, NULL);
    }
}

static void on_timer(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct dialer *dialer = context;
    if (!dialer->lookup && events_now_ms() >= dialer->known_until_ms)
        refresh(dialer);
    dialer->awaiting_lookup = dialer->lookup && dialer->known.count == 0;
    if (!dialer->awaiting_lookup)
        try_known(dialer);
}

struct dialer *dialer_new(struct event_base *events, const struct address *address,
                          struct dialer_handler handler)
{
    struct dialer *dialer = memory_zeroed(sizeof *dialer);
    dialer->events = events;
    dialer->address = *address;
    dialer->handler = handler;
    dialer->timer = events_new(events, -1, 0, on_timer, dialer);
    return dialer;
}

void dialer_free(struct dialer *dialer)
{
    if (!dialer)
        return;
    dialer_cancel(dialer);
    if (dialer->lookup)
        close(take_descriptor(&dialer->lookup));
    event_free(dialer->timer);
    free(dialer);
}

void dialer_start(struct dialer *dialer, uint64_t delay_ms)
{
    dialer_cancel(dialer);
    events_add_after(dialer->timer, delay_ms);
}

void dialer_cancel(struct dialer *dialer)
{
    event_del(dialer->timer);
    dialer->awaiting_lookup = false;
    if (dialer->attempt)
        close(take_descriptor(&dialer->attempt));
}

void dialer_skip(struct dialer *dialer)
{
    dialer->next++;
}
