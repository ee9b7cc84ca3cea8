#include "replication/host/wakeup.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "replication/net/events.h"

/* The event is edge-triggered, and each write to an eventfd is an edge. So its count, which takes
 * 2^64 signals to fill, need never be read. */
static void on_signal(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    const struct wakeup *wakeup = context;
    wakeup->callback(wakeup->context);
}

int wakeup_open(struct wakeup *wakeup, struct event_base *events, void (*callback)(void *context),
                void *context)
{
    int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct event *event = events_new(events, fd, EV_READ | EV_PERSIST | EV_ET, on_signal, wakeup);
    *wakeup = (struct wakeup){fd, event, callback, context};
    event_add(event, NULL);
    return 0;
}

void wakeup_signal(const struct wakeup *wakeup)
{
    eventfd_write(wakeup->fd, 1);
}

void wakeup_close(struct wakeup *wakeup)
{
    event_free(wakeup->event);
    close(wakeup->fd);
}
