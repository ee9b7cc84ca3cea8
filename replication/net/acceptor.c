#include "replication/net/acceptor.h"

#include <string.h>

#include "replication/base/memory.h"
#include "replication/net/events.h"

enum { BUSY_MS = 1, RETRY_MS = 100 };

struct acceptor {
    struct acceptor_handler handler;
    size_t count;
    struct event *sockets[ENDPOINTS_MAX];
    struct event *timer;
};

static void on_timer(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct acceptor *acceptor = context;
    for (size_t i = 0; i < acceptor->count; i++)
        event_add(acceptor->sockets[i], NULL);
}

/* The connection stays queued, so the loop would spin if it went on listening. */
static void rest(struct acceptor *acceptor, uint64_t duration_ms)
{
    for (size_t i = 0; i < acceptor->count; i++)
        event_del(acceptor->sockets[i]);
    events_add_after(acceptor->timer, duration_ms);
}

static void on_shortage(struct acceptor *acceptor, int error)
{
    rest(acceptor, RETRY_MS);
    struct problem problem;
    problem_set(&problem, error, "cannot accept a connection: %s", strerror(-error));
    problem_remedy(&problem, "raise the limit on open files, or free some memory");
    acceptor->handler.on_problem(acceptor->handler.context, &problem);
}

static void on_acceptable(int listener, short what, void *context)
{
    (void)what;
    struct acceptor *acceptor = context;
    if (acceptor->handler.is_busy(acceptor->handler.context)) {
        rest(acceptor, BUSY_MS);
        return;
    }
    union endpoint endpoint = {.ipv6 = {0}};
    socklen_t size = sizeof endpoint;
    int fd = accept4(listener, &endpoint.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        struct address address = socket_address(&endpoint);
        acceptor->handler.on_accepted(acceptor->handler.context, fd, address.host);
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        on_shortage(acceptor, -errno);
    }
}

struct acceptor *acceptor_new(struct event_base *events, const struct listener *listener,
                              struct acceptor_handler handler)
{
    struct acceptor *acceptor = memory_zeroed(sizeof *acceptor);
    acceptor->handler = handler;
    acceptor->count = listener->count;
    for (size_t i = 0; i < listener->count; i++)
        acceptor->sockets[i] =
            events_new(events, listener->fd[i], EV_READ | EV_PERSIST, on_acceptable, acceptor);
    acceptor->timer = events_new(events, -1, 0, on_timer, acceptor);
    events_add_after(acceptor->timer, 0);
    return acceptor;
}

void acceptor_free(struct acceptor *acceptor)
{
    if (!acceptor)
        return;
    for (size_t i = 0; i < acceptor->count; i++)
        event_free(acceptor->sockets[i]);
    event_free(acceptor->timer);
    free(acceptor);
}
