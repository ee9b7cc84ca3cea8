/* What a node and its keeper say to each other, over a socket in the node directory. A running
 * keeper may be of any earlier release, so THESE MESSAGES MUST NEVER CHANGE.
 *
 *     keeper    MOUNT or EMPTY, as a node connects. MOUNT comes with the two memory files.
 *     node      MOUNT, with the memory files and the device: it has mounted, and is serving.
 *     node      TAKE: the keeper is to stop reading the device.
 *     keeper    TAKE, with the device. Until now the node had none, so that a slow start cannot
 *               keep callers waiting after the keeper has given up.
 *     node      END: the keeper unmounts and exits.
 *
 * When the node closes the socket, or dies, the keeper reads the device again. */
#pragma once

#include <limits.h>

#include "replication/base/base.h"

#define KEEPER_SOCKET "keeper.socket"
#define KEEPER_PID_FILE "keeper.pid"

enum keeper_message_type { KEEPER_EMPTY, KEEPER_MOUNT, KEEPER_TAKE, KEEPER_END };

/* In the order in which MOUNT carries them. */
enum keeper_fd { KEEPER_INBOX, KEEPER_LEDGER, KEEPER_DEVICE, KEEPER_FD_COUNT };

struct kept_mount {
    uint64_t device_number; /* Its st_dev. */
    char point[PATH_MAX];
    char options[1024]; /* Those that only a new mount can change. */
};

struct keeper_message {
    uint64_t type;
    uint64_t hold_ms; /* From the node: its mount.hold.ms. */
    struct kept_mount mount; /* MOUNT */
};

/* These return a socket or a negative errno. `directory` is the open node directory, whose path may
 * be too long for an address. */
int keeper_protocol_listen(int directory);
int keeper_protocol_connect(int directory);

int keeper_protocol_send(int socket, const struct keeper_message *message, const int *fds,
                         size_t fd_count);

/* Sets the descriptors that did not come to -1. Returns 0, -EPIPE if the other side has gone, or
 * another negative errno. */
int keeper_protocol_receive(int socket, struct keeper_message *message,
                            int fds[static KEEPER_FD_COUNT]);

/* Closes those that are open, and sets them to -1. */
void keeper_protocol_close(int *fds, size_t fd_count);
