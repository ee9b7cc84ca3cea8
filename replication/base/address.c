#include "replication/base/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "replication/base/text.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_" DIGITS

enum { LABEL_BYTES_MAX = 63 };

/* The functions that read a part return NULL, or what is wrong with it. */

static const char *read_port(const char *text, struct address *out)
{
    unsigned long port = text[strspn(text, DIGITS)] ? 0 : strtoul(text, NULL, 10);
    if (port < 1 || port > UINT16_MAX)
        return "the port must be a number from 1 to 65535";
    out->port = (uint16_t)port;
    return NULL;
}

static const char *read_ipv6(char *host, struct address *out)
{
    char *zone = strchr(host, '%');
    if (zone) {
        *zone++ = '\0';
        if (!*zone || strlen(zone) >= IF_NAMESIZE || zone[strspn(zone, NAME_CHARACTERS ".")])
            return "what follows '%' is not the name of an interface";
    }
    struct in6_addr binary;
    char canonical[INET6_ADDRSTRLEN];
    if (inet_pton(AF_INET6, host, &binary) != 1)
        return "what is in brackets is not an IPv6 address";
    inet_ntop(AF_INET6, &binary, canonical, sizeof canonical);
    snprintf(out->host, sizeof out->host, "%s%s%s", canonical, zone ? "%" : "", zone ? zone : "");
    out->numeric = true;
    return NULL;
}

static const char *read_host(const char *host, struct address *out)
{
    if (!host[0])
        return "it has no host";
    if (strchr(host, ':'))
        return strstr(host, "://") ? "it is a URL" : "an IPv6 address needs brackets";

    /* The resolver would take 10.1 or 010.0.0.1 for some other address than was meant. */
    struct in_addr binary;
    out->numeric = !host[strspn(host, DIGITS ".")] || inet_aton(host, &binary);
    if (out->numeric && inet_pton(AF_INET, host, &binary) != 1)
        return "an IPv4 address is four numbers from 0 to 255, without leading zeros";

    for (const char *label = host; *label;) {
        size_t size = strspn(label, NAME_CHARACTERS);
        if (size == 0 || size > LABEL_BYTES_MAX || label[0] == '-')
            return "a host name is letters, digits and hyphens, with dots between its parts";
        label += size + (label[size] == '.');
    }
    for (size_t i = 0; host[i]; i++)
        out->host[i] = (char)tolower((unsigned char)host[i]);
    return NULL;
}

static const char *read_address(const char *text, struct address *out)
{
    if (strchr(text, ','))
        return "addresses are separated by spaces, not commas";
    const char *colon = strrchr(text, ':');
    if (!colon || strchr(colon, ']'))
        return "it has no port";

    size_t size = (size_t)(colon - text);
    if (size > HOST_BYTES_MAX)
        return "the host name is too long";

    char host[HOST_BYTES_MAX + 1];
    memcpy(host, text, size);
    host[size] = '\0';
    bool bracketed = size >= 2 && host[0] == '[' && host[size - 1] == ']';
    if (bracketed)
        host[size - 1] = '\0';
    const char *fault = bracketed ? read_ipv6(host + 1, out) : read_host(host, out);
    return fault ? fault : read_port(colon + 1, out);
}

int address_parse(const char *text, struct address *out, struct problem *problem)
{
    *out = (struct address){0};
    const char *fault = read_address(text, out);
    if (!fault)
        return 0;
    problem_set(problem, -EINVAL, "bad address '%.300s': %s", text_escape(text).text, fault);
    return problem_remedy(problem, "write HOST:PORT, as in alpha.example:7420, 192.0.2.1:7420 or "
                                   "[2001:db8::1]:7420");
}

struct address_text address_format(const struct address *address)
{
    struct address_text out;
    snprintf(out.text, sizeof out.text, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
    return out;
}

bool address_is_wildcard(const struct address *address)
{
    return strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
}

bool address_is_loopback(const struct address *address)
{
    if (address->numeric)
        return strncmp(address->host, "127.", 4) == 0 || strcmp(address->host, "::1") == 0;
    const char *last = strrchr(address->host, '.');
    return strcmp(last ? last + 1 : address->host, "localhost") == 0;
}
