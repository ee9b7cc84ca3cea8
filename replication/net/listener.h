/* A node's port: a listening socket for each of this host's endpoints that its address names. */
#pragma once

#include "replication/net/socket.h"

struct listener {
    size_t count;
    int fd[ENDPOINTS_MAX];

    /* Many hosts map their own name to a loopback address, where no peer would find them. Such a
     * name is taken to mean every interface. */
    bool widened;
};

/* It may block on a name server. Port 0 lets the kernel choose. */
int listener_open(const struct address *address, struct listener *out, struct problem *problem);
void listener_close(struct listener *listener);
