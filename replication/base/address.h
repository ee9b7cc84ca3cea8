/* HOST:PORT as people write it: a host name, an IPv4 address, or [IPv6]. No name is looked up. */
#pragma once

#include "replication/base/problem.h"

enum { HOST_BYTES_MAX = 254 };

struct address {
    char host[HOST_BYTES_MAX + 1]; /* In one spelling, so that equal hosts compare equal. */
    uint16_t port;
    bool numeric; /* An IP address, as opposed to a name. */
};

struct address_text {
    char text[ADDRESS_BYTES_MAX + 1];
};

/* Returns 0 or -EINVAL. */
int address_parse(const char *text, struct address *out, struct problem *problem);

struct address_text address_format(const struct address *address);

/* 0.0.0.0 or [::]: good to listen on, but no use for reaching a node. */
bool address_is_wildcard(const struct address *address);

/* Whether it means "this host" wherever it is used. */
bool address_is_loopback(const struct address *address);
