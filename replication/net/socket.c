#include "replication/net/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { KEEPALIVE_IDLE_S = 4, KEEPALIVE_INTERVAL_S = 2 };

/* The options only tune a socket, so one that the kernel lacks is no error. */
static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

static socklen_t size_of(const union endpoint *endpoint)
{
    return endpoint->any.sa_family == AF_INET ? sizeof endpoint->ipv4 : sizeof endpoint->ipv6;
}

static void add_endpoint(struct endpoints *endpoints, const struct addrinfo *found)
{
    if (endpoints->count == ENDPOINTS_MAX || found->ai_addrlen > sizeof(union endpoint))
        return;
    for (size_t i = 0; i < endpoints->count; i++) {
        if (memcmp(&endpoints->at[i].any, found->ai_addr, found->ai_addrlen) == 0)
            return;
    }
    memcpy(&endpoints->at[endpoints->count++], found->ai_addr, found->ai_addrlen);
}

int socket_resolve(const struct address *address, struct endpoints *out)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {
        .ai_flags = AI_NUMERICSERV | (address->numeric ? AI_NUMERICHOST : 0),
        .ai_socktype = SOCK_STREAM,
    };
    memset(out, 0, sizeof *out);
    struct addrinfo *list;
    int rc = getaddrinfo(address->host, port, &hints, &list);
    if (rc != 0)
        return rc;
    for (const struct addrinfo *found = list; found; found = found->ai_next)
        add_endpoint(out, found);
    freeaddrinfo(list);
    return out->count > 0 ? 0 : EAI_NONAME;
}

struct address socket_address(const union endpoint *endpoint)
{
    struct address address = {.host = "?", .numeric = true};
    bool ipv4 = endpoint->any.sa_family == AF_INET;
    address.port = ntohs(ipv4 ? endpoint->ipv4.sin_port : endpoint->ipv6.sin6_port);
    getnameinfo(&endpoint->any, size_of(endpoint), address.host, sizeof address.host, NULL, 0,
                NI_NUMERICHOST);
    return address;
}

static int open_socket(const union endpoint *endpoint)
{
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

static int discard(int fd)
{
    int rc = -errno;
    close(fd);
    return rc;
}

int socket_listen(const union endpoint *endpoint)
{
    int fd = open_socket(endpoint);
    if (fd < 0)
        return fd;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (endpoint->any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, &endpoint->any, size_of(endpoint)) < 0 || listen(fd, SOMAXCONN) < 0)
        return discard(fd);
    return fd;
}

int socket_connect(const union endpoint *endpoint)
{
    int fd = open_socket(endpoint);
    if (fd < 0)
        return fd;
    /* The kernel may give this socket the port on which a local node is about to listen. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (connect(fd, &endpoint->any, size_of(endpoint)) < 0 && errno != EINPROGRESS)
        return discard(fd);
    return fd;
}

int socket_outcome(int fd)
{
    int error;
    socklen_t size = sizeof error;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0 ? -errno : -error;
}

bool socket_host_answers(int fd)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           info.tcpi_last_ack_recv < info.tcpi_last_data_recv / 2;
}

void socket_send_promptly(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
}

void socket_limit_unsent(int fd, size_t size)
{
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, (int)size);
}

void socket_limit_silence(int fd, int silence_max_ms)
{
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, silence_max_ms);
}
