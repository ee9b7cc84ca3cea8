/* TCP sockets and their addresses. Every descriptor is non-blocking and closed on exec. */
#pragma once

#include <netinet/in.h>

#include "replication/base/address.h"

union endpoint {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

enum { ENDPOINTS_MAX = 8 };

/* What an address stands for. */
struct endpoints {
    size_t count;
    union endpoint at[ENDPOINTS_MAX];
};

/* Returns 0 or getaddrinfo()'s error. It may block, unless the address is numeric. */
int socket_resolve(const struct address *address, struct endpoints *out);

struct address socket_address(const union endpoint *endpoint);

/* These return a descriptor or a negative errno. The connection is still under way. */
int socket_listen(const union endpoint *endpoint);
int socket_connect(const union endpoint *endpoint);

/* How a connection that was under way has turned out: 0 or a negative errno. */
int socket_outcome(int fd);

/* Whether the other host has gone on acknowledging since its process last sent anything. */
bool socket_host_answers(int fd);

void socket_send_promptly(int fd);

/* Makes the socket take no more while it holds this much that has yet to go on the wire. */
void socket_limit_unsent(int fd, size_t size);

/* Fails the socket when the other host has acknowledged nothing for this long, even if there is
 * nothing to send. Linux counts a receiver that has stopped reading as silent too. */
void socket_limit_silence(int fd, int silence_max_ms);
