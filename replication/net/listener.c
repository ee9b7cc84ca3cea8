#include "replication/net/listener.h"

#include <netdb.h>
#include <string.h>
#include <unistd.h>

#define SET_LISTEN                                                                                 \
    "check that this is the node's own host; if its address has changed, use 'isrfs node move'; "  \
    "if peers reach it through NAT or a proxy, put listen=0.0.0.0:%u in isrfs.conf"

static bool only_loopback(const struct endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        struct address address = socket_address(&endpoints->at[i]);
        if (!address_is_loopback(&address))
            return false;
    }
    return true;
}

static bool is_elsewhere(int error)
{
    return error == -EADDRNOTAVAIL || error == -EAFNOSUPPORT;
}

static int listen_on_each(const struct endpoints *endpoints, struct listener *listener)
{
    int rc = 0;
    for (size_t i = 0; i < endpoints->count; i++) {
        rc = socket_listen(&endpoints->at[i]);
        if (rc >= 0)
            listener->fd[listener->count++] = rc;
        else if (!is_elsewhere(rc))
            return rc;
    }
    return listener->count > 0 ? 0 : rc;
}

static int listen_everywhere(uint16_t port, struct listener *listener)
{
    union endpoint both = {.ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    union endpoint ipv4 = {.ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    int fd = socket_listen(&both);
    if (is_elsewhere(fd))
        fd = socket_listen(&ipv4);
    if (fd < 0)
        return fd;
    listener->fd[listener->count++] = fd;
    return 0;
}

static int explain(const struct address *address, int error, struct problem *problem)
{
    problem_set(problem, error, "cannot listen on %s: %s", address_format(address).text,
                is_elsewhere(error) ? "it is not an address of this host" : strerror(-error));
    if (is_elsewhere(error))
        return problem_remedy(problem, SET_LISTEN, address->port);
    if (error == -EADDRINUSE)
        return problem_remedy(problem, "stop the program that has the port; 'ss -ltnp' names it");
    if (error == -EACCES)
        return problem_remedy(problem, "a port below 1024 needs root or CAP_NET_BIND_SERVICE");
    return problem_remedy(problem, "check the setting 'listen'");
}

int listener_open(const struct address *address, struct listener *out, struct problem *problem)
{
    *out = (struct listener){0};
    struct endpoints endpoints;
    int rc = socket_resolve(address, &endpoints);
    if (rc != 0) {
        problem_set(problem, -EADDRNOTAVAIL, "cannot listen on %s: cannot resolve it: %s",
                    address_format(address).text, gai_strerror(rc));
        return problem_remedy(problem,
                              "add the name to DNS or /etc/hosts, or put "
                              "listen=0.0.0.0:%u in isrfs.conf",
                              address->port);
    }

    out->widened = !address->numeric && !address_is_loopback(address) && only_loopback(&endpoints);
    rc = out->widened ? listen_everywhere(address->port, out) : listen_on_each(&endpoints, out);
    if (rc == 0)
        return 0;
    listener_close(out);
    return explain(address, rc, problem);
}

void listener_close(struct listener *listener)
{
    while (listener->count > 0)
        close(listener->fd[--listener->count]);
}
