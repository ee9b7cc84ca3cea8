#include "replication/host/wakeup.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "replication/net/events.h"

static void on_ring(int fd, short what, void *context)
{
    (void)what;
    const struct doorbell *doorbell = context;
    eventfd_t rings;
    eventfd_read(fd, &rings);
    doorbell->answer(doorbell->context);
}

int doorbell_open(struct doorbell *doorbell, struct event_base *events,
                  void (*answer)(void *context), void *context)
{
    int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct event *event = events_new(events, fd, EV_READ | EV_PERSIST, on_ring, doorbell);
    *doorbell = (struct doorbell){fd, event, answer, context};
    event_add(event, NULL);
    return 0;
}

void doorbell_ring(const struct doorbell *doorbell)
{
    eventfd_write(doorbell->fd, 1);
}

void doorbell_close(struct doorbell *doorbell)
{
    event_free(doorbell->event);
    close(doorbell->fd);
}
