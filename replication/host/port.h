/* A node's port, which follows the node's address as `isrfs node move` changes that, unless the
 * setting `listen` names another. host.c has one. */
#pragma once

#include "replication/host/directory.h"
#include "replication/net/listener.h"
#include "replication/net/transport.h"
#include "replication/node/driver.h"

struct port {
    /* The owner fills these in, and zeroes the rest. They must outlive the port. */
    const char *path; /* Of the node directory. */
    const struct node_directory *directory;
    const struct tls *tls;
    struct logger logger;

    /* And these, before port_follow(). */
    struct node *node;
    struct transport *transport;
    struct workers *workers;

    struct listener listener;
    struct address_text bound; /* Empty while it does not listen. */
    struct address_text recorded; /* As the node directory has it. */
    struct port_change *change; /* Or NULL. */
    uint64_t retry_ms;
};

/* If its address is no use on this host, it asks the peers whether the node has been moved. A node
 * that was moved ahead of its host listens where it did before. */
int port_open(struct port *port, struct problem *problem);
void port_close(struct port *port);

/* Call it in each turn of the loop. */
void port_follow(struct port *port);
